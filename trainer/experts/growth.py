"""Grows a set of experts a round at a time: search, select, and fit the weights again."""

from collections.abc import Sequence

from needrate.models.experts.matching import Precondition
from needrate.trainer.dataset.examples import Examples

from .learned import Learned, LearnedExpert
from .likelihood import PRIOR_ROWS, Fit
from .memberships import Memberships
from .pruning import without_duplicates
from .search import Search
from .selection import Selection

FIRST_L2 = 20.0


class Growth:
    def __init__(self, examples: Examples, most_experts: int, least_rows: int) -> None:
        self.rows = Memberships(examples)
        self.fit = Fit.of(Learned([]), self.rows, FIRST_L2)
        self._most_experts = most_experts
        self._least_rows = least_rows
        self._search = Search(self.rows, least_rows)
        # A removed expert may not return, or two could replace each other for ever.
        self._tried: set[Precondition] = set()

    def grow(self, l2: float) -> float:
        """Gives how far the mean log-loss fell."""
        present, loss = self.fit.learned.experts, self.fit.point.loss
        preconditions = [expert.precondition for expert in present]
        found = self._search.candidates(self.fit, preconditions, self._tried)
        found = without_duplicates(found, preconditions, self.rows)
        candidates = [c for c in count_evidence(found, self.rows) if c.rows >= self._least_rows]
        if candidates:
            selection = Selection(self.fit, candidates, self.rows)
            removed = selection.to_remove()
            present = [expert for at, expert in enumerate(present) if at not in removed]
            room = min(2 + len(present) // 3, self._most_experts - len(present))
            added = selection.to_add(room, removed)
            self._tried.update(expert.precondition for expert in added)
            present += added
        self.fit = Fit.of(Learned(present, self.fit.learned.catch_all), self.rows, l2)
        return (loss - self.fit.point.loss) / len(self.rows.examples)


def count_evidence(preconditions: Sequence[Precondition], rows: Memberships) -> list[LearnedExpert]:
    """Experts of weight 0, whose beliefs are the smoothed ratings of the rows that surely match."""
    counts = rows.rating_counts(rows.sure(preconditions))
    totals = counts.sum(axis=1)
    beliefs = (counts + PRIOR_ROWS * rows.examples.base_rates()) / (totals[:, None] + PRIOR_ROWS)
    return [
        LearnedExpert(precondition, tuple(shares), total, weight=0)
        for precondition, shares, total in zip(
            preconditions, beliefs.tolist(), totals.tolist(), strict=True
        )
    ]
