"""Ranking by score: the chance of being chosen, times that of then satisfying."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple, Protocol

import numpy as np

from needrate.common.arrays import Floats, Integers
from needrate.common.lookup import UNKNOWN

from .actions import Actions
from .candidates import Candidates, Entries
from .catalogue import Catalogue
from .objective import STEPS, Objective, Scale
from .query import ListKind
from .retrieval import Ranking, highest, spare
from .why import Explainer, Logits, Standings, Why, with_rules

MOST_SCORED = 1000
"""Satisfaction is worked out for at most this many more products than a shortlist holds."""

Cells = Mapping[str, str]
"""What a query says of a product, by column."""


class Request(NamedTuple):
    """What a query asks, as far as that changes interest."""

    repeats: bool | None = None
    kind: ListKind = "for_you"
    anchors: Integers = np.zeros(0, np.intp)
    is_baseline: bool = False
    """Then nothing about the customer changes the order."""


class Interest(Protocol):
    """One customer's."""

    logs: Floats
    """By product, the logarithm of the probability that it is their next choice."""
    left_out: Integers
    """The products that they have or rejected, which a ranking of the catalogue must not hold."""

    def logits(self, products: Integers) -> Logits: ...
    def logs_of_unlisted(self, cells: Sequence[Cells]) -> Floats: ...
    def logits_of_unlisted(self, cells: Sequence[Cells]) -> Logits: ...


class Chooser(Protocol):
    satisfaction_power: float
    standings: Standings
    heads: Integers | None
    """If products have variants: by product, the first of its family."""

    def interests(
        self, levels: Integers, actions: Actions, nows: Floats, requests: Sequence[Request]
    ) -> Sequence[Interest]: ...

    def likeness(self, product: int, others: Integers) -> Floats: ...

    def seconds(self, actions: Integers) -> Floats:
        """Roughly how long it takes for customers with this many actions each."""


@dataclass(frozen=True)
class Chosen:
    """By row of some lists."""

    interests: Floats
    scores: Floats
    whys: list[list[Why]]


class Choosing:
    """For one batch of queries."""

    def __init__(
        self,
        chooser: Chooser,
        interests: Sequence[Interest],
        scale: Scale,
        catalogue: Catalogue,
        nows: Floats,
        by_sales_alone: bool = False,
    ) -> None:
        self._weighs_satisfaction = scale.satisfying.any() and not by_sales_alone
        self._chooser, self.interests, self._nows = chooser, interests, nows
        self._scale, self._catalogue = scale, catalogue
        self._unlisted: dict[tuple[int, str | None], tuple[Cells, float]] = {}
        """By query and id, its cells and the logarithm of its interest."""

    def shortlists(
        self,
        objective: Objective,
        rankings: Sequence[Ranking],
        probabilities: Callable[[Integers, Integers], Floats],
    ) -> list[Integers]:
        """No score is above its interest. So once some are scored, only the products whose
        interest reaches the last place's score can still enter the list.
        """

        def most_interesting(ranking: Ranking, count: int) -> Integers:
            return highest(objective, self._bounds(ranking).round(4), ranking, count)

        def scores(rankings: Sequence[Ranking], lists: Sequence[Integers]) -> list[Floats]:
            return self.scores_of(rankings, lists, probabilities)

        if not self._weighs_satisfaction:
            return [most_interesting(ranking, ranking.top) for ranking in rankings]
        lists = [most_interesting(ranking, spare(ranking.top)) for ranking in rankings]
        values, rivals = scores(rankings, lists), list[Integers]()
        for ranking, scored, found in zip(rankings, lists, values, strict=True):
            more = scored[:0]
            if len(scored) == spare(ranking.top):
                logs, least = self._bounds(ranking), np.sort(found)[-ranking.top]
                if logs[scored].min() + 1 / STEPS >= least:
                    more = most_interesting(ranking, MOST_SCORED + spare(ranking.top))
                    more = np.setdiff1d(more[logs[more] + 1 / STEPS >= least], scored)
            rivals.append(more)
        if any(map(len, rivals)):
            values = list(map(np.append, values, scores(rankings, rivals)))
            lists = list(map(np.append, lists, rivals))
        tops = (ranking.top for ranking in rankings)
        return list(map(objective.best, values, lists, tops))

    def scores_of(
        self,
        rankings: Sequence[Ranking],
        lists: Sequence[Integers],
        probabilities: Callable[[Integers, Integers], Floats],
    ) -> list[Floats]:
        """Of some products of the catalogue, for each ranking."""
        counts, logs = list(map(len, lists)), []
        for ranking, products in zip(rankings, lists, strict=True):
            shifts = 0 if ranking.shifts is None else ranking.shifts[products]
            logs.append(self.interests[ranking.customer].logs[products] + shifts)
        queries = np.repeat([ranking.customer for ranking in rankings], counts)
        every = self._scores(np.concatenate(logs), probabilities(queries, np.concatenate(lists)))
        return np.split(every, np.cumsum(counts)[:-1])

    def _bounds(self, ranking: Ranking) -> Floats:
        logs = self.interests[ranking.customer].logs
        return logs if ranking.shifts is None else logs + ranking.shifts

    def describe(self, found: Mapping[int, Candidates]) -> None:
        """Works out the interest in the products that the catalogue lacks."""
        for query, candidates in found.items():
            if unlisted := [other for other in candidates.others if other[0] == UNKNOWN]:
                cells = [self._catalogue.reader.cells(offer) for _, _, offer in unlisted]
                logs = self.interests[query].logs_of_unlisted(cells).tolist()
                for (_, name, _), row, log in zip(unlisted, cells, logs, strict=True):
                    self._unlisted[query, name] = row, log

    def scores(self, entries: Entries, probabilities: Floats) -> Floats:
        return self._scores(
            self._logs_of(entries) + (entries.boosts + entries.sinkings), probabilities
        )

    def chosen(self, entries: Entries, probabilities: Floats, reasons: int | None) -> Chosen:
        logs = self._logs_of(entries)
        whys: list[list[Why]] = [[] for _ in logs]
        if reasons != 0:
            standings = self._chooser.standings
            explainer = Explainer(self._catalogue, self._scale.labels, standings, reasons)
            satisfactions = self._satisfactions(probabilities)
            for rows, logits in self._logits(entries):
                products, now = entries.products[rows], float(self._nows[entries.queries[rows[0]]])
                explained = explainer.whys(logits, products, now, [satisfactions[r] for r in rows])
                for row, why in zip(rows, explained, strict=True):
                    whys[row] = with_rules(
                        why, entries.pinned[row], entries.boosts[row], entries.sinkings[row]
                    )
        return Chosen(np.exp(logs), self.scores(entries, probabilities), whys)

    def _logits(self, entries: Entries) -> Iterator[tuple[list[int], Logits]]:
        """Each list's rows of listed products with their logits, and then its other rows."""
        is_unlisted = (entries.products == UNKNOWN).tolist()
        for query, start, end in _runs(entries.queries):
            interest = self.interests[query]
            if rows := [row for row in range(start, end) if not is_unlisted[row]]:
                yield rows, interest.logits(entries.products[rows])
            if rows := [row for row in range(start, end) if is_unlisted[row]]:
                cells = [self._unlisted[query, name][0] for name in entries.names[rows]]
                yield rows, interest.logits_of_unlisted(cells)

    def _logs(self, queries: Integers, products: Integers) -> Floats:
        logs = np.empty(len(queries))
        for query, start, end in _runs(queries):
            logs[start:end] = self.interests[query].logs[products[start:end]]
        return logs

    def _logs_of(self, entries: Entries) -> Floats:
        logs = self._logs(entries.queries, entries.products)
        for row in np.flatnonzero(entries.products == UNKNOWN).tolist():
            _, logs[row] = self._unlisted[int(entries.queries[row]), entries.names[row]]
        return logs

    def _effects_of_satisfaction(self, probabilities: Floats) -> Floats:
        if not self._weighs_satisfaction:
            return np.zeros(len(probabilities))
        satisfaction = np.maximum(self._scale.satisfaction(probabilities), 1 / STEPS)
        effects: Floats = self._chooser.satisfaction_power * np.log(satisfaction)
        return effects

    def _scores(self, logs: Floats, probabilities: Floats) -> Floats:
        """Rounded as they are shown, so that the order agrees with the printed figures."""
        return (logs + self._effects_of_satisfaction(probabilities)).round(4)

    def _satisfactions(self, probabilities: Floats) -> Sequence[Why | None]:
        if not self._weighs_satisfaction:
            return [None] * len(probabilities)
        outcome = "keep it" if self._scale.of_returns else "be satisfied"
        # Nothing is certain, so the words never round to 0% or 100%.
        shares = self._scale.satisfaction(probabilities).clip(0.01, 0.99).tolist()
        effects = self._effects_of_satisfaction(probabilities).tolist()
        return [
            Why("satisfaction", f"You are {share:.0%} likely to {outcome}", effect)
            for share, effect in zip(shares, effects, strict=True)
        ]


def _runs(queries: Integers) -> list[tuple[int, int, int]]:
    """Each query that has rows, with its first and the one after its last."""
    edges = np.flatnonzero(np.diff(queries, prepend=-1, append=-1)).tolist()
    return [(int(queries[start]), start, end) for start, end in pairwise(edges)]
