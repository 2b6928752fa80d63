"""What choices know of some products before any customer: their terms, traits and gains."""

from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from functools import cached_property
from typing import Self

import numpy as np

from needrate.common.arrays import Floats, Integers
from needrate.recommend.catalogue import Catalogue

from .choices import Choices, vector
from .terms import Terms, Vocabulary
from .traits import CONTEXTS, GAINS, PRODUCT_GAINS, SALES, TRAITS, gain_traits, traits_of

_NO_WORDS = Vocabulary(
    readings={}, terms=(), rarities=np.zeros(0), effects=np.zeros(0), intercepts=(0, 0)
)


def cells_of(
    catalogue: Catalogue, columns: Iterable[str], positions: Sequence[int]
) -> dict[str, Sequence[str]]:
    return {name: catalogue.cells(name, positions) for name in columns}


class Shelf:
    def __init__(self, choices: Choices, terms: Terms, is_catalogue: bool = True) -> None:
        """The first products of a catalogue are those that training counted the sales of."""
        self._choices, self.terms = choices, terms
        _ = terms.index, terms.mean_matches  # So that no list waits for them.
        self.sales = {name: np.zeros(len(terms.counts)) for name in SALES}
        for name, counted in choices.sales.items() if is_catalogue else ():
            self.sales[name][: len(counted)] = counted
        self.traits = traits_of(self.sales, terms.prospects())
        self._weigh(choices)

    def weighed_by(self, choices: Choices) -> Self:
        shelf: Self = copy(self)
        shelf._weigh(choices)
        return shelf

    def _weigh(self, choices: Choices) -> None:
        by_channel = [vector(channel.gains, GAINS)[PRODUCT_GAINS] for channel in choices.channels]
        self.gains = np.exp(_weighted(gain_traits(self.traits), by_channel))
        """Shape (channels, products)."""
        by_context = [vector(choices.popularity.get(name, {}), TRAITS) for name in CONTEXTS]
        self._by_context = _weighted(self.traits, by_context)

    @classmethod
    def of(cls, choices: Choices, catalogue: Catalogue) -> Self:
        vocabulary, count = choices.vocabulary or _NO_WORDS, len(catalogue)
        cells = cells_of(catalogue, vocabulary.readings, range(count))
        return cls(choices, vocabulary.read(cells, count))

    def updated(self, catalogue: Catalogue, listed: Integers) -> Self:
        """For a catalogue that may differ at these positions."""
        vocabulary = self.terms.vocabulary
        cells = cells_of(catalogue, vocabulary.readings, listed.tolist())
        today = vocabulary.read(cells, len(listed))
        if len(catalogue) == len(self) and today.equals(self.terms.take(listed)):
            return self
        rows = np.arange(len(catalogue))
        rows[listed] = len(self) + np.arange(len(listed))
        return type(self)(self._choices, self.terms.joined(today).take(rows))

    def described(self, cells: Sequence[Mapping[str, str]]) -> Self:
        """A shelf of products that the catalogue lacks."""
        vocabulary = self.terms.vocabulary
        columns = {name: [row.get(name, "") for row in cells] for name in vocabulary.readings}
        return type(self)(self._choices, vocabulary.read(columns, len(cells)), is_catalogue=False)

    def __len__(self) -> int:
        return len(self.traits)

    def sales_count(self, is_recent: bool) -> str:
        """The first count that training had: a log with no times has no trend."""
        names = ("trend", "buyers", "customers")[not is_recent :]
        return next((name for name in names if self.sales[name].any()), names[-1])

    @cached_property
    def expected_shares(self) -> Floats:
        """Of all purchases: a product's share in training, or of a new visitor's interest."""
        logits = self.popularity(np.isin(CONTEXTS, ["always", "no past"]).astype(float))
        sales = self.sales[self.sales_count(is_recent=True)]
        interests = np.exp(logits - np.logaddexp.reduce(logits))
        shares: Floats = np.maximum(interests, sales / max(sales.sum(), 1)).clip(1e-12)
        return shares

    def popularity(self, contexts: Floats, products: Integers | slice = slice(None)) -> Floats:
        """The part of each logit that is the same for all with these values of CONTEXTS."""
        always, *others = self._by_context[:, products]
        popularity: Floats = always.copy()
        for value, by_product in zip(contexts[1:], others, strict=True):
            if value:
                popularity += value * by_product
        return popularity


def _weighted(columns: Floats, weights: Sequence[Floats]) -> Floats:
    """A matrix product in one order, so that no product's figures depend on the others.

    Shape (weights, rows).
    """
    sums = np.zeros((len(weights), len(columns)))
    for total, by_column in zip(sums, weights, strict=True):
        for column, weight in zip(columns.T, by_column, strict=True):
            total += weight * column
    return sums
