"""Reads a Parquet file, or a folder of them."""

from collections.abc import Collection
from pathlib import Path
from urllib.parse import unquote

import polars

from needrate.common.errors import NeedrateError
from needrate.common.files import read_unpacked

from .frames import table_from_frame
from .table import Table

_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"


def read_parquet(path: Path, ids: Collection[str]) -> Table:
    return table_from_frame(str(path), _read_folder(path) if path.is_dir() else _read(path), ids)


def _read(path: Path, fix: str = "export it again") -> polars.DataFrame:
    try:
        return polars.read_parquet(read_unpacked(path))
    except polars.exceptions.PolarsError as error:
        raise NeedrateError(f"{path} is not Parquet ({error}); {fix}") from None


def _read_folder(folder: Path) -> polars.DataFrame:
    if (folder / "_delta_log").exists():
        raise NeedrateError(
            f"{folder} is a Delta table, whose parts also hold deleted rows; export it as Parquet"
        )
    files = [path.relative_to(folder) for path in folder.rglob("*") if path.is_file()]
    # By length first, so that part 10 follows part 9.
    parts = sorted(filter(_is_part, files), key=lambda part: (part.parent, len(part.name), part))
    if not parts:
        raise NeedrateError(f"{folder} is a folder with no Parquet files; name a table's file")
    try:
        return polars.concat([_read_part(folder, part) for part in parts], how="diagonal_relaxed")
    except polars.exceptions.PolarsError as error:
        raise NeedrateError(
            f"the files in {folder} are not parts of one table ({error}); name each file instead"
        ) from None


def _is_part(path: Path) -> bool:
    """A writer's own files, such as _SUCCESS and checksums, start with _ or a dot."""
    return not any(name[0] in "_." and "=" not in name for name in path.parts)


def _read_part(folder: Path, part: Path) -> polars.DataFrame:
    """Partitions stay text. Polars' own reader would turn the folder store=007 into 7."""
    frame = _read(folder / part, "a folder must hold only Parquet, so name other files one by one")
    partitions = (map(unquote, name.split("=", 1)) for name in part.parent.parts if "=" in name)
    return frame.with_columns(
        polars.lit(None if value == _NO_VALUE else value, polars.String).alias(key)
        for key, value in partitions
        if key not in frame.columns
    )
