"""The one way to make lists: filter, retrieve, score, rerank, explore, explain."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from needrate.common.arrays import Flags, Floats, Integers
from needrate.common.lookup import UNKNOWN, Lookup
from needrate.common.ragged import ragged
from needrate.common.values import to_text

from .actions import read_actions
from .candidates import CandidateFinder, Candidates, Entries
from .catalogue import Catalogue
from .explaining import Because, Reasons, because, reasons
from .exploring import MOST_DRAWN, Exploration
from .filters import Filter
from .interface import Features, Scorer
from .objective import Objective, Scale
from .query import DEFAULT_TOP, Histories, Ignored, Options, Query
from .reranking import reranked
from .retrieval import Ranking
from .scores import Inputs, Scores

SLICE_SECONDS = 0.06
"""Queries are answered about this much work at a time, which bounds both delay and memory."""

_QUERY_SECONDS = 1e-5
_NAME_SECONDS = 2e-6
_PAST_RATING_SECONDS = 4e-7


@dataclass(frozen=True)
class Lists:
    """A list for each query, with nothing left to decide. Arrays are by row of `entries`."""

    entries: Entries
    scores: Scores
    ratings: Integers
    """The likeliest, or NOTHING for an abstention."""
    expected: Floats | None
    satisfaction: Floats | None
    decisions: Integers
    explored: Flags | None
    """None unless the lists explore. Then the entries' `chances` are their propensities."""
    reasons: Reasons
    because: Because | None
    inputs: Inputs
    ignored: Ignored


class Recommender:
    """A query's list never depends on the other queries of its batch."""

    def __init__(
        self,
        scale: Scale,
        catalogue: Catalogue,
        features: Features,
        scorer: Scorer[Any],
        objective: Objective | None = None,
        where: Filter | None = None,
    ) -> None:
        self.scale, self._ratings = scale, Lookup(scale.labels)
        self._catalogue, self._features, self._scorer = catalogue, features, scorer
        self.objective = objective or Objective(scale, catalogue.ids)
        self._filter = where or Filter(catalogue, features)
        self._finder = CandidateFinder(catalogue, features, self._filter)
        self._retriever = scorer.retriever(self.objective)

    def updated(
        self, catalogue: Catalogue, features: Features, scorer: Scorer[Any], listed: Integers
    ) -> Self:
        """For a catalogue that may differ at these positions."""
        objective = self.objective if len(catalogue) == len(self._catalogue) else None
        where = self._filter.updated(catalogue, listed)
        return type(self)(self.scale, catalogue, features, scorer, objective, where)

    def check(self, query: Query) -> None:
        """Raises InvalidQuery unless its `products` and `where` can be answered."""
        self._finder.check(query)

    def recommend(self, queries: Sequence[Query], options: Options) -> Lists:
        ignored = defaultdict[int, Counter[str]](Counter)
        codes = self._features.codes([query.profile for query in queries])
        levels = np.maximum(codes, UNKNOWN)
        actions = read_actions(queries, self._catalogue.lookup, self._ratings, ignored)
        rated, owned = actions.histories(self.scale.of_returns)
        customers = self._scorer.customers(levels, rated)
        exploration = Exploration(queries, options.explore) if options.explore else None

        owned = Histories.none(len(queries)) if options.repeats else owned
        named, found = self._finder.find(queries, owned, ignored)
        self._retrieve(customers, found, exploration)
        entries, offered = self._finder.entries(levels, named, found)
        inputs = self._features.inputs(codes, named, entries.queries, entries.products, offered)
        scores = self._scorer.score(customers, entries.queries, entries.products, offered)
        entries, scores, explored = self._choose(entries, scores, len(queries), found, exploration)

        scale, probabilities, influences = self.scale, scores.probabilities, None
        if options.reasons != 0:
            influences = self._scorer.influences(customers, entries.queries, scores)
        return Lists(
            entries=entries,
            scores=scores,
            ratings=scale.likeliest(scores),
            expected=None if scale.numbers is None else (probabilities * scale.numbers).sum(axis=1),
            satisfaction=scale.satisfaction(probabilities) if scale.satisfying.any() else None,
            decisions=scale.decisions(scores, ~(entries.unfit | entries.barred)),
            explored=explored,
            reasons=reasons(scores.necessary, self._scorer.strengths, options.reasons),
            because=because(influences, scores.effects, options.reasons) if influences else None,
            inputs=inputs,
            ignored={at: +counts for at, counts in ignored.items() if counts.total()},
        )

    def score(
        self,
        levels: Integers,
        histories: Histories,
        owners: Integers,
        products: Integers,
        offered: Integers | None = None,
    ) -> Scores:
        """For customers who are already arrays. The last three are by row, as in `Scorer.score`."""
        customers = self._scorer.customers(levels, histories)
        return self._scorer.score(customers, owners, products, offered)

    def rank(
        self, levels: Integers, histories: Histories, top: int, allowed: Flags | None = None
    ) -> list[Integers]:
        """The products that `recommend` would list, for customers who are already arrays."""
        rankings = Ranking.each(histories, top, allowed)
        found = {ranking.customer: Candidates(top, ranking=ranking) for ranking in rankings}
        customers = self._scorer.customers(levels, histories)
        self._retrieve(customers, found, None)
        entries, _ = self._finder.entries(levels, np.full(len(levels), UNKNOWN), found)
        scores = self._scorer.score(customers, entries.queries, entries.products, None)
        entries, _, _ = self._choose(entries, scores, len(levels), found, None)
        return np.split(entries.products, entries.queries.searchsorted(np.arange(1, len(levels))))

    def seconds(self, queries: Sequence[Query], options: Options) -> Floats:
        """Roughly how long each query will take, from its numbers of products and past ratings."""
        named, codes = self._finder.named(queries)
        seconds = np.full(len(queries), row := self._scorer.row_seconds + _NAME_SECONDS)
        tops = np.ones(len(queries))
        for at in np.flatnonzero(codes == UNKNOWN).tolist():
            if self._catalogue and not to_text(named[at]):
                query = queries[at]
                tops[at] = top = query.top or DEFAULT_TOP
                seconds[at] = (len(query.products or ()) + top) * row + self._retriever.seconds(top)
        if (given := [query.history for query in queries]).count(None) < len(queries):
            lengths = np.array([len(history or ()) for history in given])
            seconds += _PAST_RATING_SECONDS * lengths * (2 + tops)
        seconds += _QUERY_SECONDS + options.explore * MOST_DRAWN * self._scorer.row_seconds
        return seconds

    def _retrieve(
        self, customers: Any, found: Mapping[int, Candidates], exploration: Exploration | None
    ) -> None:
        if not (rankings := [some.ranking for some in found.values() if some.ranking]):
            return
        if exploration:  # One more shows whether there is anything to explore.
            rankings = [replace(ranking, top=ranking.top + 1) for ranking in rankings]
        shortlists = self._retriever.shortlists(customers, rankings)
        for ranking, shortlist in zip(rankings, shortlists, strict=True):
            found[ranking.customer].listed = shortlist
        if exploration:
            exploration.draw(found, len(self._catalogue))

    def _choose(
        self,
        entries: Entries,
        scores: Scores,
        count: int,
        found: Mapping[int, Candidates],
        exploration: Exploration | None,
    ) -> tuple[Entries, Scores, Flags | None]:
        """The rows that each of `count` queries gets, in order, and which of them explore."""
        if np.diff(entries.queries).all() and not exploration:
            return entries, scores, None
        values = self.objective.values(scores.probabilities)
        order = reranked(self.objective, entries, values)
        counts, tops = np.bincount(entries.queries[order], minlength=count), np.ones(count, np.intp)
        tops[list(found)] = [candidates.top for candidates in found.values()]
        if not exploration:
            shown = order[ragged(counts.cumsum() - counts, np.minimum(counts, tops))[1]]
            return entries.take(shown), scores.take(shown), None
        ranked, rarity = np.split(order, counts.cumsum()[:-1]), self._catalogue.attribute_shares
        uncertainty = np.maximum(scores.ignorance, rarity[entries.products])
        shown, chances, explored = exploration.choose(entries, ranked, tops, values, uncertainty)
        return entries.take(shown)._replace(chances=chances), scores.take(shown), explored
