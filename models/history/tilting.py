"""Moves probabilities so that their mean is a given one."""

import numpy as np

from needrate.common.arrays import Floats

_MOST_STEPS = 60
_LONGEST_STEP = 20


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
