"""Grows experts on cross-validation folds, to learn for how long and under which L2 penalties."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import islice, starmap
from statistics import fmean
from typing import Self

import numpy as np

from needrate.common.arrays import Floats
from needrate.trainer.dataset.examples import Examples

from .growth import FIRST_L2, Growth
from .learned import Learned
from .likelihood import Design, Point
from .memberships import Memberships

_FOLDS = 5
_ENOUGH_HELD_BACK = 4000
_MOST_ROUNDS = 60
_PATIENCE = 6
_COST_PER_EXPERT = 3e-5
"""By how much each expert must lower the mean log-loss."""
_LEAST_GAIN = 1e-3

_L2_RANGE = (0.02, 500.0)
_L2_FACTORS = np.array([1 / 3, 1, 2])
# A strong penalty pays off only rounds later, so a weaker one must be clearly better now.
_LOSS_MARGINS = np.array([1.01, 1, 1])


@dataclass(frozen=True)
class Rehearsal:
    l2s: Sequence[float]
    """The penalty for each round that helped, and last, that for the final weights."""
    learned: Learned
    """What the first fold had by then."""
    idle_gain: float
    """The most by which a later round lowered the folds' mean training loss, to no avail."""

    @classmethod
    def of(
        cls,
        examples: Examples,
        by_product: bool,
        grower: Callable[[Examples], Growth],
        progress: Callable[[str], None],
    ) -> Self:
        splits = _folds(examples, by_product)
        folds = {grower(rest): Memberships(held_back) for rest, held_back in splits}
        rows = sum(len(held_back) for _, held_back in splits)
        l2, l2s, learned, costs, gains = FIRST_L2, [], [], [], []
        for number in range(_MOST_ROUNDS):
            gains.append(fmean(growth.grow(l2) for growth in folds) if number else 0)
            losses = np.sum(list(starmap(_losses, folds.items())), axis=0) / rows
            step = int((losses * _LOSS_MARGINS).argmin()) if number else 1
            l2s.append(l2 := float(np.clip(l2 * _L2_FACTORS[step], *_L2_RANGE)))
            learned.append(next(iter(folds)).fit.learned)
            size = fmean(len(growth.fit.learned.experts) for growth in folds)
            costs.append(losses[step] + _COST_PER_EXPERT * size)
            if number and number % 5 == 0:
                progress(f"  round {number}: {size:.0f} experts, log-loss {losses[step]:.3f}")
            if number - np.argmin(costs) >= _PATIENCE:
                break
        best = int(np.argmin(costs))
        return cls(l2s[: best + 1], learned[best], max(_LEAST_GAIN, *gains[best + 1 :], gains[-1]))


def _folds(examples: Examples, by_product: bool) -> list[tuple[Examples, Examples]]:
    """All folds of a small table, and of a large one as many as hold back enough rows."""
    if examples.repeats_recur or len(np.unique(examples.customers)) < _FOLDS:
        examples = replace(examples, customers=np.arange(len(examples)))
    if by_product:
        wanted = -(-_ENOUGH_HELD_BACK * _FOLDS**2 // (2 * len(examples)))
        if splits := list(islice(examples.splits(_FOLDS, by_product), wanted)):
            return splits
    wanted = -(-_ENOUGH_HELD_BACK * _FOLDS // len(examples))
    return list(islice(examples.splits(_FOLDS), wanted))


def _losses(growth: Growth, held_back: Memberships) -> Floats:
    """The validation loss with a weaker L2 penalty, with the present one, and with a stronger."""
    fit = growth.fit
    design = Design.of(fit.learned.experts, held_back, growth.rows.examples.base_rates())
    weights = (fit.weights_under(fit.l2 * factor) for factor in _L2_FACTORS)
    return np.array([Point(design, each).capped_loss() for each in weights])
