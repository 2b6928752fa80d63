"""What a shop or a query says of a product today, as cells of a model's catalogue."""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache

import msgspec

from needrate.common.values import Names, fold, to_text

TITLE = ""
"""Stands for the title among a product's cells. No column has this name."""

_NAMES_A_TITLE = re.compile(r"((product|item|article|display)[\W_]?)?(title|name)")


class Listing(msgspec.Struct, gc=False):
    attributes: Mapping[str, object]
    """Those that it does not name are as they were in training."""
    available: bool = True


def names_titles(name: str) -> bool:
    return bool(_NAMES_A_TITLE.fullmatch(fold(name)))


def id_of(product: object, column: str | None) -> str:
    """Of an entry in `products`. An object has it under `id`, the column's name or `product`."""
    if not isinstance(product, Mapping):
        return to_text(product)
    if "id" in product:
        return to_text(product["id"])
    find = Names(map(str, product)).find
    name = find("id") or (column and find(column)) or find("product")
    return to_text(product.get(name))


def cell_of(value: object) -> str:
    return msgspec.json.encode(value).decode() if isinstance(value, list) else to_text(value)


class ListingReader:
    def __init__(self, id_column: str | None, columns: Iterable[str]) -> None:
        self._prefix, self._find = f"{id_column}.", Names(columns).find
        self.column_of = lru_cache(1 << 10)(self._column_of)

    def cells(self, attributes: Mapping[str, object], title: str = "") -> dict[str, str]:
        """By column. Of several attributes that could be the title, one that equals it wins."""
        cells: dict[str, str] = {}
        for name, value in attributes.items():
            column = self.column_of(name)
            if column or (column == TITLE and not (title and cells.get(TITLE) == title)):
                cells[column] = cell_of(value)
        return cells

    def other_cells(self, attributes: Mapping[str, object]) -> dict[str, str]:
        """Of the attributes that are in no column, by their folded names."""
        return {
            fold(name): cell_of(value)
            for name, value in attributes.items()
            if self.column_of(name) is None
        }

    def _column_of(self, name: str) -> str | None:
        """Training puts the prefix on a name that another table has too."""
        column = self._find(name) or self._find(self._prefix + name)
        return column or (TITLE if names_titles(name.removeprefix(self._prefix)) else None)
