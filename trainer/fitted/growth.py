"""Grows a set of experts a round at a time: search, select, and fit the weights again."""

from collections.abc import Sequence

import numpy as np

from needrate.models.matching import Matcher, Precondition, packed
from needrate.trainer.dataset.examples import Examples
from needrate.trainer.learned import Learned, LearnedExpert

from .likelihood import PRIOR_ROWS, Fit
from .search import Search
from .selection import Selection


def count_evidence(
    preconditions: Sequence[Precondition], examples: Examples
) -> list[LearnedExpert]:
    """Experts of weight 0, whose beliefs are the smoothed ratings of the rows that surely match."""
    matches = Matcher(examples.attributes, preconditions).matching_bits(examples.levels)
    rated = packed(np.arange(examples.rating_count)[:, None] == examples.ratings)
    counts = np.array([np.bitwise_count(matches & rows).sum(axis=1) for rows in rated]).T
    totals = counts.sum(axis=1)
    beliefs = (counts + PRIOR_ROWS * examples.base_rates()) / (totals[:, None] + PRIOR_ROWS)
    return [
        LearnedExpert(precondition, tuple(shares), rows, weight=0)
        for precondition, shares, rows in zip(
            preconditions, beliefs.tolist(), totals.tolist(), strict=True
        )
    ]


def _not_inferior(
    candidates: list[Precondition], present: list[Precondition], examples: Examples
) -> list[Precondition]:
    """Of preconditions that the same rows meet, keep the present one, or else the shortest.

    A duplicate would look useful, because two half weights have a smaller L2 penalty than one.
    """
    ranked = [*present, *sorted(candidates, key=len)]
    matches = Matcher(examples.attributes, ranked).matching_bits(examples.levels)
    first: dict[bytes, Precondition] = {}
    for precondition, rows in zip(ranked, matches, strict=True):
        first.setdefault(rows.tobytes(), precondition)
    kept = set(first.values())
    return [candidate for candidate in candidates if candidate in kept]


class Growth:
    def __init__(self, examples: Examples, l2: float, most_experts: int, least_rows: int) -> None:
        self.examples = examples
        self.fit = Fit.of(Learned([]), examples, l2)
        self._most_experts = most_experts
        self._least_rows = least_rows
        self._search = Search(examples, least_rows)
        # A removed expert may not return, or two could replace each other for ever.
        self._tried: set[Precondition] = set()

    def grow(self, l2: float) -> None:
        present = self.fit.learned.experts
        found = self._search.candidates(
            self.fit.probabilities,
            self.fit.l2,
            [e.precondition for e in present],
            self._tried,
        )
        found = _not_inferior(found, [expert.precondition for expert in present], self.examples)
        candidates = [c for c in count_evidence(found, self.examples) if c.rows >= self._least_rows]
        if candidates:
            selection = Selection(self.fit, candidates, self.examples)
            removed = selection.to_remove()
            present = [expert for at, expert in enumerate(present) if at not in removed]
            room = min(2 + len(present) // 3, self._most_experts - len(present))
            added = selection.to_add(room, removed)
            self._tried.update(expert.precondition for expert in added)
            present += added
        self.fit = Fit.of(Learned(present, self.fit.learned.catch_all), self.examples, l2)
