"""How well a model predicts rated rows."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from needrate.models import Model
from needrate.models.attributes import Flags, Floats, Integers
from needrate.models.document import Quality

LEAST_PROBABILITY = 1e-6


@dataclass(frozen=True)
class Outcomes:
    """What a model said of each row, beside the rating that was given."""

    model: Model
    ratings: Integers
    probabilities: Floats
    abstains: Flags
    recommends: Flags

    @classmethod
    def of(cls, model: Model, levels: Integers, ratings: Integers) -> Self:
        predictor = model.predictor
        chunks = [
            (fused.probabilities, fused.abstains, predictor.explainer.recommends(fused))
            for fused in predictor.fuse(levels)
        ]
        return cls(model, ratings, *map(np.concatenate, zip(*chunks, strict=True)))

    def quality(self) -> Quality:
        """An abstention is judged by its probabilities, like any other row."""
        scale = self.model.document.ratings
        base_rates = np.broadcast_to(scale.base_rates, self.probabilities.shape)
        given = np.eye(len(scale.labels))[self.ratings]
        rightly = scale.satisfying()[self.ratings[self.recommends]]
        return Quality(
            rows=len(self.ratings),
            accuracy=round(accuracy(self.probabilities, self.ratings), 4),
            log_loss=round(log_loss(self.probabilities, self.ratings), 4),
            brier=_mean(((self.probabilities - given) ** 2).sum(axis=1)),
            base_accuracy=round(accuracy(base_rates, self.ratings), 4),
            base_log_loss=round(log_loss(base_rates, self.ratings), 4),
            abstained=_mean(self.abstains),
            recommended=_mean(self.recommends) if scale.satisfied else None,
            rightly_recommended=_mean(rightly) if len(rightly) else None,
        )


def accuracy(probabilities: Floats, ratings: Integers) -> float:
    return float((probabilities.argmax(axis=1) == ratings).mean())


def log_loss(probabilities: Floats, ratings: Integers) -> float:
    of_given = probabilities[np.arange(len(ratings)), ratings]
    return float(-np.log(np.maximum(of_given, LEAST_PROBABILITY)).mean())


def _mean(values: Floats | Flags) -> float:
    return round(float(values.mean()), 4)
