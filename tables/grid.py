"""Finds the table in a sheet: past titles, blank rows and footers."""

from collections.abc import Iterable
from itertools import chain, islice
from statistics import median_high

from needrate.common.errors import NeedrateError
from needrate.common.values import fold

from .table import Table

SAMPLE_ROWS = 200
UNNAMED = "unnamed column"

_TOTALS = {"total", "totals", "total:", "grand total", "sum"}

Line = tuple[int, list[str]]
"""A row's line number and its cells."""


def table_from_grid(source: str, lines: Iterable[Line]) -> Table:
    filled = (line for line in lines if any(line[1]))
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

    # One list of all the cells, since a list for each row would take several times the memory.
    flat: list[str] = []
    remarks = []
    for number, cells in chain(sample[position + 1 :], filled):
        if any(cells[width:]):
            raise NeedrateError(
                f"{source}, line {number}: {_extent(cells)} cells, but the header on line"
                f" {header_line} has {width}; put quotes around any cell that holds the separator"
            )
        if len(cells) == 1 and width > 2:
            remarks.append(number)
        elif cells != header:
            flat += cells[:width] + [""] * (width - len(cells))
    last = flat[-width].casefold() if len(flat) > 2 * width else ""
    if last in _TOTALS and last not in map(str.casefold, flat[:-width:width]):
        notes.append(f'the last row, "{flat[-width]}", is skipped')
        del flat[-width:]
    if remarks:
        notes.append(f"lines with no separator are skipped: {len(remarks)}, from line {remarks[0]}")

    columns: dict[str, list[str]] = {}
    for at, name in enumerate(header):
        if name in columns:
            raise NeedrateError(f'{source} has two columns named "{name}"; rename one')
        if any(cells := flat[at::width]) or name:
            columns[name or f"{UNNAMED} {at + 1}"] = cells
    return Table(source, columns, tuple(notes))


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
