"""Fits the `fitted` method's weights: Newton's method on a penalised log-likelihood."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.linalg import solve_triangular
from scipy.optimize import nnls

from needrate.models.attributes import Flags, Floats, Integers
from needrate.models.fusion_fitted import evidence, softmax
from needrate.models.necessity import Matrix, Necessity
from needrate.trainer.dataset.examples import Examples
from needrate.trainer.drafts import Learned
from needrate.trainer.evaluation import LEAST_PROBABILITY

PRIOR_ROWS = 4
"""An evidence body starts from this many rows' worth of the base rates."""

ROWS_AT_ONCE = 2048

_CATCH_ALL_PENALTY = 0.05
_MOST_STEPS = 15
_SMALL_GAIN = 0.02
_FAR = 30


def penalties_of(terms: Floats, strength: float) -> Floats:
    """What half the square of a weight costs: more for stronger evidence. Ratings come last."""
    penalties: Floats = strength * np.sqrt((terms**2).sum(axis=-1)) + 1e-6
    return penalties


@dataclass(frozen=True)
class Design:
    """Experts as features of some rows. The catch-all comes first, as one feature a rating."""

    chances: Matrix
    """Shape (features, rows)."""
    terms: Floats
    """Shape (features, ratings)."""
    log_base_rates: Floats

    @classmethod
    def of(cls, learned: Learned, examples: Examples, base_rates: Floats) -> Self:
        count, experts = examples.rating_count, learned.experts
        chances = Necessity(
            examples.attributes, [e.precondition for e in experts], dtype=np.float32
        )
        matrix = np.ones((count + len(experts), len(examples)), np.float32)
        for start in range(0, len(examples), ROWS_AT_ONCE):
            rows = slice(start, start + ROWS_AT_ONCE)
            matrix[count:, rows] = chances.necessary(chances.matching(examples.levels[rows]))
        beliefs = np.array([expert.beliefs for expert in experts]).reshape(-1, count)
        return cls(
            matrix, np.vstack([np.eye(count), evidence(beliefs, base_rates)]), np.log(base_rates)
        )

    def probabilities(self, weights: Floats) -> Floats:
        """Shape (ratings, rows)."""
        weighted = (self.terms * weights[:, None]).T.astype(np.float32)
        return softmax(weighted @ self.chances + self.log_base_rates[:, None])

    def penalties(self, strength: float) -> Floats:
        penalties = penalties_of(self.terms, strength)
        penalties[: len(self.log_base_rates)] = _CATCH_ALL_PENALTY
        return penalties

    def hessian(self, probabilities: Floats) -> Floats:
        terms = self.terms.astype(np.float32)
        total = np.zeros((len(terms), len(terms)))
        for start in range(0, probabilities.shape[1], ROWS_AT_ONCE):
            rows = slice(start, start + ROWS_AT_ONCE)
            for root in hessian_roots(probabilities[:, rows]):
                along = terms @ root
                along *= self.chances[:, rows]
                total += along @ along.T
        return total


@dataclass(frozen=True)
class Fit:
    """Experts whose weights are the best for some rows, under a penalty of some strength."""

    learned: Learned
    strength: float
    design: Design
    weights: Floats
    probabilities: Floats

    @classmethod
    def of(cls, learned: Learned, examples: Examples, strength: float) -> Self:
        """An expert at zero would still displace others, so it goes and the rest refit."""
        count, base_rates = examples.rating_count, examples.base_rates()
        logs = np.log(base_rates)
        while True:
            design = Design.of(learned, examples, base_rates)
            offsets = (learned.catch_all or logs) - logs
            start = np.array([*offsets, *(expert.weight for expert in learned.experts)])
            weights = best_weights(design, examples.ratings, strength, start)
            weighed = zip(learned.experts, weights[count:].tolist(), strict=True)
            experts = [
                replace(expert, weight=weight) for expert, weight in weighed if weight > 1e-6
            ]
            learned = Learned(experts, tuple((weights[:count] + logs).tolist()))
            if count + len(experts) == len(weights):
                return cls(learned, strength, design, weights, design.probabilities(weights))


def total_loss(probabilities: Floats, ratings: Integers, least: float = LEAST_PROBABILITY) -> float:
    return float(-np.log(probabilities[ratings, np.arange(len(ratings))] + least).sum())


def errors_of(probabilities: Floats, ratings: Integers) -> Floats:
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


def steadied(hessian: Floats, penalties: Floats) -> Floats:
    """With the penalty's curvature, and enough more to outweigh single-precision rounding."""
    return hessian + np.diag(penalties + 1e-5 * hessian.diagonal())


def best_weights(design: Design, ratings: Integers, strength: float, start: Floats) -> Floats:
    """No expert's weight goes below zero."""
    penalties = design.penalties(strength)
    bounded = np.arange(len(start)) >= len(design.log_base_rates)

    def state(weights: Floats) -> tuple[float, Floats]:
        probabilities = design.probabilities(weights)
        penalty = float(penalties @ weights**2 / 2)
        return total_loss(probabilities, ratings, 1e-30) + penalty, probabilities

    weights, (loss, probabilities) = start, state(start)
    curvature = None
    for _ in range(_MOST_STEPS):
        errors = errors_of(probabilities, ratings).T.astype(np.float32)
        slope = ((design.chances @ errors) * design.terms).sum(axis=1) - penalties * weights
        if curvature is None:
            curvature = steadied(design.hessian(probabilities), penalties)
        step = _bounded_step(curvature, slope, weights, bounded)
        promised = slope @ step - step @ curvature @ step / 2
        if promised < _SMALL_GAIN:
            break
        for length in 0.5 ** np.arange(12):
            trial_loss, trial_probabilities = state(weights + length * step)
            if trial_loss < loss:
                break
        else:
            break
        # The Hessian is the costly part, so it is kept for as long as it predicts well.
        if abs((loss - trial_loss) / promised - 1) > 0.25:
            curvature = None
        weights, loss, probabilities = weights + length * step, trial_loss, trial_probabilities
    return weights


def _bounded_step(curvature: Floats, slope: Floats, weights: Floats, bounded: Flags) -> Floats:
    """The best step under the quadratic that takes no bounded weight below zero."""
    step = np.asarray(np.linalg.solve(curvature, slope), np.float64)
    if (weights + step)[bounded].min(initial=0) >= 0:
        return step
    floor = np.where(bounded, -weights, -_FAR)
    root = np.linalg.cholesky(curvature)
    target = solve_triangular(root, slope - curvature @ floor, lower=True)
    above_floor: Floats = nnls(root.T, target, maxiter=30 * len(step))[0]
    return above_floor + floor
