"""A model's products as arrays, and their updates."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from needrate.common.arrays import Flags, Floats, Integers
from needrate.common.lookup import Lookup
from needrate.recommend.listings import TITLE, Listing, ListingReader

from .document import Document

PRIOR_ROWS = 10
"""A product's base rates are smoothed by this many imaginary rows."""


@dataclass(frozen=True)
class Catalogue:
    """The rates and shares have one more row, the last, for a product that is not listed."""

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
    available: Flags | None = None
    """By product, and last for an unlisted one. None until the shop has said anything."""
    trained: "Catalogue | None" = None
    """What this is an update of, as the model file has it."""
    stored: Mapping[int, Mapping[str, str]] = field(default_factory=dict)
    """By position, today's cells in `details`, and in columns that the model file lacks."""
    stored_columns: frozenset[str] = frozenset()

    @classmethod
    def of(cls, document: Document) -> Self:
        products, overall = document.products, np.array(document.ratings.base_rates)
        if products is None:
            return cls(None, (), Lookup(()), (), {}, overall[None], np.zeros(1), np.zeros(0))
        if products.base_rates:
            rates = np.array([*products.base_rates, overall])
            attribute_shares, popularity = np.zeros(len(rates)), np.array(products.popularity)
        else:
            counts = np.vstack([products.rating_counts, np.zeros(len(overall))])
            rows = counts.sum(axis=1) + PRIOR_ROWS
            rates = (counts + PRIOR_ROWS * overall) / rows[:, None]
            attribute_shares, popularity = PRIOR_ROWS / rows, rows[:-1] - PRIOR_ROWS
        columns, scored = products.columns.items(), document.attributes_by_column
        return cls(
            products.column,
            products.ids,
            Lookup(products.ids),
            products.titles,
            {name: cells for name, cells in columns if name in scored},
            rates,
            attribute_shares,
            popularity,
            {name: cells for name, cells in columns if name not in scored},
            products.is_complete,
        )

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

    def row(self, position: int) -> dict[str, str]:
        return {name: cells[position] for name, cells in self.columns.items()}

    @cached_property
    def reader(self) -> ListingReader:
        return ListingReader(self.column, [*self.columns, *self.details])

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
        columns = {name: [*cells, *[""] * len(new)] for name, cells in before.items()}
        reader, changed = trained.reader, set[int]()
        stored, stored_columns = dict(self.stored), set(self.stored_columns)
        for name, listing in listings.items():
            available[at := lookup[name]] = listing.available
            is_trained = at < len(trained)
            given = reader.cells(listing.attributes, trained.title(at) if is_trained else "")
            others = reader.other_cells(listing.attributes) | given
            stored[at] = {column: cell for column, cell in others.items() if column not in columns}
            stored_columns.update(stored[at])
            for column, cells in columns.items():
                cell = given.get(column, originals[column][at] if is_trained else "")
                if cell != cells[at]:
                    cells[at] = cell
                    changed.add(at)
        rows = np.minimum(np.arange(len(available)), count)
        catalogue = replace(
            self,
            ids=[*self.ids, *new] if new else self.ids,
            lookup=lookup,
            titles=columns.pop(TITLE, ()),
            columns=columns,
            base_rates=self.base_rates[rows] if new else self.base_rates,
            attribute_shares=self.attribute_shares[rows],
            popularity=np.append(self.popularity, np.zeros(len(new))),
            available=available,
            trained=trained,
            stored=stored,
            stored_columns=frozenset(stored_columns),
        )
        return catalogue, np.array(sorted(changed.union(range(count, len(catalogue)))), np.intp)


def _cells(catalogue: Catalogue) -> dict[str, Sequence[str]]:
    return {**catalogue.columns, **({TITLE: catalogue.titles} if catalogue.titles else {})}
