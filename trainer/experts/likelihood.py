"""Step 3 of the `fitted` method: fit weights, by Newton's method on a penalised likelihood."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.linalg import solve_triangular
from scipy.optimize import nnls

from needrate.common.arrays import Flags, FlagTable, Floats, Integers, SingleTable
from needrate.common.kernels import routine
from needrate.models.experts.fusion import evidence
from needrate.trainer.evaluation.outcomes import LEAST_PROBABILITY

from .derivatives import Directions, gradient_of, hessian_of, scores_of
from .learned import Learned, LearnedExpert
from .memberships import Chances, Memberships

PRIOR_ROWS = 4
"""Beliefs are smoothed by adding this many imaginary rows, rated as the base rates are."""

_CATCH_ALL_PENALTY = 0.05
_MOST_STEPS = 15
_SMALL_GAIN = 0.02
_MOST_CATCH_ALL_DROP = 30
_LOWEST_SCORE = -25
"""Smaller probabilities would change nothing, and their denormal products are slow."""


@routine
def l2_penalty(squares: Any, l2: float) -> Any:
    """A weight's L2 coefficient, larger for stronger evidence. `squares` is its term's sum."""
    return l2 * np.sqrt(squares) + 1e-6


def terms_of(experts: Sequence[LearnedExpert], base_rates: Floats) -> Floats:
    """Shape (experts, ratings)."""
    beliefs = np.array([expert.beliefs for expert in experts]).reshape(-1, len(base_rates))
    return evidence(beliefs, base_rates)


@dataclass(frozen=True)
class Design:
    """The design matrix of some rows. The catch-all comes first, with a feature for each rating."""

    features: Chances
    """An expert's feature is the probability that it is necessary."""
    terms: Floats
    """Shape (features, ratings)."""
    log_base_rates: Floats
    ratings: Integers

    @classmethod
    def of(
        cls,
        experts: Sequence[LearnedExpert],
        rows: Memberships,
        base_rates: Floats,
        displaces: FlagTable | None = None,
    ) -> Self:
        """By default, each expert `displaces` all that it implies."""
        count, preconditions = len(base_rates), [expert.precondition for expert in experts]
        displaces = rows.implications(preconditions) if displaces is None else displaces
        padded = np.zeros((count + len(experts),) * 2, bool)
        padded[count:, count:] = displaces
        features = rows.necessary([*[()] * count, *preconditions], padded)
        terms = np.vstack([np.eye(count), terms_of(experts, base_rates)])
        return cls(features, terms, np.log(base_rates), rows.examples.ratings)

    @cached_property
    def directions(self) -> Directions:
        each = np.arange(len(self.terms))
        return Directions.of(each, each, each, self.terms)

    @cached_property
    def given(self) -> Integers:
        """Where each row's rating is in a flattened table of shape (ratings, rows)."""
        return self.ratings * len(self.ratings) + np.arange(len(self.ratings))

    def penalties(self, l2: float) -> Floats:
        penalties: Floats = l2_penalty((self.terms**2).sum(axis=1), l2)
        penalties[: len(self.log_base_rates)] = _CATCH_ALL_PENALTY
        return penalties


class Point:
    """The likelihood of a design's rows at some weights, without any penalty."""

    def __init__(self, design: Design, weights: Floats) -> None:
        self.design, self.weights = design, weights
        scores = scores_of(design.features, design.directions, weights)
        scores += design.log_base_rates[:, None].astype(np.float32)
        scores -= scores.max(axis=0)
        of_given = scores.take(design.given)
        odds = np.exp(np.maximum(scores, _LOWEST_SCORE, out=scores), out=scores)
        totals = odds.sum(axis=0)
        self.probabilities: SingleTable = np.divide(odds, totals, out=odds)
        self._losses = np.log(totals) - of_given
        self.loss = float(self._losses.sum(dtype=np.float64))

    def capped_loss(self) -> float:
        """As evaluation counts it, so that one surprise does not decide."""
        return float(np.minimum(self._losses, -np.log(LEAST_PROBABILITY)).sum(dtype=np.float64))

    @cached_property
    def residuals(self) -> SingleTable:
        residuals = -self.probabilities
        residuals.ravel()[self.design.given] += 1
        return residuals

    @cached_property
    def gradient(self) -> Floats:
        return gradient_of(self.design.features, self.design.directions, self.residuals)


@dataclass(frozen=True)
class Fit:
    """Experts whose weights are the best for some rows, under an L2 penalty of strength `l2`."""

    learned: Learned
    l2: float
    point: Point
    hessian: Floats
    """Near that point."""

    @classmethod
    def of(cls, learned: Learned, rows: Memberships, l2: float) -> Self:
        """An expert of weight 0 would still displace others, so drop it and fit again."""
        count, base_rates = rows.examples.rating_count, rows.examples.base_rates()
        logs, hessian = np.log(base_rates), None
        while True:
            offsets = (learned.catch_all or logs) - logs
            start = np.array([*offsets, *(expert.weight for expert in learned.experts)])
            design = Design.of(learned.experts, rows, base_rates)
            point, hessian = _best(Point(design, start), l2, hessian)
            is_kept = (point.weights > 1e-6) | (np.arange(len(start)) < count)
            weighed = zip(learned.experts, point.weights[count:].tolist(), strict=True)
            experts = [
                replace(expert, weight=weight) for expert, weight in weighed if weight > 1e-6
            ]
            learned = Learned(experts, tuple((point.weights[:count] + logs).tolist()))
            if is_kept.all():
                return cls(learned, l2, point, hessian)
            hessian = hessian[np.ix_(is_kept, is_kept)]

    def weights_under(self, l2: float) -> Floats:
        return (self.point if l2 == self.l2 else _best(self.point, l2, self.hessian)[0]).weights


def regularised(hessian: Floats, penalties: Floats) -> Floats:
    """Adds the L2 penalty's Hessian, and a jitter that outweighs single-precision rounding."""
    return hessian + np.diag(penalties + 1e-5 * hessian.diagonal())


def _best(point: Point, l2: float, hessian: Floats | None) -> tuple[Point, Floats]:
    """And the last Hessian that was used. No expert's weight goes below zero."""
    design = point.design
    penalties = design.penalties(l2)
    bounded = np.arange(len(penalties)) >= len(design.log_base_rates)

    def cost(point: Point) -> float:
        return point.loss + float(penalties @ point.weights**2 / 2)

    is_stale = False
    for _ in range(_MOST_STEPS):
        if hessian is None or is_stale:
            hessian = hessian_of(design.features, design.directions, point.probabilities)
        gradient = point.gradient - penalties * point.weights
        curvature = regularised(hessian, penalties)
        step = _bounded_step(curvature, gradient, point.weights, bounded)
        expected_gain = float(gradient @ step - step @ curvature @ step / 2)
        if expected_gain < _SMALL_GAIN:
            break
        trials = (Point(design, point.weights + step / 2**halvings) for halvings in range(12))
        if not (better := next((trial for trial in trials if cost(trial) < cost(point)), None)):
            break
        # The Hessian is the costly part, so it is kept for as long as it predicts well.
        is_stale = abs((cost(point) - cost(better)) / expected_gain - 1) > 0.25
        point = better
    assert hessian is not None
    return point, hessian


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
