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

from .actions import Actions, read_actions
from .candidates import CandidateFinder, Candidates, Entries
from .catalogue import Catalogue
from .choosing import Chooser, Choosing, Chosen
from .explaining import Because, Reasons, because, reasons
from .exploring import MOST_DRAWN, Exploration
from .filters import Filter
from .interface import Features, Scorer
from .objective import Objective, Scale
from .query import DEFAULT_TOP, Histories, Ignored, InvalidQuery, Options, Query
from .reranking import reranked
from .retrieval import Ranking, spare
from .scores import Inputs, Scores

SLICE_SECONDS = 0.06
"""Queries are answered about this much work at a time, which bounds both delay and memory."""

_QUERY_SECONDS = 1e-5
_NAME_SECONDS = 2e-6
_PAST_RATING_SECONDS = 4e-7
_REASON_SECONDS = 3e-6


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
    chosen: Chosen | None
    """None for a model without choices."""
    inputs: Inputs
    ignored: Ignored


@dataclass(frozen=True)
class _Customers:
    """What is worked out about a batch's customers, before any product."""

    tastes: Any
    """The scorer's."""
    actions: Actions
    repeats: Sequence[bool | None]
    by_score: Flags
    """The others' lists go by satisfaction."""
    choosing: Choosing | None

    def left_out(self, customer: int) -> Integers:
        if self.choosing and self.by_score[customer]:
            return self.choosing.interests[customer].left_out
        return self.actions.left_out(customer, self.repeats[customer])


class Recommender:
    """A query's list never depends on the other queries of its batch."""

    def __init__(
        self,
        scale: Scale,
        catalogue: Catalogue,
        features: Features,
        scorer: Scorer[Any],
        chooser: Chooser | None = None,
        objective: Objective | None = None,
        where: Filter | None = None,
    ) -> None:
        self.scale, self._ratings = scale, Lookup(scale.labels)
        self._catalogue, self._features = catalogue, features
        self._scorer, self._chooser = scorer, chooser
        self.objective = objective or Objective(scale, catalogue.ids)
        self._filter = where or Filter(catalogue, features)
        self._finder = CandidateFinder(catalogue, features, self._filter)
        self._retriever = scorer.retriever(self.objective)

    def updated(
        self,
        catalogue: Catalogue,
        features: Features,
        scorer: Scorer[Any],
        chooser: Chooser | None,
        listed: Integers,
    ) -> Self:
        """For a catalogue that may differ at these positions."""
        objective = self.objective if len(catalogue) == len(self._catalogue) else None
        where = self._filter.updated(catalogue, listed)
        return type(self)(self.scale, catalogue, features, scorer, chooser, objective, where)

    def check(self, query: Query) -> None:
        """Raises InvalidQuery unless its `products`, `where` and `rank_by` can be answered."""
        if query.rank_by == "satisfaction" and not self.scale.labels:
            raise InvalidQuery(
                '`$.rank_by` is "satisfaction", but the model had no ratings or returns to learn'
                " that from; leave it out"
            )
        self._finder.check(query)

    def recommend(
        self, queries: Sequence[Query], options: Options, nows: Floats | None = None
    ) -> Lists:
        """`nows` has each query's time in Unix seconds, or NaN if it has none."""
        ignored = defaultdict[int, Counter[str]](Counter)
        codes = self._features.codes([query.profile for query in queries])
        levels = np.maximum(codes, UNKNOWN)
        actions = read_actions(queries, self._catalogue.lookup, self._ratings, ignored)
        by_score = np.zeros(len(queries), bool)
        if self._chooser:
            by_score[:] = [query.rank_by != "satisfaction" for query in queries]
        repeats = [query.repeats for query in queries]
        if options.repeats:
            repeats = [given is not False for given in repeats]
        customers = self._customers(levels, actions, nows, repeats, by_score)
        exploration = Exploration(queries, options.explore) if options.explore else None

        named, found = self._finder.find(queries, customers.left_out, ignored)
        self._retrieve(customers, found, exploration)
        entries, offered = self._finder.entries(levels, named, found)
        inputs = self._features.inputs(codes, named, entries.queries, entries.products, offered)
        scores = self._scorer.score(customers.tastes, entries.queries, entries.products, offered)
        if choosing := customers.choosing:
            choosing.describe(found)
        entries, scores, explored = self._choose(customers, entries, scores, found, exploration)

        scale, probabilities, influences = self.scale, scores.probabilities, None
        if options.reasons != 0:
            influences = self._scorer.influences(customers.tastes, entries.queries, scores)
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
            chosen=choosing.chosen(entries, probabilities, options.reasons) if choosing else None,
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
        tastes = self._scorer.customers(levels, histories)
        return self._scorer.score(tastes, owners, products, offered)

    def rank(
        self,
        levels: Integers,
        actions: Actions,
        top: int,
        allowed: Flags | None = None,
        nows: Floats | None = None,
    ) -> list[Integers]:
        """The products that `recommend` would list, for customers who are already arrays."""
        count = len(levels)
        by_score = np.full(count, self._chooser is not None)
        customers = self._customers(levels, actions, nows, [None] * count, by_score)
        found = {
            at: Candidates(top, ranking=Ranking(at, top, customers.left_out(at), allowed))
            for at in range(count)
        }
        self._retrieve(customers, found, None)
        entries, _ = self._finder.entries(levels, np.full(count, UNKNOWN), found)
        scores = self._scorer.score(customers.tastes, entries.queries, entries.products, None)
        entries, _, _ = self._choose(customers, entries, scores, found, None)
        return np.split(entries.products, entries.queries.searchsorted(np.arange(1, count)))

    def seconds(self, queries: Sequence[Query], options: Options) -> Floats:
        """Roughly how long each query will take, from its numbers of products and past actions."""
        named, codes = self._finder.named(queries)
        seconds = np.full(len(queries), row := self._scorer.row_seconds + _NAME_SECONDS)
        tops = np.ones(len(queries))
        for at in np.flatnonzero(codes == UNKNOWN).tolist():
            if self._catalogue and not to_text(named[at]):
                query = queries[at]
                tops[at] = top = query.top or DEFAULT_TOP
                by_score = self._chooser and query.rank_by != "satisfaction"
                shortlist = spare(top) * row if by_score else self._retriever.seconds(top)
                seconds[at] = (len(query.products or ()) + top) * row + shortlist
        lengths = _lengths([query.history for query in queries])
        lengths += _lengths([query.activity for query in queries])
        seconds += _PAST_RATING_SECONDS * lengths * (2 + tops)
        if self._chooser:
            named_in_why = np.minimum(
                lengths, np.inf if options.reasons is None else options.reasons
            )
            seconds += self._chooser.seconds(lengths) + _REASON_SECONDS * tops * (4 + named_in_why)
        seconds += _QUERY_SECONDS + options.explore * MOST_DRAWN * self._scorer.row_seconds
        return seconds

    def _customers(
        self,
        levels: Integers,
        actions: Actions,
        nows: Floats | None,
        repeats: Sequence[bool | None],
        by_score: Flags,
    ) -> _Customers:
        tastes, choosing = (
            self._scorer.customers(levels, actions.rated(self.scale.of_returns)),
            None,
        )
        if self._chooser:
            nows = np.fmax(actions.latest_times(), np.nan if nows is None else nows)
            interests = self._chooser.interests(levels, actions, nows, repeats)
            choosing = Choosing(self._chooser, interests, self.scale, self._catalogue, nows)
        return _Customers(tastes, actions, repeats, by_score, choosing)

    def _retrieve(
        self,
        customers: _Customers,
        found: Mapping[int, Candidates],
        exploration: Exploration | None,
    ) -> None:
        def probabilities(owners: Integers, products: Integers) -> Floats:
            return self._scorer.score(customers.tastes, owners, products, None).probabilities

        if not (rankings := [some.ranking for some in found.values() if some.ranking]):
            return
        if exploration:  # One more shows whether there is anything to explore.
            rankings = [replace(ranking, top=ranking.top + 1) for ranking in rankings]
        by_score = [ranking for ranking in rankings if customers.by_score[ranking.customer]]
        others = [ranking for ranking in rankings if not customers.by_score[ranking.customer]]
        shortlists = self._retriever.shortlists(customers.tastes, others) if others else []
        if by_score and customers.choosing:
            shortlists += customers.choosing.shortlists(self.objective, by_score, probabilities)
        for ranking, shortlist in zip(others + by_score, shortlists, strict=True):
            found[ranking.customer].listed = shortlist
        if exploration:
            exploration.draw(found, len(self._catalogue))

    def _choose(
        self,
        customers: _Customers,
        entries: Entries,
        scores: Scores,
        found: Mapping[int, Candidates],
        exploration: Exploration | None,
    ) -> tuple[Entries, Scores, Flags | None]:
        """The rows that each query gets, in order, and which of them explore."""
        if np.diff(entries.queries).all() and not exploration:
            return entries, scores, None
        values = satisfaction = self.objective.values(scores.probabilities)
        if customers.choosing:
            by_choice = customers.choosing.scores(entries, scores.probabilities)
            values = np.where(customers.by_score[entries.queries], by_choice, satisfaction)
        order, count = reranked(self.objective, entries, values), len(customers.by_score)
        counts, tops = np.bincount(entries.queries[order], minlength=count), np.ones(count, np.intp)
        tops[list(found)] = [candidates.top for candidates in found.values()]
        if not exploration:
            shown = order[ragged(counts.cumsum() - counts, np.minimum(counts, tops))[1]]
            return entries.take(shown), scores.take(shown), None
        ranked, rarity = np.split(order, counts.cumsum()[:-1]), self._catalogue.attribute_shares
        uncertainty = np.maximum(scores.ignorance, rarity[entries.products])
        shown, chances, explored = exploration.choose(
            entries, ranked, tops, satisfaction, uncertainty
        )
        return entries.take(shown)._replace(chances=chances), scores.take(shown), explored


def _lengths(pasts: list[Any]) -> Integers:
    if pasts.count(None) == len(pasts):
        return np.zeros(len(pasts), np.intp)
    return np.array([0 if past is None else len(past) for past in pasts])
