"""Chooses how to shortlist a catalogue, by what kind of model it is."""

from collections.abc import Sequence
from itertools import chain

import numpy as np

from needrate.common.arrays import Floats, Integers
from needrate.models.document import Document
from needrate.models.fusion_fitted import MultipliedEvidence
from needrate.models.history.tastes import Tastes
from needrate.models.necessity import Matrix
from needrate.models.scorer import Scorer

from .estimates import Estimator
from .expert_parts import ExpertParts
from .screening import Screen
from .shortlists import Ranking, exact_scores, highest, highest_by_name, spare

_PRODUCT_SECONDS = 1.5e-8
_ESTIMATE_SECONDS = 6e-7
_SCREENED_FACTOR = 12
"""Screening keeps this many times a shortlist."""
_PAIRS_AT_ONCE = 4096
"""Of a customer and a product. In a small catalogue, many customers share a call's fixed cost."""


class ExactRanker:
    """For a model with no history. One product of each group is scored in full."""

    def __init__(self, scorer: Scorer) -> None:
        self._scorer, catalogue = scorer, scorer.catalogue
        self._name_ranks = np.empty(len(catalogue), np.intp)
        by_name = sorted(range(len(catalogue)), key=catalogue.ids.__getitem__)
        self._name_ranks[by_name] = np.arange(len(catalogue))

    def seconds(self, top: int) -> float:
        scorer = self._scorer
        is_grouped = isinstance(scorer.fusion, MultipliedEvidence)
        rows = len(scorer.groups.examples) if is_grouped else len(scorer.catalogue)
        return (rows + top) * scorer.row_seconds + 4 * _PRODUCT_SECONDS * len(scorer.catalogue)

    def shortlists(
        self, levels: Integers, _: Tastes | None, rankings: Sequence[Ranking]
    ) -> list[Integers]:
        customers = levels[[one.customer for one in rankings]]
        step = max(_PAIRS_AT_ONCE // len(self._name_ranks), 1)
        satisfactions = chain.from_iterable(
            self._satisfactions(customers[at : at + step]) for at in range(0, len(customers), step)
        )
        return [
            highest(exact_scores(own, self._name_ranks), one, one.top)
            for one, own in zip(rankings, satisfactions, strict=True)
        ]

    def _satisfactions(self, levels: Integers) -> Floats:
        """Shape (customers, products)."""
        scorer, catalogue, groups = self._scorer, self._scorer.catalogue, self._scorer.groups
        satisfaction, count = scorer.decider.satisfaction, len(levels)
        if not isinstance(scorer.fusion, MultipliedEvidence):  # Each product has its own experts.
            chunks = scorer.chunks(*_pairs(levels, np.arange(len(catalogue))))
            probabilities = np.concatenate([one.probabilities for one in chunks])
            return satisfaction(probabilities).reshape(count, -1)
        by_group = scorer.by_experts(*_pairs(levels, groups.examples))
        found = satisfaction(by_group).reshape(count, -1)[:, groups.of_product]
        is_stranger = scorer.featurizer.rows(*_pairs(levels, groups.examples[:1])).blank
        rates = catalogue.base_rates[:-1], catalogue.attribute_shares[:-1]
        for at in np.flatnonzero(is_stranger):
            own = by_group[at * len(groups.examples) + groups.of_product]
            found[at] = satisfaction(scorer.fusion.for_strangers(own, *rates))
        return found


def _pairs(levels: Integers, products: Integers) -> tuple[Integers, Integers]:
    """Each customer with each product."""
    return levels.repeat(len(products), axis=0), np.tile(products, len(levels))


class EstimatingRanker:
    """For a model with history. Its shortlists have products to spare."""

    def __init__(self, document: Document, scorer: Scorer) -> None:
        assert isinstance(scorer.fusion, MultipliedEvidence) and scorer.history
        self._parts = ExpertParts(document, scorer.featurizer, scorer.fusion, scorer.groups)
        self._estimator = Estimator(document, self._parts, scorer.history)
        self._screen = Screen.of(document, self._parts, scorer.history)
        self._scorer = scorer

    def seconds(self, top: int) -> float:
        count = len(self._scorer.catalogue)
        estimated = min(count, _SCREENED_FACTOR * spare(top)) if self._screen else count
        in_full = spare(top) * self._scorer.row_seconds
        return _PRODUCT_SECONDS * count + _ESTIMATE_SECONDS * estimated + in_full

    def shortlists(
        self, levels: Integers, tastes: Tastes | None, rankings: Sequence[Ranking]
    ) -> list[Integers]:
        assert tastes
        necessities = self._parts.of_customers(levels[[one.customer for one in rankings]])
        return [
            self._shortlist(ranking, necessity, tastes)
            for ranking, necessity in zip(rankings, necessities, strict=True)
        ]

    def _shortlist(self, ranking: Ranking, necessity: Matrix, tastes: Tastes) -> Integers:
        ids, count = self._scorer.catalogue.ids, spare(ranking.top)
        if self._screen and len(ids) > _SCREENED_FACTOR * count:
            scores = self._screen.scores(necessity, tastes.vector_of(ranking.customer))
            products = highest(scores, ranking, _SCREENED_FACTOR * count)
        else:
            products = np.flatnonzero(ranking.open_among(len(ids)))
        if len(products) <= count:
            return products
        estimates = self._estimator.satisfaction(necessity, tastes, ranking.customer, products)
        return highest_by_name(products, estimates, ids, count)
