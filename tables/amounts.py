"""Reads quantities and sums of money, with or without a currency."""

import re
from collections.abc import Iterable

import numpy as np

from needrate.common.arrays import Floats
from needrate.common.errors import NeedrateError
from needrate.common.values import CURRENCY, as_numbers

from .decimal_marks import with_decimal_points
from .numbering import Ids
from .table import Table

_CURRENCY = rf"(?:{CURRENCY}|[A-Z]{{3}}|Ft|Rs\.?)"
_AMOUNT = re.compile(
    rf"(?P<before>[-−(]?)\s*{_CURRENCY}?\s*(?P<sign>[-−(]?)(?P<digits>[.,]?\d(?:[\d.,'’\s]*\d)?)"
    rf"\)?\s*{_CURRENCY}?(?P<after>-?)\)?"
)
_NO_AMOUNT = ("NA", "-", "?")


def amounts_of(table: Table, column: str, is_strict: bool = True) -> Floats:
    """NaN for an empty cell, and unless `is_strict` for text. Brackets mean a negative amount.

    >>> cells = ["£2.55", "1,234.50 USD", "-$3", "($4.00)", ""]
    >>> amounts_of(Table("orders", {"total": cells}), "total").tolist()
    [2.55, 1234.5, -3.0, -4.0, nan]
    """
    distinct = Ids.of(table.columns[column])
    amounts = as_numbers(distinct.ids)
    if np.isnan(amounts).any() or currencies_in(distinct.ids):
        bare = Table(table.source, {column: list(map(_bare, distinct.ids))})
        amounts = as_numbers(with_decimal_points(bare, None).columns[column])
    for at in np.flatnonzero(np.isnan(amounts) & is_strict).tolist():
        if (cell := distinct.ids[at]) not in _NO_AMOUNT:
            row = int((distinct.rows == at).argmax()) + 1
            raise NeedrateError(
                f'{table.source}, column "{column}", row {row:,} of the data: "{cell:.40}" is not'
                " a number; write it as 2.55 or £2.55, or leave it empty"
            )
    return np.append(amounts, np.nan)[distinct.rows]


def currencies_in(cells: Iterable[str]) -> list[str]:
    """
    >>> currencies_in(["12.39 USD", "€4", "5", "ask us"])
    ['USD', '€']
    """
    amounts = (cell for cell in set(cells) if not cell[-1:].isdigit() or not cell[0].isdigit())
    found = (re.search(_CURRENCY, cell) for cell in amounts if _AMOUNT.fullmatch(cell))
    return sorted({currency[0] for currency in found if currency})


def _bare(cell: str) -> str:
    if not (found := _AMOUNT.fullmatch(cell)):
        return cell
    return "-" * any(found.group("before", "sign", "after")) + found["digits"]
