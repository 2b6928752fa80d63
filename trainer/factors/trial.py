"""Adds factors to a model of experts, if ratings that were held back show that they help."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import islice

import numpy as np
from scipy.optimize import lsq_linear

from needrate.common.arrays import Floats, Integers
from needrate.common.lookup import UNKNOWN
from needrate.models.document import Document
from needrate.models.factors.parameters import Calibration, History
from needrate.models.features import Featurizer
from needrate.models.scorer import Scorer
from needrate.recommend.query import MAX_HISTORY
from needrate.trainer.dataset.examples import Examples
from needrate.trainer.evaluation.cases import histories_of

from .fitting import fit_factors
from .plan import Plan

Losses = Callable[[Calibration], Floats]
"""Gives the log-loss of each rating that was held back."""

_PARTS = 10
_ROWS_AT_ONCE = 200_000
_ENOUGH_HELD_BACK = 3000
_MOST_HELD_BACK = 10_000
_LEAST_GAIN = 0.002
_STANDARD_ERRORS = 1.5
_MOST_STEPS, _NUDGE, _SMALL_GAIN = 20, 1e-3, 1e-4
_BOUNDS = {
    "gain": (0, 1.5),
    "sharpness": (-0.5, 2),
    "sharpness_if_known": (-0.5, 2),
    "habit_weight": (0, 2),
}


def learn(
    document: Document, examples: Examples, plan: Plan, progress: Callable[[str], None]
) -> tuple[History | None, str]:
    """And what to tell the user. `document` has the experts."""
    progress("Learning reputations and tastes")
    trial = _Trial(document, examples, plan)
    if not trial.helps:
        return None, f"history is not used, since it does not clearly help: {trial.figures}"
    factors = trial.fit(trial.examples, trial.expected)
    return trial.calibrated(factors), f"history is used: {trial.figures}"


def draft(document: Document, examples: Examples, plan: Plan) -> History | None:
    """The trial's own factors, which lack up to a tenth of the ratings."""
    trial = _Trial(document, examples, plan)
    return trial.calibrated(trial.factors) if trial.helps else None


class _Trial:
    def __init__(self, document: Document, examples: Examples, plan: Plan) -> None:
        examples = replace(examples, levels=examples.levels_under(document.attributes))
        if (examples.products == UNKNOWN).any():
            examples = examples.take(np.flatnonzero(examples.products != UNKNOWN))
        experts = Scorer(document, Featurizer(document, document.catalogue()), ranks=False)
        parts = np.array_split(np.arange(len(examples)), 1 + len(examples) // _ROWS_AT_ONCE)
        expected = [_by_experts(experts, examples.take(part)) @ plan.values for part in parts]
        self.examples, self.expected = examples, np.concatenate(expected)
        self.fit = partial(fit_factors, document, experts, plan)

        trials, rows = [], []
        for rest, held_back in _folds(len(examples)):
            self.factors = self.fit(earlier := examples.take(rest), self.expected[rest])
            tried = document.model_copy(update={"history": self.factors})
            scorer = Scorer(tried, experts.featurizer, ranks=False)
            trials.append(_losses(scorer, earlier, examples.take(held_back)))
            rows.append(held_back)
        tested = examples.take(np.concatenate(rows))
        before = -np.log(_by_experts(experts, tested)[np.arange(len(tested)), tested.ratings])
        self._calibration, after = _calibrate(trials)
        self.figures = (
            f"held-back log-loss is {after.mean():.3f} with it, and {before.mean():.3f} without"
        )
        gains = before - after
        error = gains.std() / np.sqrt(len(gains))
        self.helps = gains.mean() >= max(_LEAST_GAIN, _STANDARD_ERRORS * error)

    def calibrated(self, factors: History) -> History:
        return factors.model_copy(update={"calibration": self._calibration})


def _by_experts(experts: Scorer, examples: Examples) -> Floats:
    return experts.by_experts(examples.levels, examples.products, are_current=True)


def _folds(count: int) -> Iterator[tuple[Integers, Integers]]:
    """The rows to learn from and to test on, until enough have been tested on."""
    order, size = np.random.default_rng(0).permutation(count), min(count // _PARTS, _MOST_HELD_BACK)
    order = order[: _ENOUGH_HELD_BACK + size].copy()
    for start in islice(range(0, _ENOUGH_HELD_BACK, size), _PARTS):
        held_back = order[start : start + size]
        yield np.delete(np.arange(count, dtype=np.int32), held_back), held_back


def _losses(trial: Scorer, earlier: Examples, tested: Examples) -> Losses:
    """Every fifth customer keeps only a few past ratings, or none, as many visitors will."""
    customers, firsts, slots = np.unique(tested.customers, return_index=True, return_inverse=True)
    histories = histories_of(customers, earlier.customers, earlier.products, earlier.ratings)
    turns = np.arange(len(customers))
    histories = histories.latest(np.where(turns % 5 == 0, turns % 4 * 3, MAX_HISTORY))
    levels, rows = np.ascontiguousarray(tested.levels, np.intp), np.arange(len(tested))
    tastes = trial.customers(levels[firsts], histories)._replace(levels=levels)
    asked = tastes, slots, tested.products.astype(np.intp), levels

    def losses(calibration: Calibration) -> Floats:
        scores = trial.calibrated(calibration).score(*asked, profiles=rows)
        return -np.log(scores.probabilities[rows, tested.ratings] + 1e-9)

    return losses


def _calibrate(trials: list[Losses]) -> tuple[Calibration, Floats]:
    """The best one, and each rating's log-loss with it."""

    def calibration_of(numbers: Floats) -> Calibration:
        return Calibration(**dict(zip(_BOUNDS, numbers.tolist(), strict=True)))

    def losses(numbers: Floats) -> Floats:
        return np.concatenate([trial(calibration_of(numbers)) for trial in trials])

    numbers, (least, most) = np.array([1, 0, 0, 0.3]), np.transpose(list(_BOUNDS.values()))
    present, each = losses(numbers), np.eye(len(numbers))
    for _ in range(_MOST_STEPS):
        # The products of the ratings' slopes stand in for the Hessian (Berndt and others, 1974).
        # The last rows hold still a number that changes nothing, as sharpness with two ratings.
        slopes = np.transpose([losses(numbers + _NUDGE * one) - present for one in each]) / _NUDGE
        targets = np.append(-np.ones(len(present)), np.zeros(len(each)))
        room = least - numbers, most - numbers
        step = lsq_linear(np.vstack([slopes, each]), targets, room, "bvls").x
        for length in 0.5 ** np.arange(4):
            found = losses(tried := (numbers + length * step).round(3) + 0.0)
            if (gain := present.mean() - found.mean()) > 0:
                numbers, present = tried, found
                break
        if gain < _SMALL_GAIN:
            break
    return calibration_of(numbers), present
