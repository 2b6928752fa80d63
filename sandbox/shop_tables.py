"""Takes a shop's tables into use, and keeps copies of them for the nightly `retrain`."""

import hashlib
import shutil
import subprocess
import time
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from needrate.common.errors import NeedrateError
from needrate.common.files import read_file, write_file
from needrate.registry.registry import Registry

from .processes import NEEDRATE, in_foreground
from .shop_folder import ShopFolder, Training
from .supervision import Say, Supervisor

TABLES = "tables"

_MODEL = "trained.json"
_VERSIONS_KEPT = 5


@dataclass(frozen=True)
class TableChange:
    """Trains, publishes and loads. The folder lists the new tables only once all that is done."""

    shop: ShopFolder
    copies: Training
    process: subprocess.Popen[bytes]

    @classmethod
    def begin(cls, shop: ShopFolder, given: Training | None, stack: ExitStack) -> Self | None:
        """Without `given`, one that was interrupted. None if there is nothing new to train on."""
        settings = shop.settings
        given, settings.pending = given or settings.pending, None
        if not given or (copies := copy_tables(shop, given)) == settings.trained:
            return None
        settings.pending = copies
        stack.callback((model := shop.path / _MODEL).unlink, missing_ok=True)
        command = [*NEEDRATE, "train", *given.table_arguments(), *given.options, f"-o{model}"]
        process = stack.enter_context(in_foreground(command, cwd=shop.path / given.directory))
        return cls(shop, copies, process)

    def finish(self, supervisor: Supervisor, registry: Registry, force: bool, say: Say) -> None:
        """A shop that has been running goes on with its old tables, if the new ones fail."""
        settings = self.shop.settings
        # The first load can't be of an export that was cut short, as the model has just learned it.
        forced = ["--force"] * (force or not settings.trained)
        if not (status := supervisor.until(self.process.poll)):
            before = registry.deployment()
            publish = "publish", _MODEL, settings.name, *["--force"] * force
            status, version = self._run(supervisor, *publish)
            settings.published += map(int, version.split())
            if not status:
                tables = self.copies.table_arguments()
                status, _ = self._run(supervisor, "load", settings.name, *tables, *forced)
                if status and before and before.live.version != int(version):
                    registry.rollback()
                    say(f"{settings.name}@{before.live.version} is live again")
            if version:
                registry.prune(_VERSIONS_KEPT, set(settings.published))
        if not status:
            settings.trained, settings.retrained = self.copies, time.time()
        elif settings.trained:
            say(
                "warning: the new tables are not in use, for the cause above. `up` needs them whole"
            )
        else:
            raise SystemExit(max(status, 1))

    def _run(self, supervisor: Supervisor, *arguments: str) -> tuple[int, bytes]:
        """A command's exit status, and its short output."""
        command = [*NEEDRATE, *arguments]
        with in_foreground(command, cwd=self.shop.path, stdout=subprocess.PIPE) as process:
            return supervisor.until(process.poll), process.communicate()[0]


def copy_tables(shop: ShopFolder, given: Training) -> Training:
    """Equal tables and options give an equal result. Each keeps its name, as that tells kinds."""
    options = hashlib.sha256("\0".join(given.options).encode())

    def copy(name: str) -> str:
        source, digest = shop.path / given.directory / name, options.copy()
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
