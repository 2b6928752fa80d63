"""What choices know of some products before any customer: their terms, sales and popularity."""

from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from typing import NamedTuple, Self

import numpy as np

from needrate.common.arrays import Floats, FloatTable, Integers, SingleTable
from needrate.common.ragged import ragged
from needrate.recommend.catalogue import Catalogue

from .choices import Choices, Mix, vector
from .terms import Terms, TermVectors, Vocabulary
from .traits import CONTEXTS, SALES, TRAITS, traits_of

_NO_WORDS = Vocabulary(
    readings={}, terms=(), rarities=np.zeros(0), effects=np.zeros(0), intercepts=(0, 0)
)


def cells_of(
    catalogue: Catalogue, columns: Iterable[str], positions: Sequence[int]
) -> dict[str, Sequence[str]]:
    return {name: catalogue.cells(name, positions) for name in columns}


def sales_of(choices: Choices, products: Integers) -> dict[str, Floats]:
    """By SALES. They are 0 for a product that came after training."""
    is_trained = products < len(choices.neighbours.counts)
    sales = {name: np.zeros(len(products)) for name in SALES}
    for name, counted in choices.sales.items():
        sales[name][is_trained] = counted[products[is_trained]]
    return sales


class Popularity(NamedTuple):
    """The part of each logit that is the same for all customers in a context."""

    by_context: SingleTable
    """Shape (CONTEXTS, products)."""
    sums: Floats
    """By context."""

    @classmethod
    def of(cls, weights: FloatTable, traits: FloatTable) -> Self:
        by_context = weighted(traits, weights).astype(np.float32)
        return cls(by_context, by_context.sum(axis=1, dtype=np.float64))

    def updated(self, products: Integers, today: Self) -> Self:
        """`today` is for these products, which rise and may be new."""
        count = self.by_context.shape[1]
        by_context = np.empty((len(self.sums), max(count, products[-1] + 1)), np.float32)
        by_context[:, :count], by_context[:, products] = self.by_context, today.by_context
        before = self.by_context[:, products[products < count]].sum(axis=1, dtype=np.float64)
        return type(self)(by_context, self.sums - before + today.sums)


class Shelf:
    def __init__(self, choices: Choices, terms: Terms, products: Integers) -> None:
        """`products` has each one's position in the catalogue, which gives its sales."""
        self._choices, self._vocabulary, self.terms = choices, terms.vocabulary, terms.vectors()
        traits = traits_of(sales_of(choices, products), terms.prospects())
        mixes: dict[str, Choices | Mix] = {"for_you": choices, **dict(choices.lists.items())}
        self.popularity = {
            kind: Popularity.of(
                np.array([vector(mix.popularity.get(name, {}), TRAITS) for name in CONTEXTS]),
                traits,
            )
            for kind, mix in mixes.items()
        }
        """By the kind of list whose mix weighs it."""

    @classmethod
    def of(cls, choices: Choices, catalogue: Catalogue, products: Integers) -> Self:
        vocabulary = choices.vocabulary or _NO_WORDS
        cells = cells_of(catalogue, vocabulary.readings, products.tolist())
        return cls(choices, vocabulary.read(cells, len(products)), products)

    def __len__(self) -> int:
        return len(self.terms.starts) - 1

    def by_term(self) -> TermVectors:
        return self.terms.transposed(len(self._vocabulary.terms))

    def updated(self, catalogue: Catalogue, listed: Integers) -> Self:
        """For a catalogue that may differ at these positions, which rise."""
        today, shelf = self.of(self._choices, catalogue, listed), copy(self)
        if len(catalogue) > len(self) or not self._has_terms(listed, today.terms):
            shelf.terms = self.terms.updated(listed, today.terms)
        shelf.popularity = {
            kind: before
            if len(catalogue) == len(self)
            and np.array_equal(before.by_context[:, listed], today.popularity[kind].by_context)
            else before.updated(listed, today.popularity[kind])
            for kind, before in self.popularity.items()
        }
        return shelf

    def _has_terms(self, products: Integers, today: TermVectors) -> bool:
        starts = self.terms.starts[products]
        counts = self.terms.starts[products + 1] - starts
        members = self.terms.members[ragged(starts, counts)[1]]
        return np.array_equal(counts, np.diff(today.starts)) and np.array_equal(
            members, today.members
        )

    def described(self, cells: Sequence[Mapping[str, str]]) -> Self:
        """A shelf of products that the catalogue lacks."""
        columns = {name: [row.get(name, "") for row in cells] for name in self._vocabulary.readings}
        terms = self._vocabulary.read(columns, len(cells))
        return type(self)(self._choices, terms, np.full(len(cells), len(self)))


def weighted(columns: FloatTable, weights: FloatTable) -> FloatTable:
    """A matrix product in one order, so that no product's figures depend on the others.

    Shape (weights, rows).
    """
    sums = np.zeros((len(weights), len(columns)))
    for column, by_sum in zip(columns.T, weights.T, strict=True):
        sums += by_sum[:, None] * column
    return sums
