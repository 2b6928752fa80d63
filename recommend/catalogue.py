"""The products that a list is made from, and what a shop or a query says of them today."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Self

import msgspec
import numpy as np

from needrate.common.arrays import Flags, Floats, Integers
from needrate.common.lookup import UNKNOWN, Lookup
from needrate.common.patches import layered, patched
from needrate.common.prices import PRICE, price_column
from needrate.common.stock import is_about_stock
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
    def __init__(
        self, id_column: str | None, columns: Iterable[str], title_column: str = ""
    ) -> None:
        self._prefix, self._title_column = f"{id_column}.", title_column
        names = [*columns, *filter(None, [title_column])]
        self._find, self._price_column = Names(names).find, price_column(names)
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
        if not column and fold(name) == PRICE:
            return self._price_column
        if column == self._title_column:
            return TITLE
        return column or (TITLE if names_titles(name.removeprefix(self._prefix)) else None)


@dataclass(frozen=True)
class Catalogue:
    """The rates, shares and popularity are training's. The first two have one more row, the last,
    for any other product.
    """

    column: str | None
    ids: Sequence[str]
    lookup: Lookup
    titles: Sequence[str]
    columns: Mapping[str, Sequence[str]]
    """Those that the model scores products by."""
    base_rates: Floats
    """Shape (products + 1, ratings), smoothed toward everyone's."""
    attribute_shares: Floats
    """How far a product's attributes, not its ratings, say how a new customer would rate it."""
    popularity: Floats
    """Each listed product's number of ratings, or its share of them if the file has no counts."""
    details: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The other columns, as they were in training. Only `where` reads them."""
    is_complete: bool = False
    """Whether it is the shop's whole range, so that any other id is likely to be a mistake."""
    title_column: str = ""
    """What training's tables called the titles."""
    available: Flags | None = None
    """By product, and last for an unlisted one. None until the shop has said anything."""
    trained: "Catalogue | None" = None
    """What this is an update of, as the model file has it."""
    stored: Mapping[int, Mapping[str, str]] = field(default_factory=dict)
    """By position, today's cells in `details`, and in columns that the model file lacks."""
    stored_columns: frozenset[str] = frozenset()

    def __len__(self) -> int:
        return len(self.ids)

    def title(self, position: int) -> str:
        """What people call a product, or else its id."""
        return (self.titles[position] if self.titles else "") or self.ids[position]

    def spelling(self, name: str) -> str:
        """A product's id as it is listed, if it is."""
        return self.ids[at] if (at := self.lookup[name]) >= 0 else name

    def unfit(self, known: Flags, available: Flags) -> Flags:
        """Which are sold out, or likely to be a mistake for another id."""
        return (~known & self.is_complete) | ~available

    @cached_property
    def row(self) -> Callable[[int], dict[str, str]]:
        """By a product's position, its cells, which callers share. An UNKNOWN one has none."""
        columns = self.columns

        def row(at: int) -> dict[str, str]:
            return {} if at == UNKNOWN else {name: cells[at] for name, cells in columns.items()}

        return lru_cache(1 << 12)(row)

    @cached_property
    def reader(self) -> ListingReader:
        return ListingReader(self.column, [*self.columns, *self.details], self.title_column)

    def has(self, column: str) -> bool:
        names = _cells(self), self.details, self.stored_columns
        return column == self.column or any(column in some for some in names)

    def cells(self, column: str, positions: Iterable[int]) -> list[str]:
        """Today's, in any column that it has."""
        if whole := self.ids if column == self.column else _cells(self).get(column):
            return [whole[at] for at in positions]
        trained = self.details.get(column, ())
        return [
            self.stored.get(at, {}).get(column, trained[at] if at < len(trained) else "")
            for at in positions
        ]

    def updated(self, listings: Mapping[str, Listing]) -> tuple[Self, Integers]:
        """A copy, and the positions in it that are new or have other `columns` or titles.

        Ids are exact here, and products keep their positions.
        """
        trained, count = self.trained or self, len(self)
        new = [name for name in listings if name not in self.lookup]
        lookup = self.lookup.extended(new, count) if new else self.lookup
        known = np.ones(count + 1, bool) if self.available is None else self.available
        available = np.concatenate([known, np.ones(len(new), bool)])
        before, originals = _cells(self), _cells(trained)
        changes: dict[str, dict[int, str]] = {name: {} for name in before}
        reader, stored, stored_columns = trained.reader, {}, set(self.stored_columns)
        for name, listing in listings.items():
            is_trained = (at := lookup[name]) < len(trained)
            if is_trained and trained.ids[at] != name:  # A variant does not speak for its product.
                continue
            available[at] = listing.available
            if is_trained and trained.available is not None and not trained.available[at]:
                available[at] &= any(map(is_about_stock, listing.attributes))
            given = reader.cells(listing.attributes, trained.title(at) if is_trained else "")
            others = reader.other_cells(listing.attributes) | given
            rest = {column: cell for column, cell in others.items() if column not in before}
            if rest != self.stored.get(at, {}):
                stored[at] = rest
                stored_columns.update(rest)
            for column, cells in before.items():
                cell = given.get(column, originals[column][at] if is_trained else "")
                if at >= count or cell != cells[at]:
                    changes[column][at] = cell
        columns = {name: patched(cells, changes[name]) for name, cells in before.items()}
        catalogue = replace(
            self,
            ids=patched(self.ids, dict(enumerate(new, count))),
            lookup=lookup,
            titles=columns.pop(TITLE, ()),
            columns=columns,
            available=available,
            trained=trained,
            stored=layered(self.stored, stored),
            stored_columns=frozenset(stored_columns),
        )
        changed = set(range(count, len(catalogue))).union(*changes.values())
        return catalogue, np.array(sorted(changed), np.intp)


def _cells(catalogue: Catalogue) -> dict[str, Sequence[str]]:
    return {**catalogue.columns, **({TITLE: catalogue.titles} if catalogue.titles else {})}
