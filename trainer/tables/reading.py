"""Reads a table from CSV, TSV, Excel, Parquet or JSON Lines."""

import codecs
import csv
import io
import json
import sys
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec
from bs4 import UnicodeDammit

from needrate.models.errors import NeedrateError
from needrate.models.files import read_file
from needrate.models.values import to_text

from .decimals import Mark, with_decimal_points
from .grid import SAMPLE_ROWS, Line, table_from_grid
from .table import Table
from .writing import FORMULA

JSON_LINES = (".jsonl", ".ndjson", ".json")
_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_SEPARATORS = "\t;|,"


def read_table(path: Path, decimal: Mark | None = None) -> Table:
    """Read by the file's ending. `decimal` settles numbers such as 1,234 if nothing else does."""
    content, source, suffix = read_file(path), str(path), path.suffix.lower()
    if suffix in _WORKBOOKS:
        table = _read_workbook(content, source)
    elif suffix in (".parquet", ".pq"):
        table = _read_parquet(content, source)
    elif suffix in JSON_LINES:
        table = _read_json_lines(content, source)
    else:
        table = _read_delimited(_as_text(content, source), source)
    if not len(table):
        raise NeedrateError(f"{source} has no rows; a table needs a header and rows below it")
    return with_decimal_points(table, decimal)


def json_lines(content: bytes, source: str) -> list[bytes]:
    """A file's lines in UTF-8, unchecked, so that a bad byte spoils only its own line."""
    encoding = json.detect_encoding(content)
    if encoding.startswith("utf-8"):
        content = content.removeprefix(codecs.BOM_UTF8)
    else:  # PowerShell writes UTF-16.
        try:
            content = content.decode(encoding, "surrogatepass").encode(errors="surrogatepass")
        except UnicodeDecodeError as error:
            raise NeedrateError(
                f"{source} is damaged {encoding.upper()} ({error.reason}); save it again as UTF-8"
            ) from None
    lines = content.splitlines()
    if lines and b"\0" in lines[0]:
        raise NeedrateError(f"{source} is not text; save it as JSON Lines in UTF-8")
    return lines


def _as_text(content: bytes, source: str) -> str:
    text = UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""
    if "\0" in text:
        raise NeedrateError(
            f"{source} is not text; save it as CSV in UTF-8, or name it .xlsx or .parquet if it is"
        )
    return text if content else ""


def _read_delimited(text: str, source: str) -> Table:
    separator = max(_SEPARATORS, key=lambda separator: _regularity(text, separator))
    return table_from_grid(source, _lines(text, separator, source))


def _regularity(text: str, separator: str) -> tuple[int, int]:
    """How many of the first rows split into the same number of cells, and that number."""
    rows = csv.reader(io.StringIO(text[: csv.field_size_limit()], newline=""), delimiter=separator)
    widths = Counter(len(row) for row in islice(filter(any, rows), SAMPLE_ROWS))
    split = [(count, width) for width, count in widths.items() if width > 1]
    return max(split, default=(0, 0))


def _lines(text: str, separator: str, source: str) -> Iterator[Line]:
    stream = io.StringIO(text, newline="")
    rows = csv.reader(stream, delimiter=separator, skipinitialspace=True, strict=True)
    start = 1
    try:
        for row in rows:
            # Interned, so that a long table holds each distinct cell once.
            yield start, [sys.intern(_unescaped(cell.strip())) for cell in row]
            start = rows.line_num + 1
    except csv.Error as error:
        raise NeedrateError(
            f"{source}, line {start}: {error}; close the quote, and double any quote inside a cell"
        ) from None


def _unescaped(cell: str) -> str:
    return cell[1:] if cell[:1] == "'" and FORMULA.match(cell) else cell


def _read_workbook(content: bytes, source: str) -> Table:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        sheets = [book.get_sheet_by_name(name) for name in book.sheet_names]
    except CalamineError as error:
        raise NeedrateError(f"{source} is not a workbook ({error}); save it again") from None
    sheet = max(sheets, key=lambda sheet: sheet.height)
    rows = sheet.to_python(skip_empty_area=False)
    table = table_from_grid(source, enumerate((list(map(to_text, row)) for row in rows), 1))
    notes = (f'read the sheet "{sheet.name}", which has the most rows',) * (len(sheets) > 1)
    return Table(source, table.columns, notes + table.notes)


def _read_parquet(content: bytes, source: str) -> Table:
    import polars

    try:
        frame = polars.read_parquet(content)
    except polars.exceptions.PolarsError as error:
        raise NeedrateError(f"{source} is not Parquet ({error}); export it again") from None
    return Table.from_columns(source, ((column.name, column.to_list()) for column in frame))


def _read_json_lines(content: bytes, source: str) -> Table:
    decode = msgspec.json.Decoder(dict[str, Any]).decode
    rows = []
    for number, line in enumerate(json_lines(content, source), 1):
        try:
            if (text := line.decode()).strip():
                rows.append(decode(text))
        except UnicodeDecodeError as error:
            raise NeedrateError(
                f"{source}, line {number}: the byte 0x{line[error.start]:02X} is not UTF-8, which"
                " JSON must be; correct that line, or save the file as UTF-8"
            ) from None
        except (ValueError, RecursionError) as error:
            raise NeedrateError(
                f"{source}, line {number}: {error}; each line must hold one JSON object"
            ) from None
    return Table.from_dicts(source, rows)
