"""Scores rows of levels: each is a customer with a product."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from needrate.common.arrays import Floats, Integers
from needrate.common.lookup import UNKNOWN

from .catalogue import Catalogue
from .decisions import Decider
from .document import Document
from .features import Featurizer
from .fusion import Fused, Fusion, Rows
from .fusion_fitted import MultipliedEvidence
from .fusion_paper import EvidentialReasoning
from .history.evidence import HistoryFusion
from .history.tastes import Histories, Tastes, TasteSolver
from .history.vectors import ProductVectors
from .ranking.product_groups import Groups

# Rows are fused in chunks of about this many rows times experts, to bound the memory.
_CHUNK_CELLS = 1 << 19
_HISTORY_ROW_SECONDS = 4e-6


@dataclass(frozen=True)
class HistoryParts:
    products: ProductVectors
    expected: Floats
    """Each product's rating by the experts, for a customer who is unknown."""
    as_rated: Floats
    """The same, with the attributes that it had in training."""
    solver: TasteSolver
    fusion: HistoryFusion


class Scorer:
    def __init__(self, document: Document) -> None:
        self._document = document
        self.catalogue = Catalogue.of(document)
        self.featurizer = Featurizer(document, self.catalogue)
        rule = EvidentialReasoning if document.method == "paper" else MultipliedEvidence
        self.fusion: Fusion = rule(document)
        self.decider = Decider(document)
        self.groups = Groups.of(document, self.featurizer)
        self.row_seconds = self.fusion.row_seconds + _HISTORY_ROW_SECONDS * bool(document.history)
        self._chunk_rows = max(64, _CHUNK_CELLS // max(len(document.experts), 128))
        self.history: HistoryParts | None = None
        if history := document.history:
            products = ProductVectors(history, document.attributes, self.featurizer)
            self._set_history(products, np.zeros(0))

    def _regroup(self, changed: Integers) -> None:
        """After these products' levels have changed."""
        self.groups = Groups.of(self._document, self.featurizer)
        if self.history:
            assert self.catalogue.trained
            products = self.history.products.updated(self.featurizer, changed)
            self._set_history(products, self.history.as_rated[: len(self.catalogue.trained)])

    def _set_history(self, products: ProductVectors, in_training: Floats) -> None:
        document, history = self._document, self._document.history
        assert history
        rates = np.array(document.ratings.base_rates)
        expected = self.expected_of_strangers(np.array(history.values))
        as_rated = np.concatenate([in_training, expected[len(in_training) :]])
        solver = TasteSolver(history, document.attributes, rates, products, as_rated)
        fusion = HistoryFusion(history, rates, products)
        self.history = HistoryParts(products, expected, as_rated, solver, fusion)

    def tastes(self, levels: Integers, histories: Histories | None = None) -> Tastes | None:
        """Of the customers with these levels. None if the model has no history."""
        if self.history is None:
            return None
        return self.history.solver.solve(levels, histories or Histories.none(len(levels)))

    def chunks(
        self,
        levels: Integers,
        products: Integers,
        current: Integers | None = None,
        tastes: Tastes | None = None,
        customers: Integers | None = None,
    ) -> Iterator[Fused]:
        """Fuse the rows that `Featurizer.rows` makes of the first three, a chunk at a time.

        A model with history needs `tastes`, and each row's position in them.
        """
        for chunk, rows in self.rows(levels, products, current):
            if self.history is None:
                yield self.fusion.fuse(rows)
                continue
            assert tastes and customers is not None
            fusion, own = self.history.fusion, customers[chunk]
            evidence = fusion.evidence(tastes, own, products[chunk], rows.levels)
            rows = replace(rows, blank=rows.blank & (tastes.histories.counts[own] == 0))
            yield self.fusion.fuse(rows, partial(fusion.fuse, evidence))

    def by_experts(
        self, levels: Integers, products: Integers, current: Integers | None = None
    ) -> Floats:
        """Shape (rows, ratings): the probabilities by `fitted`'s experts alone."""
        fusion = self.fusion
        assert isinstance(fusion, MultipliedEvidence)
        chunks = self.rows(levels, products, current)
        return np.concatenate([fusion.probabilities(rows.levels) for _, rows in chunks])

    def expected_of_strangers(self, values: Floats) -> Floats:
        """Each product's rating by the experts, for a customer who is unknown."""
        groups = self.groups
        strangers = np.broadcast_to(
            UNKNOWN, (len(groups.examples), len(self.featurizer.of_product))
        )
        expected: Floats = (self.by_experts(strangers, groups.examples) @ values)[groups.of_product]
        return expected

    def rows(
        self, levels: Integers, products: Integers, current: Integers | None
    ) -> Iterator[tuple[slice, Rows]]:
        for start in range(0, max(len(levels), 1), self._chunk_rows):
            chunk = slice(start, start + self._chunk_rows)
            own = None if current is None else current[chunk]
            yield chunk, self.featurizer.rows(levels[chunk], products[chunk], own)
