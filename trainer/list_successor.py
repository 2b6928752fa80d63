"""Trains the successor of a model with choices, and compares the two by their lists."""

import math
import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from needrate.common.arrays import Floats
from needrate.models import Model
from needrate.models.choices.variants import families
from needrate.tables.numbering import Ids

from .dataset.log_builder import mixed
from .evaluation.exam import FEWEST_QUESTIONS, Exam, Marks, TimedLog
from .successor import HALF_LIVES, STANDARD_ERRORS, Attempt, latest_of_each, settings_of
from .training import train

_SHORTEST_HALF_LIFE = 1000
_ALWAYS_KEPT = 3
_RATINGS_KEPT = 20
"""The latest rows and ratings of each product, so that none is forgotten altogether."""
_LEAST_GAIN = 0.05
_MOST_IN_COMMON = 0.9
"""A rollout could prove no less a gain, nor tell lists apart that share more of their products."""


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

    @property
    def is_clear(self) -> bool:
        return (
            self.standard_errors > STANDARD_ERRORS and self.ours > (1 + _LEAST_GAIN) * self.theirs
        )


class ListRetrainer:
    def __init__(self, live: Model, log: TimedLog, say: Callable[[str], None]) -> None:
        self._live, self._log, self._say = live, log, say
        self._settings, self._family = settings_of(live), families(live.document)
        owners = Ids.of(
            [name or str(row) for row, name in enumerate(log.customers)], keep_nulls=True
        )
        codes = np.array([zlib.crc32(name.encode(errors="replace")) for name in owners.ids])
        self._draws = mixed(codes)[owners.rows] / 2**32

    def attempt(self, exam: Exam) -> Attempt:
        end = int(self._log.times.searchsorted(exam.begins))
        half_life, new = self._best_half_life(exam, end)
        self._say(
            f"Tastes have moved, so a row's weight halves with every {half_life:,} later ones"
            if half_life
            else "Tastes have not clearly moved, so all rows count alike"
        )
        old = exam.marks(self._live, self._family)
        overall, unshown = _Lead.of(new.overall, old.overall), _Lead.of(new.unshown, old.unshown)
        pairs = zip(new.lists, old.lists, strict=True)
        common = np.mean([len({*a} & {*b}) / max(len(a), len(b), 1) for a, b in pairs])
        comparison = (
            f"On the latest choices of {len(exam.questions):,} customers its NDCG@10 is"
            f" {overall.ours:.3f}, and the live version's is {overall.theirs:.3f}."
        )
        if unshown.ours + unshown.theirs and any(question.shown for question in exam.questions):
            comparison += (
                f" Without what they were shown, it is {unshown.ours:.3f} against"
                f" {unshown.theirs:.3f}."
            )
        comparison += f" Their lists share {common:.0%} of their products"
        # Where a list can hold most of a small catalogue, only its order differs.
        differs = common < _MOST_IN_COMMON or len(self._live.catalogue) < 30
        if not (differs and (overall.is_clear or unshown.is_clear)):
            return Attempt(self._live, False, comparison)
        return Attempt(self._trained(len(self._log.times), half_life), True, comparison)

    def _best_half_life(self, exam: Exam, end: int) -> tuple[int | None, Marks]:
        self._say(f"Training on {end:,} rows, to see whether recent ones should count for more")
        even = exam.marks(self._trained(end, None), self._family)
        half_lives = {max(int(end * share), _SHORTEST_HALF_LIFE) for share in HALF_LIVES}
        best: tuple[int | None, Marks] = None, even
        most = 1.0
        for half_life in sorted(each for each in half_lives if 2 * each < end):
            marks = exam.marks(self._trained(end, half_life), self._family)
            leads = _Lead.of(marks.overall, even.overall), _Lead.of(marks.unshown, even.unshown)
            if (lead := sum(each.standard_errors for each in leads) / 2) > most:
                best, most = (half_life, marks), lead
        return best

    def _trained(self, end: int, half_life: int | None) -> Model:
        """Older rows are thinned out by customer, so what stays of a past has no holes."""
        log, kept = self._log, np.ones(end, bool)
        if half_life:
            kept = self._draws[:end] < 0.5 ** (np.arange(end)[::-1] / half_life)
            products = Ids.of(log.products[:end]).rows
            rated = np.flatnonzero([bool(rating) for rating in log.ratings[:end]])
            labels = Ids.of([log.ratings[row] for row in rated]).rows
            kept |= latest_of_each(products, _ALWAYS_KEPT)
            kept[rated] |= latest_of_each(products[rated], _RATINGS_KEPT) | latest_of_each(
                labels, 1
            )
        rows = log.tables.ratings.take(np.flatnonzero(kept).tolist())
        tables = replace(log.tables, ratings=rows, is_excerpt=bool(half_life))
        return train(tables, self._settings, measure=False)
