"""Trains the successor of a model with choices, and compares the two by their lists."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import UTC, datetime

import numpy as np

from needrate.common.arrays import Floats
from needrate.models import Model
from needrate.tables.numbering import Ids

from .evaluation.exam import FEWEST_QUESTIONS, Exam, Marks, TimedLog
from .successor import STANDARD_ERRORS, Attempt, settings_of
from .training import train

_WINDOWS = 1 / 3, 1 / 9, 1 / 27
"""The latest shares of the rows that choices may be learned from, instead of from all."""
_SHORTEST_WINDOW = 1000
_MOST_OF_ONE = 200
_LEAST_GAIN = 0.05
_LEAST_UNSHOWN_GAIN = 0.25
"""More, since taking out the live version's best products favours any model that differs."""
_MOST_IN_COMMON = 0.9
"""A rollout could not tell lists apart that share more of their products."""
_SMALL_CATALOGUE = 30
"""A list holds much of it, so lists can differ only in their order."""


@dataclass(frozen=True)
class _Lead:
    """Of one model's marks over another's."""

    ours: float
    theirs: float
    standard_errors: float

    @classmethod
    def of(cls, ours: Floats, theirs: Floats) -> "_Lead":
        ours, theirs = ours[~np.isnan(ours)], theirs[~np.isnan(theirs)]
        if len(ours) < FEWEST_QUESTIONS:
            return cls(0, 0, 0)
        error = float((ours - theirs).std(ddof=1)) / math.sqrt(len(ours))
        return cls(ours.mean(), theirs.mean(), (ours - theirs).mean() / max(error, 1e-9))

    def is_clear(self, least_gain: float) -> bool:
        return self.standard_errors > STANDARD_ERRORS and self.ours > (1 + least_gain) * self.theirs


def _leads(new: Marks, old: Marks) -> tuple[_Lead, _Lead]:
    return _Lead.of(new.overall, old.overall), _Lead.of(new.unshown, old.unshown)


def _in_common(new: Marks, old: Marks) -> float:
    pairs = zip(new.lists, old.lists, strict=True)
    return float(np.mean([len({*a} & {*b}) / max(len(a), len(b), 1) for a, b in pairs]))


class ListRetrainer:
    def __init__(self, live: Model, log: TimedLog, say: Callable[[str], None]) -> None:
        self._live, self._log, self._say = live, log, say
        self._settings = settings_of(live).model_copy(update={"time": log.time_column})
        self._family = live.family

    def attempt(self, exam: Exam, candidate: Model | None = None) -> Attempt:
        """The `candidate` of a rollout keeps its place while it leads, or unless it is beaten."""
        old = exam.marks(self._live, self._family)
        rivals = [old, *([exam.marks(candidate, self._family)] if candidate else ())]
        if self._beats(rivals[-1], old):
            return Attempt(self._live, False, "The candidate still leads on the latest choices")
        end = int(self._log.times.searchsorted(exam.begins))
        since, new = self._best_window(exam, end)
        start = datetime.fromtimestamp(since or 0, UTC)
        self._say(
            f"Recent rows alone do best, so choices are learned from those since {start:%F %T} UTC"
            if since
            else "Recent rows alone do no better, so choices are learned from all rows"
        )
        overall, unshown = _leads(new, old)
        comparison = (
            f"On the latest choices of {len(exam.questions):,} customers its NDCG@10 is"
            f" {overall.ours:.3f}, and the live version's is {overall.theirs:.3f}."
        )
        if unshown.ours + unshown.theirs and any(question.shown for question in exam.questions):
            comparison += (
                f" Without what they were shown, it is {unshown.ours:.3f} against"
                f" {unshown.theirs:.3f}."
            )
        comparison += f" Their lists share {_in_common(new, old):.0%} of their products"
        if not all(self._beats(new, rival) for rival in rivals):
            return Attempt(self._live, False, comparison)
        return Attempt(self._trained(len(self._log.times), since), True, comparison)

    def _beats(self, new: Marks, old: Marks) -> bool:
        overall, unshown = _leads(new, old)
        differs = (
            _in_common(new, old) < _MOST_IN_COMMON or len(self._live.catalogue) < _SMALL_CATALOGUE
        )
        return differs and (overall.is_clear(_LEAST_GAIN) or unshown.is_clear(_LEAST_UNSHOWN_GAIN))

    def _best_window(self, exam: Exam, end: int) -> tuple[float | None, Marks]:
        """A shorter one must lead by a standard error. One far behind ends the search."""
        self._say(f"Training on {end:,} rows, to see whether only recent ones should count")
        since, best = None, exam.marks(self._trained(end, None), self._family)
        for start in self._window_starts(end):
            marks = exam.marks(self._trained(end, start), self._family)
            if (lead := sum(each.standard_errors for each in _leads(marks, best)) / 2) > 1:
                since, best = start, marks
            elif lead < -STANDARD_ERRORS:
                break
        return since, best

    def _window_starts(self, end: int) -> list[float]:
        """An id counts for few rows, or its flood would make all others' old."""
        owners = Ids.of(self._log.customers[:end]).rows + 1
        weights = np.where(owners, np.minimum(1, _MOST_OF_ONE / np.bincount(owners)[owners]), 1)
        later = weights[::-1].cumsum()
        sizes = [size for share in _WINDOWS if (size := share * later[-1]) >= _SHORTEST_WINDOW]
        starts = self._log.times[end - 1 - later.searchsorted(sizes)]
        return sorted(set(starts[np.isfinite(starts)].tolist()))

    def _trained(self, end: int, since: float | None) -> Model:
        tables = self._log.tables
        rows = replace(tables, ratings=tables.ratings.take(range(end)))
        return train(rows, self._settings, measure=False, since=since)
