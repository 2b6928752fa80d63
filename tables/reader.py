"""Reads a table from CSV, TSV, Excel, Parquet, JSON or a feed in XML."""

from collections.abc import Collection
from pathlib import Path

from needrate.common.errors import NeedrateError
from needrate.common.files import ending, read_unpacked

from .decimal_marks import Mark, with_decimal_points
from .delimited import read_delimited
from .feeds import feed_items
from .frames import table_from_frame
from .id_repair import exact_columns, with_exact_ids
from .json_files import JSON_ENDINGS, json_objects
from .table import Table, with_lists_found

_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


def read_table(path: Path, decimal: Mark | None = None, ids: Collection[str] = ()) -> Table:
    """Read by the file's ending. `decimal` settles numbers such as 1,234 if nothing else does.

    `ids` names the columns that hold ids, which the table need not have.
    """
    table = _read(path, ids)
    if not len(table):
        why = "".join(f"; {note}" for note in table.notes)
        raise NeedrateError(f"{path} has no rows; a table needs a header and rows below it{why}")
    return with_decimal_points(table, decimal, exact_columns(table.columns, ids))


def _read(path: Path, ids: Collection[str]) -> Table:
    """Parquet and workbooks need the train extra, which predicting from text does not."""
    source = str(path)
    if path.is_dir() or ending(path) in (".parquet", ".pq"):
        from .parquet import read_parquet

        return read_parquet(path, ids)
    if ending(path) in JSON_ENDINGS:
        return table_from_frame(source, json_objects(read_unpacked(path), source), ids)
    if ending(path) == ".xml":
        return table_from_frame(source, feed_items(read_unpacked(path), source), ids)
    if ending(path) in _WORKBOOKS:
        from .workbooks import read_workbook

        table = read_workbook(read_unpacked(path), source, ids)
    else:
        table = read_delimited(read_unpacked(path), source)
    return with_lists_found(with_exact_ids(table, ids))
