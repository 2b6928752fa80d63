"""The experts as a part of a model: a `Scorer` that knows customers by their levels alone."""

from collections.abc import Iterator
from copy import copy
from typing import Generic, Protocol, Self, TypeVar

import numpy as np

from needrate.common.arrays import Floats, Integers
from needrate.common.lookup import UNKNOWN
from needrate.models.document import Document
from needrate.models.features import Featurizer, Rows
from needrate.recommend.objective import Objective
from needrate.recommend.query import Histories
from needrate.recommend.retrieval import ExactRetriever
from needrate.recommend.scores import Scores

from .fusion import MultipliedEvidence
from .grouping import Groups

# Rows are fused in chunks of about this many rows times experts, to bound the memory.
_CHUNK_CELLS = 1 << 19


class Fusion(Protocol):
    """A rule for one model. It keeps the experts strongest first, with ties in order of id."""

    order: Integers
    """The position in the document of each expert."""
    strengths: Floats
    favours: Integers
    row_seconds: float

    def fuse(self, rows: Rows) -> Scores: ...


Rule = TypeVar("Rule", bound=Fusion)


class ExpertScorer(Generic[Rule]):
    def __init__(self, featurizer: Featurizer, fusion: Rule) -> None:
        self.featurizer, self.fusion = featurizer, fusion
        self.strengths, self.row_seconds = fusion.strengths, fusion.row_seconds
        self._chunk_rows = max(64, _CHUNK_CELLS // max(len(fusion.order), 128))

    def updated(self, featurizer: Featurizer, changed: Integers) -> Self:
        """A copy for a catalogue that differs at these positions."""
        scorer: Self = copy(self)
        scorer.featurizer = featurizer
        return scorer

    def customers(self, levels: Integers, histories: Histories) -> Integers:
        return levels

    def retriever(self, objective: Objective) -> ExactRetriever:
        return ExactRetriever(objective, self._values, len(objective.ids), self.row_seconds)

    def score(
        self, customers: Integers, owners: Integers, products: Integers, offered: Integers | None
    ) -> Scores:
        chunks = self.chunks(customers, owners, products, offered)
        return Scores.joined([self.fusion.fuse(rows) for _, rows in chunks])

    def influences(self, customers: Integers, owners: Integers, scores: Scores) -> None:
        return None

    def neighbours(self, position: int, count: int) -> list[tuple[int, float]]:
        return []

    def chunks(
        self, levels: Integers, owners: Integers, products: Integers, offered: Integers | None
    ) -> Iterator[tuple[slice, Rows]]:
        for start in range(0, max(len(owners), 1), self._chunk_rows):
            chunk = slice(start, start + self._chunk_rows)
            offers = None if offered is None else offered[chunk]
            yield chunk, self.featurizer.rows(levels[owners[chunk]], products[chunk], offers)

    def _values(self, objective: Objective, levels: Integers) -> Floats:
        scores = self.score(levels, *_pairs(len(levels), np.arange(len(objective.ids))), None)
        return objective.values(scores.probabilities).reshape(len(levels), -1)


class FittedScorer(ExpertScorer[MultipliedEvidence]):
    """Products that no expert tells apart score alike, so it ranks by one of each group."""

    def __init__(self, document: Document, featurizer: Featurizer) -> None:
        super().__init__(featurizer, MultipliedEvidence(document))
        self._document, self.groups = document, Groups.of(document, featurizer)

    def updated(self, featurizer: Featurizer, changed: Integers) -> Self:
        scorer = super().updated(featurizer, changed)
        if not np.array_equal(featurizer.product_levels, self.featurizer.product_levels):
            scorer.groups = Groups.of(self._document, featurizer)
        return scorer

    def retriever(self, objective: Objective) -> ExactRetriever:
        return ExactRetriever(objective, self._values, len(self.groups.examples), self.row_seconds)

    def by_experts(
        self, levels: Integers, products: Integers, offered: Integers | None = None
    ) -> Floats:
        """Shape (rows, ratings): the probabilities by the experts, even where nothing is known."""
        chunks = self.chunks(levels, np.arange(len(levels)), products, offered)
        return np.concatenate([self.fusion.probabilities(rows.levels) for _, rows in chunks])

    def expected_without_profile(self, values: Floats) -> Floats:
        """Each product's rating by the experts, for a customer who is unknown."""
        groups = self.groups
        unknown = np.broadcast_to(UNKNOWN, (len(groups.examples), len(self.featurizer.of_product)))
        expected: Floats = (self.by_experts(unknown, groups.examples) @ values)[groups.of_product]
        return expected

    def _values(self, objective: Objective, levels: Integers) -> Floats:
        groups, catalogue, count = self.groups, self.featurizer.catalogue, len(levels)
        owners, products = _pairs(count, groups.examples)
        by_group = self.by_experts(levels[owners], products)
        values = objective.values(by_group).reshape(count, -1)[:, groups.of_product]
        is_blank = self.featurizer.rows(levels, groups.examples[:1].repeat(count)).blank
        rates = catalogue.base_rates[:-1], catalogue.attribute_shares[:-1]
        for at in np.flatnonzero(is_blank):
            by_product = by_group[at * len(groups.examples) + groups.of_product]
            values[at] = objective.values(self.fusion.without_profile(by_product, *rates))
        return values


def _pairs(customers: int, products: Integers) -> tuple[Integers, Integers]:
    """Each customer with each product."""
    return np.arange(customers).repeat(len(products)), np.tile(products, customers)
