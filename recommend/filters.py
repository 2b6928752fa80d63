"""An event's `where`: which products have these values, tags or ranges."""

from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np

from needrate.common.arrays import Flags, Integers
from needrate.common.errors import suggest
from needrate.common.lookup import UNKNOWN
from needrate.common.profiles import flattened
from needrate.common.values import fold

from .catalogue import TITLE, Catalogue, cell_of
from .conditions import ColumnIndex, Condition, InvalidCondition, Range, read_conditions
from .interface import Features

Offer = Mapping[str, object]
"""A product as a query describes it: its id, and attributes such as today's price."""
Named = tuple[int, str, Offer]
"""A product's position in the catalogue or UNKNOWN, its id, and what the query says of it."""

_MOST_SUGGESTED = 500


@dataclass(frozen=True)
class _Test:
    condition: Condition
    is_wanted: bool
    of_catalogue: ColumnIndex | None
    of_offers: ColumnIndex
    is_offered: Flags
    """By named product, whether the query gives its value."""


class Filter:
    """Its methods raise InvalidCondition for a condition that they can't test."""

    def __init__(self, catalogue: Catalogue, features: Features) -> None:
        self._catalogue, self._separators = catalogue, features.separators
        self._categories = features.categories
        # Any other column is indexed when it is first asked for, since it may hold long texts.
        self._indexes = {
            name: self._new_index(name, cells) for name, cells in catalogue.columns.items()
        }

    def updated(self, catalogue: Catalogue, listed: Integers) -> Self:
        """A copy for a catalogue that may differ at these positions."""
        where: Self = copy(self)
        where._catalogue = catalogue
        where._indexes = {
            name: index.updated(len(catalogue), listed, catalogue.cells(name, listed.tolist()))
            for name, index in self._indexes.copy().items()  # Another thread may be adding one.
        }
        return where

    def check(
        self, where: Mapping[str, object], named: Sequence[Named], place: str = "where"
    ) -> None:
        try:
            list(self._tests(where, named))
        except InvalidCondition as error:
            raise error.at(place) from None

    def values_of(self, name: str, products: Sequence[int]) -> list[str]:
        """All that these products have in a column."""
        if not self._catalogue.has(column := self._column_of(name)):
            raise InvalidCondition(name, self._no_such_column(name, set()))
        cells, index = self._catalogue.cells(column, products), self._index(column)
        return list(dict.fromkeys(value for cell in cells for value in index.values(cell)))

    def keys_of(self, name: str, named: Sequence[Named]) -> list[list[Hashable]]:
        """By product, what stands for each of its values in a column."""
        column, catalogue = self._column_of(name), self._catalogue
        is_listed = catalogue.has(column)
        index = self._index(column) if is_listed else self._new_index(column, [])
        keys = cache(lambda cell: list(dict.fromkeys(index.keys(cell))))
        cells = (
            self._offered_cells(at, product, offer).get(column)
            or (catalogue.cells(column, [at])[0] if is_listed and at != UNKNOWN else "")
            for at, product, offer in named
        )
        return list(map(keys, cells))

    def having(self, name: str, keys: Sequence[Hashable]) -> Flags:
        """By product of the catalogue, whether it has any of these `keys_of`."""
        return self._index(self._column_of(name)).having(keys)

    def of_catalogue(self, where: Mapping[str, object], ignored: Counter[str]) -> Flags:
        """By product, whether it meets every condition."""
        allowed = np.ones(len(self._catalogue), bool)
        for test in self._tests(where, ()):
            assert test.of_catalogue
            allowed &= test.of_catalogue.meeting(test.condition) == test.is_wanted
            ignored["where_value"] += _count_absent(test)
        return allowed

    def of_named(
        self, where: Mapping[str, object], named: Sequence[Named], ignored: Counter[str]
    ) -> Flags:
        """The same for these products. What the query says of one wins over the catalogue."""
        allowed = np.ones(len(named), bool)
        positions = np.array([position for position, _, _ in named], np.intp)
        for test in self._tests(where, named):
            meets = test.of_offers.meeting(test.condition)
            if test.of_catalogue:
                as_listed = ~test.is_offered & (positions != UNKNOWN)
                meets[as_listed] = test.of_catalogue.meeting(test.condition)[positions[as_listed]]
            allowed &= meets == test.is_wanted
            ignored["where_value"] += _count_absent(test)
        return allowed

    def _tests(self, where: Mapping[str, object], named: Sequence[Named]) -> Iterator[_Test]:
        catalogue = self._catalogue
        offers = [self._offered_cells(*product) for product in named]
        offered = set[str]().union(*offers)
        for name, given in where.items():
            column = self._column_of(name)
            if not name.strip() or not (catalogue.has(column) or column in offered):
                raise InvalidCondition(name, self._no_such_column(name, offered))
            if given is None:
                continue
            cells = [offer.get(column, "") for offer in offers]
            listed = self._index(column) if catalogue.has(column) else None
            indexes = listed, self._new_index(column, cells), np.array(list(map(bool, cells)), bool)
            for condition, is_wanted in read_conditions(name, given):
                test = _Test(condition, is_wanted, *indexes)
                if isinstance(condition, Range) and not any(
                    index.is_measured_by(condition) for index in _indexes_of(test)
                ):
                    kind = "date such as 2031-03-01" if condition.of_dates else "number"
                    problem = f"is a range, but no product has a {kind} there"
                    raise InvalidCondition(name, f"{problem}; give a value or a list")
                yield test

    def _offered_cells(self, position: int, name: str, offer: Offer) -> dict[str, str]:
        if position != UNKNOWN and not offer:
            return {}
        cells = {
            self._column_of(key): cell_of(value)
            for key, value in flattened({str(key): offer[key] for key in offer}).items()
        }
        return cells | {self._id_column: name if position == UNKNOWN else ""}

    @property
    def _id_column(self) -> str:
        return self._catalogue.column or "id"

    def _column_of(self, name: str) -> str:
        if column := self._catalogue.reader.column_of(name):
            return column
        if fold(name) in ("id", "product", fold(self._id_column)):
            return self._id_column
        return TITLE if column == TITLE else fold(name)

    def _index(self, column: str) -> ColumnIndex:
        if column not in self._indexes:
            cells = self._catalogue.cells(column, range(len(self._catalogue)))
            self._indexes[column] = self._new_index(column, cells)
        return self._indexes[column]

    def _new_index(self, column: str, cells: Sequence[str]) -> ColumnIndex:
        is_id = column == self._catalogue.column
        codes = self._catalogue.lookup if is_id else self._categories.get(column)
        return ColumnIndex(cells, self._separators.get(column), codes)

    def _no_such_column(self, name: str, offered: set[str]) -> str:
        catalogue = self._catalogue
        if not catalogue:
            return "is no column of any product, as the model has none; train it with --product"
        others = sorted(catalogue.stored_columns | offered)[:_MOST_SUGGESTED]
        titles = [catalogue.title_column or "title"] * bool(catalogue.titles)
        columns = [*catalogue.columns, *catalogue.details, self._id_column, *titles, *others]
        nearest = suggest(name[:100], columns)
        return (
            f"is no column of the products; {nearest}"
            f"{'' if nearest.endswith('?') else '.'} To add a column, train with a --product-table"
            " that has it"
        )


def _indexes_of(test: _Test) -> list[ColumnIndex]:
    return [index for index in (test.of_catalogue, test.of_offers) if index]


def _count_absent(test: _Test) -> int:
    """The values asked for that no product has."""
    values = test.condition if isinstance(test.condition, list) else []
    return sum(
        not any(index.cells_having(value) for index in _indexes_of(test)) for value in values
    )
