"""Reads text whose cells are separated by commas, semicolons, tabs or bars."""

import csv
import io
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice

from bs4 import UnicodeDammit

from needrate.common.errors import NeedrateError

from .grid import SAMPLE_ROWS, Line, table_from_grid
from .table import Table
from .writer import FORMULA

_SEPARATORS = "\t;|,"


def read_delimited(content: bytes, source: str) -> Table:
    content = _in_utf8(content, source)
    start = content[: csv.field_size_limit()].decode(errors="ignore")
    return table_from_grid(source, _lines(content, _separator(start), source), _tidy)


def _in_utf8(content: bytes, source: str) -> bytes:
    """Bytes again, since a stream over text would hold four for each character."""
    text = UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""
    if "\0" in text:
        raise NeedrateError(
            f"{source} is not text; save it as CSV in UTF-8, or name it .xlsx, .parquet or .gz if"
            " it is"
        )
    return text.encode() if content else b""


class _Split:
    """How a separator splits the first rows."""

    def __init__(self, text: str, separator: str) -> None:
        self.separator = separator
        rows = csv.reader(io.StringIO(text, newline=""), delimiter=separator)
        self.widths: dict[int, int] = {}
        for row in islice(filter(any, rows), SAMPLE_ROWS):
            self.widths[rows.line_num] = len(row)
        counts = Counter(width for width in self.widths.values() if width > 1)
        self.regularity = max(((count, width) for width, count in counts.items()), default=(0, 0))
        """How many rows split into the same number of cells, and that number."""
        self.first_line = next((line for line, width in self.widths.items() if width > 1), 0)


def _separator(text: str) -> str:
    splits = [_Split(text, separator) for separator in _SEPARATORS]
    best, second, *_ = sorted(splits, key=lambda split: split.regularity, reverse=True)
    # Bars that begin only under a header, and within its rows, separate tags.
    within_rows = second.first_line < best.first_line and second.widths.get(best.first_line, 0) > 1
    return second.separator if best.separator == "|" and within_rows else best.separator


def _lines(content: bytes, separator: str, source: str) -> Iterator[Line]:
    stream = io.TextIOWrapper(io.BytesIO(content), "utf-8", newline="")
    rows = csv.reader(stream, delimiter=separator, skipinitialspace=True, strict=True)
    start = 1
    try:
        for row in rows:
            yield start, row
            start = rows.line_num + 1
    except csv.Error as error:
        raise NeedrateError(
            f"{source}, line {start}: {error}; close the quote, and double any quote inside a cell"
        ) from None


def _tidy(cells: Sequence[str]) -> list[str]:
    bare = list(map(str.strip, cells))
    if "'" not in "".join(bare):
        return bare
    return [cell[1:] if cell[:1] == "'" and FORMULA.match(cell) else cell for cell in bare]
