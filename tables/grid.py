"""Finds the table in a sheet: past titles, blank rows and footers."""

from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from statistics import median_high

from needrate.common.errors import NeedrateError
from needrate.common.values import fold

from .table import Table

SAMPLE_ROWS = 200
UNNAMED = "unnamed column"

_ROWS_AT_ONCE = 200
"""So few that they never wake the garbage collector, which would walk the whole table."""
_MOST_SEEN = 1_300_000
_TOTALS = {"total", "totals", "total:", "grand total", "sum"}

Line = tuple[int, list[str]]
"""A row's line number and its cells."""


def table_from_grid(
    source: str, lines: Iterable[Line], tidy: Callable[[Sequence[str]], list[str]] = list
) -> Table:
    """`tidy` gives the text of some cells: a row's, or a column's."""
    lines = iter(lines)
    filled = ((number, tidied) for number, cells in lines if any(tidied := tidy(cells)))
    sample = list(islice(filled, SAMPLE_ROWS))
    if not sample:
        return Table(source, {})
    position = _header_position([cells for _, cells in sample])
    header_line, header = sample[position]
    width = len(header)
    notes = [f"the header is on line {header_line}; text above it is skipped"] if position else []
    for number, cells in sample[position + 1 : position + 2]:
        if width > 1 and not "".join(cells).strip("-"):
            notes.append(f"line {number} is skipped, since it holds only dashes")
            del sample[position + 1]

    body, remarks = _Body(width), []

    def add(rows: Iterable[Line]) -> None:
        kept = []
        for number, cells in rows:
            if any(cells[width:]):
                raise NeedrateError(
                    f"{source}, line {number}: {_extent(cells)} cells, but the header on line"
                    f" {header_line} has {width}; put quotes around any cell that holds the"
                    " separator"
                )
            if len(cells) == 1 and width > 2:
                remarks.append(number)
            elif cells != header:
                kept.append(cells[:width] + [""] * (width - len(cells)))
        body.extend(zip(*kept, strict=True))

    add(sample[position + 1 :])
    while batch := list(islice(lines, _ROWS_AT_ONCE)):
        rows = [cells for _, cells in batch]
        if set(map(len, rows)) == {width}:
            parts = list(map(tidy, zip(*rows, strict=True)))
            if any(map(all, parts)) and header[-1] not in parts[-1]:  # No blank row, no header.
                body.extend(parts)
                continue
        add((number, tidied) for number, cells in batch if any(tidied := tidy(cells)))
    firsts = body.columns[0]
    last = firsts[-1].casefold() if len(firsts) > 2 else ""
    if last in _TOTALS and last not in map(str.casefold, firsts[:-1]):
        notes.append(f'the last row, "{firsts[-1]}", is skipped')
        for cells in body.columns:
            cells.pop()
    if remarks:
        notes.append(f"lines with no separator are skipped: {len(remarks)}, from line {remarks[0]}")

    columns: dict[str, list[str]] = {}
    for at, (name, cells) in enumerate(zip(header, body.columns, strict=True)):
        if name in columns:
            raise NeedrateError(f'{source} has two columns named "{name}"; rename one')
        if any(cells) or name:
            columns[name or f"{UNNAMED} {at + 1}"] = cells
    return Table(source, columns, tuple(notes))


class _Body:
    """Columns that hold each distinct cell once, which saves a long table most of its memory."""

    def __init__(self, width: int) -> None:
        self.columns: list[list[str]] = [[] for _ in range(width)]
        self._seen: list[dict[str, str]] = [{} for _ in range(width)]

    def extend(self, parts: Iterable[Sequence[str]]) -> None:
        for column, seen, cells in zip(self.columns, self._seen, parts, strict=False):
            column += map(seen.setdefault, cells, cells)
            if len(seen) > _MOST_SEEN:
                seen.clear()


def _header_position(rows: list[list[str]]) -> int:
    """The first row that is as wide and as full as most are. One column may lack a name."""
    usual_extent = median_high(map(_extent, rows))
    usual_count = median_high(map(_count, rows))
    enough = max(usual_count - 1, min(usual_count, 2))
    wide = [at for at, row in enumerate(rows) if _extent(row) >= usual_extent]
    header = next((at for at in wide if _count(rows[at]) >= enough), 0)
    # Rows that all overflow a full first row are a fault to report, not a table under a title.
    return 0 if _count(rows[0]) > max(2, usual_count / 2) else header


def _extent(cells: list[str]) -> int:
    return max(at for at, cell in enumerate(cells, 1) if cell)


def _count(cells: list[str]) -> int:
    return sum(map(bool, cells))


def is_unnamed(name: str) -> bool:
    return name.startswith(UNNAMED) or fold(name).startswith("unnamed: ")
