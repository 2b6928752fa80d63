"""Fuses reputation and taste with what the experts said."""

from dataclasses import dataclass

import numpy as np

from needrate.common.arrays import Floats, Integers
from needrate.models.fusion import Personal, row_sums

from .parameters import Calibration, History
from .tastes import Tastes
from .tilting import tilted, within_scale
from .vectors import ProductVectors, as_features

CAUSES = ("experts", "reputation", "profile", "history", "limit")
"""The effects that add up to an expected rating."""
EXPERTS, REPUTATION, PROFILE, HISTORY, LIMIT = range(len(CAUSES))

_MARGIN = 0.1


@dataclass(frozen=True)
class Evidence:
    """What history says of some rows."""

    effects: Floats
    """Shape (rows, 3): of the reputation, the profile and the history, before the gain."""
    features: Floats
    doubts: Floats
    """From 0 to 1: their variance, as a share of a new customer's for a new product."""
    habits: Floats
    """Shape (rows, ratings)."""


class HistoryFusion:
    def __init__(self, history: History, base_rates: Floats, products: ProductVectors) -> None:
        self._history, self._products = history, products
        self._variances = np.array(history.customer_variances)
        self.values = values = np.array(history.values)
        mean, low, high = base_rates @ values, values.min(), values.max()
        self._squares = ((values - mean) ** 2 / (base_rates @ (values - mean) ** 2))[:, None]
        # Where nearly everyone gives the top rating, a wide margin would bend most predictions.
        margins = (min(_MARGIN * (high - low), room / 2) for room in (mean - low, high - mean))
        self.scale = low, high, tuple(margins)

    def evidence(
        self, tastes: Tastes, customers: Integers, products: Integers, levels: Integers
    ) -> Evidence:
        """Each row has a position in `tastes`, a product, and the levels that experts match."""
        vectors = self._products.of(products, levels)
        features = as_features(vectors)
        effects = [vectors[:, 0], _dots(features, tastes.priors[customers])]
        effects.append(_dots(features, tastes.shifts[customers]))
        variances = _dots(features, features * self._variances)
        most = variances + self._products.variances[-1]
        has_history = tastes.histories.counts > 0
        if len(rows := np.flatnonzero(has_history[customers])):
            own, slots = features[rows], (np.cumsum(has_history) - 1)[customers[rows]]
            variances[rows] = _dots(own, np.einsum("rij,rj->ri", tastes.covariances[slots], own))
        doubts = np.minimum((variances + self._products.variances[products]) / most, 1)
        return Evidence(np.array(effects).T, features, doubts, tastes.habits[customers])

    def fuse(
        self,
        evidence: Evidence,
        probabilities: Floats,
        ignorance: Floats,
        calibration: Calibration | None = None,
    ) -> Personal:
        """`probabilities`, of shape (ratings, rows), and `ignorance` are the experts'."""
        calibration = calibration or self._history.calibration
        effects = np.empty((len(ignorance), len(CAUSES)))
        effects[:, EXPERTS] = row_sums(probabilities * self.values[:, None])
        effects[:, REPUTATION:LIMIT] = calibration.gain * evidence.effects
        total = row_sums(effects.T[:LIMIT])
        means = within_scale(total, *self.scale)
        effects[:, LIMIT] = means - total

        scores = self.reshaped(probabilities, evidence.doubts, evidence.habits, calibration)
        share = self._history.experts_share
        ignorance = share * ignorance + (1 - share) * evidence.doubts
        features = calibration.gain * evidence.features
        return Personal(tilted(scores, self.values, means), ignorance, effects, features)

    def reshaped(
        self, probabilities: Floats, doubts: Floats, habits: Floats, calibration: Calibration
    ) -> Floats:
        """Shape (ratings, rows): the scores that are then tilted."""
        sharpness = calibration.sharpness + calibration.sharpness_if_known * (1 - doubts)
        scores: Floats = np.log(probabilities + 1e-300) + calibration.habit_weight * habits.T
        scores -= sharpness * self._squares
        return scores


def _dots(first: Floats, second: Floats) -> Floats:
    dots: Floats = np.einsum("ri,ri->r", first, second)
    return dots
