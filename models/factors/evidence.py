"""Fuses reputation and taste with what the experts said."""

from dataclasses import dataclass

import numpy as np

from needrate.common.arrays import Floats, Integers
from needrate.models.experts.fusion import Personal, row_sums
from needrate.recommend.scores import CAUSES, EXPERTS, LIMIT, REPUTATION

from .parameters import Calibration, History
from .tastes import Tastes
from .vectors import ProductVectors, as_features

_MOST_STEPS = 60
_LONGEST_STEP = 20
_MARGIN = 0.1


@dataclass(frozen=True)
class Evidence:
    """What history says of some rows."""

    effects: Floats
    """Shape (rows, 3): of the reputation, the profile and the history, before the gain."""
    features: Floats
    uncertainty: Floats
    """From 0 to 1: their variance, as a share of a new customer's for a new product."""
    habits: Floats
    """Shape (rows, ratings)."""


class HistoryFusion:
    def __init__(self, history: History, base_rates: Floats, products: ProductVectors) -> None:
        self._history, self._products = history, products
        self.variances, self.calibration = np.array(history.customer_variances), history.calibration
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
        effects = [vectors[:, 0], dots(features, tastes.priors[customers])]
        effects.append(dots(features, tastes.shifts[customers]))
        prior = dots(features, features * self.variances)
        variances = prior.copy()
        has_history = tastes.histories.counts > 0
        if len(rows := np.flatnonzero(has_history[customers])):
            known, slots = features[rows], (np.cumsum(has_history) - 1)[customers[rows]]
            variances[rows] = dots(known, np.einsum("rij,rj->ri", tastes.covariances[slots], known))
        uncertainty = self.uncertainty(variances, prior, products)
        return Evidence(np.array(effects).T, features, uncertainty, tastes.habits[customers])

    def uncertainty(self, variances: Floats, prior: Floats, products: Integers) -> Floats:
        """From the variance of each row's taste, with its customer's history and without."""
        of_products = self._products.variances
        shares: Floats = (variances + of_products[products]) / (prior + of_products[-1])
        return np.minimum(shares, 1)

    def fuse(
        self,
        evidence: Evidence,
        probabilities: Floats,
        ignorance: Floats,
        calibration: Calibration | None = None,
    ) -> Personal:
        """`probabilities`, of shape (ratings, rows), and `ignorance` are the experts'."""
        calibration = calibration or self.calibration
        effects = np.empty((len(ignorance), len(CAUSES)))
        effects[:, EXPERTS] = row_sums(probabilities * self.values[:, None])
        effects[:, REPUTATION:LIMIT] = calibration.gain * evidence.effects
        total = row_sums(effects.T[:LIMIT])
        means = within_scale(total, *self.scale)
        effects[:, LIMIT] = means - total

        scores = self.reshaped(probabilities, evidence.uncertainty, evidence.habits, calibration)
        share = self._history.experts_share
        ignorance = share * ignorance + (1 - share) * evidence.uncertainty
        features = calibration.gain * evidence.features
        return Personal(tilted(scores, self.values, means), ignorance, effects, features)

    def reshaped(
        self, probabilities: Floats, uncertainty: Floats, habits: Floats, calibration: Calibration
    ) -> Floats:
        """Shape (ratings, rows): the scores that are then tilted."""
        sharpness = calibration.sharpness + calibration.sharpness_if_known * (1 - uncertainty)
        scores: Floats = np.log(probabilities + 1e-300) + calibration.habit_weight * habits.T
        scores -= sharpness * self._squares
        return scores


def within_scale(means: Floats, low: float, high: float, margins: tuple[float, float]) -> Floats:
    """Unchanged, but for a margin at each end in which they approach it and keep their order.

    >>> within_scale(np.array([3.0, 5.0, 9.0]), 1, 5, (0.4, 0.4)).round(3).tolist()
    [3.0, 4.853, 5.0]
    """
    below, above = margins
    under = np.minimum(means - low - below, 0) / below
    over = np.maximum(means - high + above, 0) / above
    bent: Floats = means.clip(low + below, high - above) + below * np.expm1(under)
    return bent - above * np.expm1(-over)


def tilted(scores: Floats, values: Floats, means: Floats, close_enough: float = 1e-6) -> Floats:
    """The softmax of scores + θ · values, with the θ that gives each row its mean.

    Of all probabilities with that mean, these are nearest to the scores' own. `scores` has the
    shape (ratings, rows). It is Newton's method on the mean's log-odds, kept within a bracket.
    """
    low, span = values.min(), np.ptp(values)
    steps = ((values - low) / span)[:, None]
    wanted = ((means - low) / span).clip(1e-7, 1 - 1e-7)
    goals = np.log(wanted / (1 - wanted))
    powers = (steps ** np.arange(3))[..., None]
    tilts = np.zeros(len(means))
    least, most = tilts - np.inf, tilts + np.inf
    for _ in range(_MOST_STEPS):
        odds = scores + steps * tilts
        odds = np.exp(odds - odds.max(axis=0))
        # Summed over an outer axis, so in one order however many rows there are.
        total, first, second = np.multiply(powers, odds[:, None], order="C").sum(axis=0)
        mean = np.minimum(np.maximum(first / total, 1e-12), 1 - 1e-12)
        # A row that has arrived stays, so that its answer does not depend on the others.
        going = np.abs(mean - wanted) > close_enough
        if not going.any():
            break
        rest, rises = 1 - mean, mean < wanted
        step = (goals - np.log(mean / rest)) * mean * rest
        step /= np.maximum(second / total - mean * mean, 1e-12)
        np.copyto(least, tilts, where=rises)
        np.copyto(most, tilts, where=~rises)
        tried = tilts + np.minimum(np.maximum(step, -_LONGEST_STEP), _LONGEST_STEP)
        np.copyto(tried, (least + most) / 2, where=(tried <= least) | (tried >= most))
        np.copyto(tilts, tried, where=going)
    probabilities: Floats = odds / total
    return probabilities


def dots(first: Floats, second: Floats) -> Floats:
    products: Floats = np.einsum("ri,ri->r", first, second)
    return products
