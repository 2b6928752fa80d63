"""Gives ids and codes back as the shop writes them, undoing what an export did to them."""

import re
from collections.abc import Collection, Iterable
from decimal import Decimal

from needrate.common.errors import NeedrateError
from needrate.common.values import Names, fold

from .table import Table, holds_any

_NAMES_A_CODE = re.compile(
    r"(?:.*[\W_])?(?:id|sku|zip|(?:zip|post|postal|bar)?code|(?:ean|isbn|upc|gtin)[\W_]?\d{0,2})"
    r"|.*(?:user|customer|client|visitor|order|session|product|item|place|store|review|row)id"
)
_CAMEL_HUMP = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")

_EXACT_FLOATS = 2**53
"""From here on, one float stands for several whole numbers."""

_TEXT_FORMULA = r'="(?P<text>(?:[^"]|"")*)"'
# "1.000" is left out, since it may be a thousand.
_WHOLE = r"(?P<whole>-?(?:0|[1-9][0-9]*))[.,](?!000$)0+"
# As spreadsheets, pandas, R and Java write numbers. The ids 12E45 and 1e5 are not among them.
_SCIENTIFIC = r"-?[1-9](?:(?:[.,][0-9]+)?[eE]\+[0-9]{2}|\.[0-9]+[eE](?:[7-9]|[0-9]{2}))"
_FRACTION = re.compile(r"-?[0-9]+[.,][0-9]*[1-9][0-9]*")

# The cells that reading changes. After an apostrophe, each is the exact text that follows it.
_IN_ANY_COLUMN = re.compile(rf"'*{_TEXT_FORMULA}")
_IN_CODES = re.compile(rf"'*(?:{_TEXT_FORMULA}|{_WHOLE}|{_SCIENTIFIC})|'+[0-9][^']*")


def names_a_code(name: str) -> bool:
    """Whether a column's name says that its digits are codes, not amounts.

    >>> [names_a_code(name) for name in ("shopId", "Area code", "ISBN-13", "paid", "mean")]
    [True, True, True, False, False]
    """
    return any(_NAMES_A_CODE.fullmatch(fold(form)) for form in (name, _CAMEL_HUMP.sub(" ", name)))


def id_columns(names: Iterable[str], ids: Iterable[str]) -> set[str]:
    return set(filter(None, map(Names(names).find, ids)))


def exact_columns(names: Collection[str], ids: Iterable[str]) -> set[str]:
    """The columns of ids and of codes."""
    return id_columns(names, ids) | set(filter(names_a_code, names))


def with_exact_ids(table: Table, ids: Collection[str]) -> Table:
    named, exact = id_columns(table.columns, ids), exact_columns(table.columns, ids)
    for name, cells in table.columns.items():
        if not holds_any(cells, "='.,+" if name in exact else "="):
            continue
        distinct = set(cells)
        found = list(filter(None, map(_pattern(name in exact).fullmatch, distinct)))
        if name in named:
            refuse_rounded(table, name, {match[0] for match in found if _is_rounded(match)})
        if found:
            fractions = any(map(_FRACTION.fullmatch, distinct))
            table = table.rewritten(name, {m[0]: _restored(m, fractions) for m in found}, "cells")
    return table


def protected(cell: str, is_exact: bool) -> str:
    """What to write so that `with_exact_ids` gives this cell back."""
    return f"'{cell}" if _pattern(is_exact).fullmatch(cell) else cell


def refuse_rounded(table: Table, name: str, rounded: Collection[str]) -> None:
    """Stop at the column's first cell that is among `rounded`."""
    for row, cell in enumerate(table.columns[name] if rounded else (), 1):
        if cell in rounded:
            raise NeedrateError(
                f'{table.source}, column "{name}", row {row:,} of the data: the id {cell} was'
                " stored as a number too long to keep all its digits, so different ids may now be"
                " one; export the column again from where it came, as text"
            )


def _pattern(is_exact: bool) -> re.Pattern[str]:
    return _IN_CODES if is_exact else _IN_ANY_COLUMN


def _is_rounded(match: re.Match[str]) -> bool:
    cell = match[0]
    if cell[0] in "'=":
        return False
    number = abs(Decimal(cell.replace(",", ".")))
    if match["whole"]:  # A longer float has an exponent, so longer text is a database's decimal.
        return _EXACT_FLOATS <= number < 10**16
    # Programs write all of a float's digits, but a spreadsheet only those that it shows.
    return number >= _EXACT_FLOATS or ("E+" in cell and int(number.as_tuple().exponent) > 0)


def _restored(match: re.Match[str], fractions: bool) -> str:
    cell = match[0]
    if cell[0] == "'":
        return cell[1:]
    if cell[0] == "=":
        return match["text"].replace('""', '"').strip()
    if fractions:
        return cell
    if match["whole"]:
        return match["whole"]
    number = Decimal(cell.replace(",", "."))
    return cell if _is_rounded(match) or number % 1 else str(int(number))
