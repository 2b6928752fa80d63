"""Chooses how to shortlist a catalogue, by what kind of model it is."""

from collections.abc import Sequence

import numpy as np

from needrate.models.attributes import Floats, Integers
from needrate.models.document import Document
from needrate.models.fusion_fitted import MultipliedEvidence
from needrate.models.history.tastes import Tastes
from needrate.models.scorer import Scorer

from .estimates import Estimator
from .shortlists import Ranking, exact_scores, highest, spare

_PRODUCT_SECONDS = 1.5e-8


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
        return [
            highest(
                exact_scores(self._satisfaction(levels[one.customer]), self._name_ranks),
                one,
                one.top,
            )
            for one in rankings
        ]

    def _satisfaction(self, levels: Integers) -> Floats:
        scorer, catalogue, groups = self._scorer, self._scorer.catalogue, self._scorer.groups
        if not isinstance(scorer.fusion, MultipliedEvidence):  # Each product has its own experts.
            repeated = np.broadcast_to(levels, (len(catalogue), len(levels)))
            chunks = [
                one.probabilities for one in scorer.chunks(repeated, np.arange(len(catalogue)))
            ]
            return scorer.decider.satisfaction(np.concatenate(chunks))
        repeated = np.broadcast_to(levels, (len(groups.examples), len(levels)))
        by_group = scorer.by_experts(repeated, groups.examples)
        if scorer.featurizer.rows(repeated[:1], groups.examples[:1]).blank[0]:
            own = catalogue.base_rates[:-1], catalogue.attribute_shares[:-1]
            return scorer.decider.satisfaction(
                scorer.fusion.for_strangers(by_group[groups.of_product], *own)
            )
        return scorer.decider.satisfaction(by_group)[groups.of_product]


class EstimatingRanker:
    """For a model with history. Its shortlists have products to spare."""

    def __init__(self, document: Document, scorer: Scorer) -> None:
        assert isinstance(scorer.fusion, MultipliedEvidence) and scorer.history
        parts = scorer.featurizer, scorer.fusion, scorer.groups
        self._estimator = Estimator(
            document, *parts, scorer.history.products, scorer.history.expected
        )
        self._scorer = scorer

    def seconds(self, top: int) -> float:
        return spare(top) * self._scorer.row_seconds + _PRODUCT_SECONDS * len(
            self._scorer.catalogue
        )

    def shortlists(
        self, levels: Integers, tastes: Tastes | None, rankings: Sequence[Ranking]
    ) -> list[Integers]:
        assert tastes
        customers = [one.customer for one in rankings]
        vectors = tastes.priors[customers] + tastes.shifts[customers]
        weights = self._estimator.weights(levels[customers], vectors)
        return [
            highest(self._estimator.scores(*own), one, spare(one.top))
            for one, *own in zip(rankings, *weights, strict=True)
        ]
