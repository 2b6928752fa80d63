"""Ranking by score: the chance of being chosen, times that of then satisfying."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Protocol

import numpy as np

from needrate.common.arrays import Floats, Integers
from needrate.common.lookup import UNKNOWN

from .actions import Actions
from .candidates import Candidates, Entries
from .catalogue import Catalogue
from .objective import STEPS, Objective, Scale
from .retrieval import Ranking, highest, spare
from .why import Explainer, Logits, Standings, Why

MOST_SCORED = 1000
"""Of a catalogue, satisfaction is worked out for at most this many of the most interesting."""


class Interest(Protocol):
    """One customer's."""

    logs: Floats
    """By product, the logarithm of the probability that it is their next choice."""
    left_out: Integers
    """The products that they have or rejected, which a ranking of the catalogue must not hold."""

    def logits(self, products: Integers) -> Logits: ...
    def logits_of_unlisted(self, cells: Sequence[Mapping[str, str]]) -> Logits: ...


class Chooser(Protocol):
    satisfaction_power: float
    standings: Standings

    def interests(
        self, levels: Integers, actions: Actions, nows: Floats, repeats: Sequence[bool | None]
    ) -> Sequence[Interest]: ...

    def seconds(self, actions: Floats) -> Floats:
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
    ) -> None:
        self._chooser, self._interests, self._nows = chooser, interests, nows
        self._scale, self._catalogue = scale, catalogue
        self._unlisted: dict[tuple[int, str | None], tuple[Logits, int]] = {}
        """By query and id, its logits and its row in them."""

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
            logs = self._interests[ranking.customer].logs.round(4)
            return highest(objective, logs, ranking, count)

        def scores(rankings: Sequence[Ranking], lists: Sequence[Integers]) -> list[Floats]:
            counts = list(map(len, lists))
            queries = np.repeat([ranking.customer for ranking in rankings], counts)
            products = np.concatenate(lists)
            every = self._scores(self._logs(queries, products), probabilities(queries, products))
            return np.split(every, np.cumsum(counts)[:-1])

        if not self._scale.satisfying.any():
            return [most_interesting(ranking, ranking.top) for ranking in rankings]
        lists = [most_interesting(ranking, spare(ranking.top)) for ranking in rankings]
        values, rivals = scores(rankings, lists), list[Integers]()
        for ranking, scored, found in zip(rankings, lists, values, strict=True):
            more = scored[:0]
            if len(scored) == spare(ranking.top):
                logs, least = self._interests[ranking.customer].logs, np.sort(found)[-ranking.top]
                if logs[scored].min() + 1 / STEPS >= least:
                    more = most_interesting(ranking, MOST_SCORED)
                    more = np.setdiff1d(more[logs[more] + 1 / STEPS >= least], scored)
            rivals.append(more)
        if any(map(len, rivals)):
            values = list(map(np.append, values, scores(rankings, rivals)))
            lists = list(map(np.append, lists, rivals))
        tops = (ranking.top for ranking in rankings)
        return list(map(objective.best, values, lists, tops))

    def describe(self, found: Mapping[int, Candidates]) -> None:
        """Works out the interest in the products that the catalogue lacks."""
        for query, candidates in found.items():
            if unlisted := [other for other in candidates.others if other[0] == UNKNOWN]:
                cells = [self._catalogue.reader.cells(offer) for _, _, offer in unlisted]
                logits = self._interests[query].logits_of_unlisted(cells)
                for row, (_, name, _) in enumerate(unlisted):
                    self._unlisted[query, name] = logits, row

    def scores(self, entries: Entries, probabilities: Floats) -> Floats:
        return self._scores(self._logs_of(entries), probabilities)

    def chosen(self, entries: Entries, probabilities: Floats, reasons: int | None) -> Chosen:
        logs, whys = self._logs_of(entries), list[list[Why]]()
        if reasons == 0:
            whys = [[] for _ in logs]
        else:
            standings = self._chooser.standings
            explainer = Explainer(self._catalogue, self._scale.labels, standings, reasons)
            satisfactions = self._satisfactions(probabilities)
            for query, start, end in _runs(entries.queries):
                products, now = entries.products[start:end], float(self._nows[query])
                logits, listed = self._interests[query].logits(products[products != UNKNOWN]), 0
                for row, product in enumerate(products.tolist(), start):
                    if product == UNKNOWN:
                        place = self._unlisted[query, entries.names[row]]
                    else:
                        place, listed = (logits, listed), listed + 1
                    whys.append(explainer.why(*place, product, now, satisfactions[row]))
        return Chosen(np.exp(logs), self._scores(logs, probabilities), whys)

    def _logs(self, queries: Integers, products: Integers) -> Floats:
        logs = np.empty(len(queries))
        for query, start, end in _runs(queries):
            logs[start:end] = self._interests[query].logs[products[start:end]]
        return logs

    def _logs_of(self, entries: Entries) -> Floats:
        logs = self._logs(entries.queries, entries.products)
        for row in np.flatnonzero(entries.products == UNKNOWN).tolist():
            logits, at = self._unlisted[int(entries.queries[row]), entries.names[row]]
            logs[row] = logits.logs[at]
        return logs

    def _effects_of_satisfaction(self, probabilities: Floats) -> Floats:
        if not self._scale.satisfying.any():
            return np.zeros(len(probabilities))
        satisfaction = np.maximum(self._scale.satisfaction(probabilities), 1 / STEPS)
        effects: Floats = self._chooser.satisfaction_power * np.log(satisfaction)
        return effects

    def _scores(self, logs: Floats, probabilities: Floats) -> Floats:
        """Rounded as they are shown, so that the order agrees with the printed figures."""
        return (logs + self._effects_of_satisfaction(probabilities)).round(4)

    def _satisfactions(self, probabilities: Floats) -> Sequence[Why | None]:
        if not self._scale.satisfying.any():
            return [None] * len(probabilities)
        outcome = "keep it" if self._scale.of_returns else "be satisfied"
        shares = self._scale.satisfaction(probabilities).tolist()
        effects = self._effects_of_satisfaction(probabilities).tolist()
        return [
            Why("satisfaction", f"You are {share:.0%} likely to {outcome}", effect)
            for share, effect in zip(shares, effects, strict=True)
        ]


def _runs(queries: Integers) -> list[tuple[int, int, int]]:
    """Each query that has rows, with its first and the one after its last."""
    edges = np.flatnonzero(np.diff(queries, prepend=-1, append=-1)).tolist()
    return [(int(queries[start]), start, end) for start, end in pairwise(edges)]
