"""The `Scorer` of a model that had no ratings and no returns to learn satisfaction from."""

from typing import Self

import numpy as np

from needrate.common.arrays import Floats, Integers
from needrate.recommend.objective import Objective
from needrate.recommend.query import Histories
from needrate.recommend.retrieval import ExactRetriever
from needrate.recommend.scores import NOTHING, Pairs, Scores

from .features import Featurizer


class UnratedScorer:
    strengths: Floats = np.zeros(0)
    row_seconds = 1e-6

    def updated(self, featurizer: Featurizer, changed: Integers) -> Self:
        return self

    def customers(self, levels: Integers, histories: Histories) -> Integers:
        return levels

    def retriever(self, objective: Objective) -> ExactRetriever:
        def equal_values(objective: Objective, levels: Integers) -> Floats:
            return np.zeros((len(levels), len(objective.ids)))

        return ExactRetriever(objective, equal_values, 0, self.row_seconds)

    def score(
        self, customers: Integers, owners: Integers, products: Integers, offered: Integers | None
    ) -> Scores:
        rows, nobody = len(owners), np.zeros(0, np.intp)
        return Scores(
            probabilities=np.zeros((rows, 0)),
            ignorance=np.ones(rows),
            abstains=np.zeros(rows, bool),
            ask_next=np.full(rows, NOTHING),
            necessary=Pairs(nobody, nobody, rows),
            effects=np.zeros((rows, 0)),
            features=np.zeros((rows, 0)),
        )

    def influences(self, customers: Integers, owners: Integers, scores: Scores) -> None:
        return None

    def neighbours(self, position: int, count: int) -> list[tuple[int, float]]:
        return []
