"""Rewrites a table's numbers with a decimal point and no thousands marks."""

import re
from collections.abc import Collection
from typing import Literal, Self

from needrate.common.errors import NeedrateError

from .table import Table, holds_any

Mark = Literal["point", "comma"]

_SPACERS = " '’\u00a0\u202f"
_LONG_COLUMN, _SAMPLE_CELLS = 100_000, 5000


def _number(decimal: str, thousands: str) -> re.Pattern[str]:
    grouped = rf"[1-9][0-9]{{0,2}}(?:[{thousands}{_SPACERS}][0-9]{{3}})+"
    fraction = rf"[{decimal}][0-9]+"
    return re.compile(rf"[+−-]?(?:(?:{grouped}|[0-9]+)(?:{fraction})?|{fraction})(?:[eE][+-]?\d+)?")


_NUMBERS: dict[Mark, re.Pattern[str]] = {"point": _number(".", ","), "comma": _number(",", ".")}
_REWRITES: dict[Mark, dict[int, str | None]] = {
    "point": str.maketrans({"−": "-", ",": None, **dict.fromkeys(_SPACERS)}),
    "comma": str.maketrans({"−": "-", ",": ".", ".": None, **dict.fromkeys(_SPACERS)}),
}


class _Numerals:
    """A column's distinct cells that are numbers, under each decimal mark."""

    @classmethod
    def of(cls, cells: list[str]) -> Self:
        """A sample stands for a long column that has nothing to rewrite, such as one of times."""
        if len(cells) > _LONG_COLUMN:
            sample = cls(cells[:: len(cells) // _SAMPLE_CELLS])
            is_text = 10 * len(sample.under["point"] | sample.under["comma"]) < sample.count - 100
            marks = f",−{_SPACERS}" + "." * (sample.proven != {"point"})
            if is_text or not holds_any(cells, marks):
                return sample
        return cls(cells)

    def __init__(self, cells: list[str]) -> None:
        distinct = set(cells)
        self.under = {mark: set(filter(_NUMBERS[mark].fullmatch, distinct)) for mark in _NUMBERS}
        point, comma = self.under["point"], self.under["comma"]
        self.count = len(distinct) - ("" in distinct)
        self.mostly_numbers = 2 * len(point | comma) >= self.count
        self.proof: dict[Mark, set[str]] = {"point": point - comma, "comma": comma - point}
        self.proven = {mark for mark, cells in self.proof.items() if cells}
        self.ambiguous = sorted(cell for cell in point & comma if "," in cell or "." in cell)


def with_decimal_points(table: Table, stated: Mark | None, exact: Collection[str] = ()) -> Table:
    """A column's decimal mark comes from its own cells, else `stated`, else the other columns.

    The `exact` columns hold no amounts, so they are neither rewritten nor asked.
    """
    numerals = {name: _Numerals.of(c) for name, c in table.columns.items() if name not in exact}
    numerals = {name: found for name, found in numerals.items() if found.mostly_numbers}
    elsewhere = {stated} if stated else set().union(*(n.proven for n in numerals.values()))
    for name, found in numerals.items():
        if name in table.numbers:
            continue
        marks = found.proven if len(found.proven) == 1 else (found.proven | elsewhere)
        if stated and len(found.proven) != 1:
            marks = {stated}
        if len(marks) != 1 and (marks or any("," in cell for cell in found.ambiguous)):
            if found.ambiguous:
                raise NeedrateError(
                    f'{table.source}, column "{name}": "{found.ambiguous[0]}" could have a decimal'
                    " mark or a thousands mark; say which with --decimal point or --decimal comma"
                )
            marks = set()
        rewritten = {
            cell: plain
            for mark in sorted(marks or _NUMBERS)
            for cell in found.under[mark]
            if (plain := cell.translate(_REWRITES[mark])) != cell
            and (marks or cell not in found.ambiguous)
        }
        table = table.rewritten(name, rewritten, "numbers")
    return table
