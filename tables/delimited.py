"""Reads text whose cells are separated by commas, semicolons, tabs or bars."""

import codecs
import csv
import io
import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, pairwise

from needrate.common.errors import NeedrateError

from .grid import SAMPLE_ROWS, Line, table_from_grid
from .table import Table
from .writer import FORMULA

_SEPARATORS = "\t;|,"
_LONGEST_CELL = 4_000_000
_FEWEST_SWALLOWED = 4
"""A cell with fewer separators than this may look like rows by chance."""
_CLOSE_THE_QUOTE = "close the quote, and double any quote inside a cell"

# A byte that is not Unicode is read as Excel writes it, and spoils no other.
codecs.register_error(
    "windows-1252",
    lambda bad: (str(bad.object[bad.start : bad.end], "cp1252", "replace"), bad.end),  # type: ignore[arg-type]
)


def read_delimited(content: bytes, source: str) -> Table:
    content = _in_utf8(content, source)
    csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_CELL))
    start = content[:_LONGEST_CELL].decode(errors="ignore")
    return table_from_grid(source, _lines(content, _separator(start), source), _tidy)


def _in_utf8(content: bytes, source: str) -> bytes:
    """Bytes again, since a stream over text would hold four for each character."""
    text = content.decode(json.detect_encoding(content), errors="windows-1252")
    if "\0" in text:
        raise NeedrateError(
            f"{source} is not text; save it as CSV in UTF-8, or name it .xlsx, .parquet or .gz if"
            " it is"
        )
    return text.encode()


class _Split:
    """How a separator splits the first rows."""

    def __init__(self, text: str, separator: str) -> None:
        self.separator = separator
        rows = csv.reader(io.StringIO(text, newline=""), delimiter=separator)
        self.widths: dict[int, int] = {}
        counts = Counter[int]()
        for row in islice(filter(any, rows), SAMPLE_ROWS):
            self.widths[rows.line_num] = len(row)
            if len(row) > 1:
                counts[len(row)] += 1 + sum(cell.count("\n") for cell in row)
        self.regularity = max(((count, width) for width, count in counts.items()), default=(0, 0))
        """How many lines are in rows with the same number of cells, and that number."""
        self.first_line = next((line for line, width in self.widths.items() if width > 1), 0)


def _separator(text: str) -> str:
    splits = [_Split(text, separator) for separator in _SEPARATORS]
    best, second, *_ = sorted(splits, key=lambda split: split.regularity, reverse=True)
    # Bars that begin only under a header, and within its rows, separate tags.
    within_rows = second.first_line < best.first_line and second.widths.get(best.first_line, 0) > 1
    return second.separator if best.separator == "|" and within_rows else best.separator


def _lines(content: bytes, separator: str, source: str) -> Iterator[Line]:
    stream: Iterable[str] = io.TextIOWrapper(io.BytesIO(content), "utf-8", newline="")
    if separator == "\t" and b'"' in content:
        stream = _with_quotes_as_text(list(stream))
    rows = csv.reader(stream, delimiter=separator, skipinitialspace=True, strict=True)
    start = 1
    try:
        for row in rows:
            if rows.line_num > start and _holds_rows(row, separator):
                raise NeedrateError(
                    f"{source}, line {start}: a quote takes in the lines up to {rows.line_num},"
                    f" which look like rows; {_CLOSE_THE_QUOTE}"
                )
            yield start, row
            start = rows.line_num + 1
    except csv.Error as error:
        fix = "shorten the cell, or close its quote" if "limit" in str(error) else _CLOSE_THE_QUOTE
        raise NeedrateError(f"{source}, line {start}: {error}; {fix}") from None


def _with_quotes_as_text(lines: list[str]) -> list[str]:
    """Databases and product feeds quote no cell between tabs, while spreadsheets do.

    So a line whose quotes don't pair up is a whole row, if it and the next have a row's tabs.
    """
    filled = [at for at, line in enumerate(lines) if line.strip()]
    tabs = [lines[at].count("\t") for at in filled]
    ((usual, _),) = Counter(filter(None, tabs)).most_common(1) or [(0, 0)]
    for at, (own, following) in zip(filled, pairwise(chain(tabs, [usual])), strict=True):
        if own == following == usual > 0 and '"' in lines[at] and not _is_well_quoted(lines[at]):
            cells = lines[at].rstrip("\r\n").replace('"', '""').split("\t")
            lines[at] = "\t".join(f'"{cell}"' for cell in cells) + "\n"
    return lines


def _is_well_quoted(line: str) -> bool:
    try:
        (cells,) = csv.reader([line], delimiter="\t", skipinitialspace=True, strict=True)
    except csv.Error:
        return False
    return len(cells) > line.count("\t")


def _holds_rows(row: list[str], separator: str) -> bool:
    """Whether each of its lines has as many cells as the whole."""
    text = separator.join(row)
    counts = [line.count(separator) for line in text.splitlines() if line]
    return sum(counts[1:]) >= _FEWEST_SWALLOWED and set(counts) == {len(row) - 1} != {1}


def _tidy(cells: Sequence[str]) -> list[str]:
    bare = list(map(str.strip, cells))
    if "'" not in "".join(bare):
        return bare
    return [cell[1:] if cell[:1] == "'" and FORMULA.match(cell) else cell for cell in bare]
