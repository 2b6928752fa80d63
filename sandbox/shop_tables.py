"""A shop's copies of the tables that it was trained on, which the nightly `retrain` reads."""

import hashlib
import shutil
from pathlib import Path

from needrate.common.errors import NeedrateError
from needrate.common.files import read_file, write_file

from .shop_folder import ShopFolder, Training

TABLES = "tables"


def copy_tables(shop: ShopFolder, given: Training) -> Training:
    """Equal tables and options give an equal result. Each keeps its name, as that tells kinds."""
    options = hashlib.sha256("\0".join(given.options).encode())

    def copy(name: str) -> str:
        source, digest = Path(given.directory, name), options.copy()
        parts = sorted(filter(Path.is_file, source.rglob("*"))) if source.is_dir() else [source]
        for part in parts:
            digest.update(read_file(part))
        folder = Path(TABLES, digest.hexdigest()[:16])
        for part in parts:
            if not (target := shop.path / folder / part.relative_to(source.parent)).exists():
                target.parent.mkdir(parents=True, exist_ok=True)
                write_file(target, read_file(part))
        return str(folder / source.name)

    try:
        others = {option: copy(name) for option, name in given.table_options.items()}
        return Training(list(map(copy, given.tables)), others, given.options)
    except OSError as error:
        raise NeedrateError(f"can't copy {error.filename}: {error.strerror}") from None


def folders_in_use(shop: ShopFolder) -> set[Path]:
    trained = shop.settings.trained
    names = [*trained.tables, *trained.table_options.values()] if trained else []
    return {(shop.path / name).parent for name in names}


def delete_unused(shop: ShopFolder) -> None:
    for folder in set(shop.path.glob(f"{TABLES}/*")) - folders_in_use(shop):
        shutil.rmtree(folder)
