"""Moves probabilities so that their mean is a given one."""

import numpy as np

from needrate.models.attributes import Floats
from needrate.models.fusion import row_sums, softmax

_MOST_STEPS = 60
_CLOSE_ENOUGH = 1e-6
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


def tilted(scores: Floats, values: Floats, means: Floats) -> Floats:
    """The softmax of scores + θ · values, with the θ that gives each row its mean.

    Of all probabilities with that mean, these are nearest to the scores' own. `scores` has the
    shape (ratings, rows). It is Newton's method on the mean's log-odds, kept within a bracket.
    """
    low, span = values.min(), np.ptp(values)
    steps = ((values - low) / span)[:, None]
    wanted = ((means - low) / span).clip(1e-7, 1 - 1e-7)
    goals = np.log(wanted / (1 - wanted))
    probabilities = np.empty_like(scores)
    rows, tilts = np.arange(len(means)), np.zeros(len(means))
    least, most = np.full(len(means), -np.inf), np.full(len(means), np.inf)
    for _ in range(_MOST_STEPS):
        probabilities[:, rows] = own = softmax(scores + steps * tilts)
        weighted = own * steps
        mean = row_sums(weighted).clip(1e-12, 1 - 1e-12)
        # A row that has arrived stops, so that its answer does not depend on the others.
        going = np.abs(mean - wanted) > _CLOSE_ENOUGH
        if not going.any():
            break
        gap = goals - np.log(mean / (1 - mean))
        slope = np.maximum(row_sums(weighted * steps) - mean**2, 1e-12) / (mean * (1 - mean))
        least, most = np.where(gap > 0, tilts, least), np.where(gap > 0, most, tilts)
        tilts = tilts + (gap / slope).clip(-_LONGEST_STEP, _LONGEST_STEP)
        tilts = np.where((least < tilts) & (tilts < most), tilts, (least + most) / 2)
        if not going.all():
            rows, tilts, least, most = rows[going], tilts[going], least[going], most[going]
            scores, wanted, goals = scores[:, going], wanted[going], goals[going]
    return probabilities
