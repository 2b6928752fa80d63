"""Writes a table so that `read_table` gives it back, and no cell runs as a formula."""

import csv
import io
import math
import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

import msgspec

from needrate.common.errors import NeedrateError
from needrate.common.files import write_file
from needrate.common.values import as_number

from .id_repair import exact_columns, protected

FORMULA = re.compile(r"'*[=+@-]")
"""A cell that starts like this is written behind a single quote, unless it is a number."""

_SEPARATORS = {".csv": ",", ".tsv": "\t"}


def check_ending(path: Path) -> None:
    if path.suffix.lower() not in (*_SEPARATORS, ".jsonl"):
        raise NeedrateError(f"can't write a table as {path.name}; end it in .csv, .tsv or .jsonl")


def write_table(
    path: Path, columns: Sequence[str], rows: Sequence[Mapping[str, str]], ids: Collection[str] = ()
) -> None:
    """`ids` names the columns that `read_table` will be told hold ids."""
    exact = exact_columns(columns, ids)
    grid = [[protected(row.get(name, ""), name in exact) for name in columns] for row in rows]
    if separator := _SEPARATORS.get(path.suffix.lower()):
        text = io.StringIO()
        csv.writer(text, delimiter=separator).writerows(map(escaped, r) for r in [columns, *grid])
        write_file(path, text.getvalue().encode())
    else:
        objects = [dict(zip(columns, cells, strict=True)) for cells in grid]
        write_file(path, msgspec.json.Encoder().encode_lines(objects))


def escaped(cell: str) -> str:
    return f"'{cell}" if FORMULA.match(cell) and math.isnan(as_number(cell)) else cell
