"""Step 3 of the `fitted` method: fit weights, by Newton's method on a penalised likelihood."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.linalg import solve_triangular
from scipy.optimize import nnls

from needrate.common.arrays import Flags, Floats, Integers
from needrate.models.experts.fusion import evidence, softmax
from needrate.models.experts.necessity import Matrix, Necessity
from needrate.trainer.dataset.examples import Examples
from needrate.trainer.evaluation.outcomes import LEAST_PROBABILITY

from .learned import Learned

PRIOR_ROWS = 4
"""Beliefs are smoothed by adding this many imaginary rows, rated as the base rates are."""

ROWS_AT_ONCE = 2048

_CATCH_ALL_PENALTY = 0.05
_MOST_STEPS = 15
_SMALL_GAIN = 0.02
_MOST_CATCH_ALL_DROP = 30


def l2_penalties(terms: Floats, l2: float) -> Floats:
    """Each weight's L2 coefficient, larger for stronger evidence. `terms` is (..., ratings)."""
    penalties: Floats = l2 * np.sqrt((terms**2).sum(axis=-1)) + 1e-6
    return penalties


@dataclass(frozen=True)
class Design:
    """The design matrix of some rows. The catch-all comes first, with a feature for each rating."""

    features: Matrix
    """Shape (features, rows). An expert's feature is the probability that it is necessary."""
    terms: Floats
    """Shape (features, ratings)."""
    log_base_rates: Floats

    @classmethod
    def of(cls, learned: Learned, examples: Examples, base_rates: Floats) -> Self:
        count, experts = examples.rating_count, learned.experts
        necessity = Necessity(
            examples.attributes, [e.precondition for e in experts], dtype=np.float32
        )
        matrix = np.ones((count + len(experts), len(examples)), np.float32)
        for start in range(0, len(examples), ROWS_AT_ONCE):
            rows = slice(start, start + ROWS_AT_ONCE)
            matrix[count:, rows] = necessity.necessary(necessity.matching(examples.levels[rows]))
        beliefs = np.array([expert.beliefs for expert in experts]).reshape(-1, count)
        return cls(
            matrix, np.vstack([np.eye(count), evidence(beliefs, base_rates)]), np.log(base_rates)
        )

    def probabilities(self, weights: Floats) -> Floats:
        """Shape (ratings, rows)."""
        weighted = (self.terms * weights[:, None]).T.astype(np.float32)
        return softmax(weighted @ self.features + self.log_base_rates[:, None])

    def penalties(self, l2: float) -> Floats:
        penalties = l2_penalties(self.terms, l2)
        penalties[: len(self.log_base_rates)] = _CATCH_ALL_PENALTY
        return penalties

    def hessian(self, probabilities: Floats) -> Floats:
        terms = self.terms.astype(np.float32)
        total = np.zeros((len(terms), len(terms)))
        for start in range(0, probabilities.shape[1], ROWS_AT_ONCE):
            rows = slice(start, start + ROWS_AT_ONCE)
            for root in hessian_roots(probabilities[:, rows]):
                along = terms @ root
                along *= self.features[:, rows]
                total += along @ along.T
        return total


@dataclass(frozen=True)
class Fit:
    """Experts whose weights are the best for some rows, under an L2 penalty of strength `l2`."""

    learned: Learned
    l2: float
    design: Design
    weights: Floats
    probabilities: Floats

    @classmethod
    def of(cls, learned: Learned, examples: Examples, l2: float) -> Self:
        """An expert of weight 0 would still displace others, so drop it and fit again."""
        count, base_rates = examples.rating_count, examples.base_rates()
        logs = np.log(base_rates)
        while True:
            design = Design.of(learned, examples, base_rates)
            offsets = (learned.catch_all or logs) - logs
            start = np.array([*offsets, *(expert.weight for expert in learned.experts)])
            weights = best_weights(design, examples.ratings, l2, start)
            weighed = zip(learned.experts, weights[count:].tolist(), strict=True)
            experts = [
                replace(expert, weight=weight) for expert, weight in weighed if weight > 1e-6
            ]
            learned = Learned(experts, tuple((weights[:count] + logs).tolist()))
            if count + len(experts) == len(weights):
                return cls(learned, l2, design, weights, design.probabilities(weights))


def total_loss(probabilities: Floats, ratings: Integers, least: float = LEAST_PROBABILITY) -> float:
    return float(-np.log(probabilities[ratings, np.arange(len(ratings))] + least).sum())


def residuals_of(probabilities: Floats, ratings: Integers) -> Floats:
    return np.eye(len(probabilities))[:, ratings] - probabilities


def hessian_roots(probabilities: Floats) -> Iterator[Matrix]:
    """Matrices u of shape (ratings, rows), whose uuᵀ sum to each row's Hessian, diag(p) - ppᵀ.

    Each sets one rating against all later ones, so there is one fewer than there are ratings.
    """
    rest = np.cumsum(probabilities[::-1], axis=0)[::-1] + 1e-30
    for rating in range(len(probabilities) - 1):
        root = -probabilities / rest[rating + 1]
        root[:rating], root[rating] = 0, 1
        root *= np.sqrt(probabilities[rating] * rest[rating + 1] / rest[rating])
        # Denormal products would slow every later step, and change nothing.
        yield np.where(np.abs(root) < 1e-9, 0, root).astype(np.float32)


def regularised(hessian: Floats, penalties: Floats) -> Floats:
    """Adds the L2 penalty's Hessian, and a jitter that outweighs single-precision rounding."""
    return hessian + np.diag(penalties + 1e-5 * hessian.diagonal())


def best_weights(design: Design, ratings: Integers, l2: float, start: Floats) -> Floats:
    """No expert's weight goes below zero."""
    penalties = design.penalties(l2)
    bounded = np.arange(len(start)) >= len(design.log_base_rates)

    def state(weights: Floats) -> tuple[float, Floats]:
        probabilities = design.probabilities(weights)
        penalty = float(penalties @ weights**2 / 2)
        return total_loss(probabilities, ratings, 1e-30) + penalty, probabilities

    weights, (loss, probabilities) = start, state(start)
    hessian = None
    for _ in range(_MOST_STEPS):
        residuals = residuals_of(probabilities, ratings).T.astype(np.float32)
        gradient = ((design.features @ residuals) * design.terms).sum(axis=1) - penalties * weights
        if hessian is None:
            hessian = regularised(design.hessian(probabilities), penalties)
        step = _bounded_step(hessian, gradient, weights, bounded)
        expected_gain = gradient @ step - step @ hessian @ step / 2
        if expected_gain < _SMALL_GAIN:
            break
        for length in 0.5 ** np.arange(12):
            trial_loss, trial_probabilities = state(weights + length * step)
            if trial_loss < loss:
                break
        else:
            break
        # The Hessian is the costly part, so it is kept for as long as it predicts well.
        if abs((loss - trial_loss) / expected_gain - 1) > 0.25:
            hessian = None
        weights, loss, probabilities = weights + length * step, trial_loss, trial_probabilities
    return weights


def _bounded_step(hessian: Floats, gradient: Floats, weights: Floats, bounded: Flags) -> Floats:
    """The best step under the quadratic that takes no bounded weight below zero."""
    step = np.asarray(np.linalg.solve(hessian, gradient), np.float64)
    if (weights + step)[bounded].min(initial=0) >= 0:
        return step
    floor = np.where(bounded, -weights, -_MOST_CATCH_ALL_DROP)
    root = np.linalg.cholesky(hessian)
    target = solve_triangular(root, gradient - hessian @ floor, lower=True)
    above_floor: Floats = nnls(root.T, target, maxiter=30 * len(step))[0]
    return above_floor + floor
