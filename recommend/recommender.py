"""The one way to make lists: filter, retrieve, score, arrange, explore, explain."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, Self

import numpy as np

from needrate.common.arrays import Flags, Floats, Integers
from needrate.common.lookup import UNKNOWN, Lookup
from needrate.common.ragged import ragged
from needrate.common.values import to_text

from .actions import Actions, read_actions
from .anchors import anchored, anchors_of
from .arranging import Arrangement
from .candidates import CandidateFinder, Candidates, Entries
from .catalogue import Catalogue
from .choosing import Chooser, Choosing, Chosen, Request
from .explaining import Because, Reasons, because, reasons
from .exploring import MOST_DRAWN, Exploration
from .filters import Filter
from .interface import Features, Scorer
from .objective import Objective, Scale
from .query import ANCHORED, DEFAULT_TOP, Histories, Ignored, InvalidQuery, Options, Query
from .retrieval import Ranking, spare
from .scores import Inputs, Scores

SLICE_SECONDS = 0.06
"""Queries are answered about this much work at a time, which bounds both delay and memory."""

_QUERY_SECONDS = 1e-5
_NAME_SECONDS = 2e-6
_PAST_RATING_SECONDS = 4e-7
_REASON_SECONDS = 3e-6
_RULES_FACTOR = 5

_PLAIN = Request()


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
    ranked: Sequence[int]
    """The queries that asked for a list, and not about one product."""


@dataclass(frozen=True)
class _Customers:
    """What is worked out about a batch's customers, before any product."""

    tastes: Any
    """The scorer's."""
    actions: Actions
    requests: Sequence[Request]
    by_score: Flags
    """The others' lists go by satisfaction."""
    choosing: Choosing | None

    def left_out(self, customer: int) -> Integers:
        if self.choosing and self.by_score[customer]:
            return self.choosing.interests[customer].left_out
        return self.actions.left_out(customer, self.requests[customer].repeats)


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
        self._has_variants = chooser is not None and chooser.heads is not None
        self._finder = CandidateFinder(catalogue, features, self._filter, self._has_variants)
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

    def with_chooser(self, chooser: Chooser) -> Self:
        recommender: Self = copy(self)
        recommender._chooser = chooser
        return recommender

    @property
    def filter(self) -> Filter:
        return self._filter

    def check(self, query: Query) -> None:
        """Raises InvalidQuery unless this model can answer it."""
        if query.rank_by == "satisfaction" and not self.scale.labels:
            raise InvalidQuery(
                '`$.rank_by` is "satisfaction", but the model had no ratings or returns to learn'
                " that from; leave it out"
            )
        if query.list_kind in ANCHORED and not query.anchors:
            raise InvalidQuery(
                f'`$.list` is "{query.list_kind}", which needs `anchors`, such as ["PRODUCT"]'
            )
        is_special = query.list_kind not in (None, "for_you")
        if is_special or (query.rules and query.rules.needs_scores):
            what = f'the list "{query.list_kind}"' if is_special else "a boost, variety or rotation"
            if not self._chooser:
                raise InvalidQuery(
                    f"{what} needs a model with choices; train one with --customer and --product"
                )
            if query.rank_by == "satisfaction":
                raise InvalidQuery(f"{what} goes by the score; leave out `rank_by`")
        query = anchored(query, self._catalogue, self._filter)
        named = self._finder.check(query)
        if query.rules and named != []:
            self._arrangement(query).check(named or ())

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
            by_score |= options.baseline is not None
        requests = self._requests(queries, options, ignored)
        customers = self._customers(levels, actions, nows, requests, by_score)
        queries = [
            anchored(query, self._catalogue, self._filter) if query.anchors else query
            for query in queries
        ]
        explores = options.explore and not options.baseline
        exploration = Exploration(queries, options.explore) if explores else None

        named, found = self._finder.find(queries, customers.left_out, ignored)
        ruled = {
            at: self._arrangement(query)
            for at in found
            if (query := queries[at]).rules or query.offset or self._has_variants
        }
        self._retrieve(customers, found, ruled, exploration)
        entries, offered = self._finder.entries(levels, named, found)
        self._apply_rules(entries, found, ruled, ignored)
        inputs = self._features.inputs(codes, named, entries.queries, entries.products, offered)
        scores = self._scorer.score(customers.tastes, entries.queries, entries.products, offered)
        if choosing := customers.choosing:
            choosing.describe(found)
        entries, scores, explored = self._choose(
            customers, entries, scores, found, ruled, exploration, ignored
        )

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
            ranked=[
                at
                for at, some in found.items()
                if some.ranking or (queries[at].products and queries[at].product is None)
            ],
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
        customers = self._customers(levels, actions, nows, [_PLAIN] * count, by_score)
        found = {
            at: Candidates(top, ranking=Ranking(at, top, customers.left_out(at), allowed))
            for at in range(count)
        }
        self._retrieve(customers, found, {}, None)
        entries, _ = self._finder.entries(levels, np.full(count, UNKNOWN), found)
        scores = self._scorer.score(customers.tastes, entries.queries, entries.products, None)
        entries, _, _ = self._choose(customers, entries, scores, found, {}, None, {})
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
                top = (top + (query.offset or 0)) * (_RULES_FACTOR if query.rules else 1)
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

    def _requests(
        self, queries: Sequence[Query], options: Options, ignored: Ignored
    ) -> list[Request]:
        baseline = options.baseline
        usual = Request(options.repeats or None, baseline or "for_you", is_baseline=bool(baseline))
        requests = [usual] * len(queries)
        for at, query in enumerate(queries):
            if query.repeats is not None or query.list_kind or query.anchors:
                repeats = usual.repeats if query.repeats is None else query.repeats
                anchors = anchors_of(query, self._catalogue)
                kind = baseline or query.list_kind or usual.kind
                requests[at] = Request(repeats, kind, anchors, usual.is_baseline)
                unknown = self._catalogue.lookup.codes(query.anchors or ()) < 0
                ignored[at]["anchor_product"] += int(unknown.sum())
        return requests

    def _arrangement(self, query: Query) -> Arrangement:
        return Arrangement(query, self._catalogue, self._filter, self._chooser)

    def _apply_rules(
        self,
        entries: Entries,
        found: Mapping[int, Candidates],
        ruled: Mapping[int, Arrangement],
        ignored: Ignored,
    ) -> None:
        for at, arrangement in ruled.items():
            if named := found[at].named(self._catalogue.ids):
                rows = slice(*entries.queries.searchsorted([at, at + 1]))
                entries.boosts[rows] = arrangement.boosts(named, ignored[at])
                entries.sinkings[rows] = arrangement.sinkings(entries.products[rows])

    def _customers(
        self,
        levels: Integers,
        actions: Actions,
        nows: Floats | None,
        requests: Sequence[Request],
        by_score: Flags,
    ) -> _Customers:
        tastes, choosing = (
            self._scorer.customers(levels, actions.rated(self.scale.of_returns)),
            None,
        )
        if self._chooser:
            nows = np.fmax(actions.latest_times(), np.nan if nows is None else nows)
            interests = self._chooser.interests(levels, actions, nows, requests)
            by_sales = any(request.is_baseline for request in requests)
            choosing = Choosing(
                self._chooser, interests, self.scale, self._catalogue, nows, by_sales
            )
        return _Customers(tastes, actions, requests, by_score, choosing)

    def _retrieve(
        self,
        customers: _Customers,
        found: Mapping[int, Candidates],
        ruled: Mapping[int, Arrangement],
        exploration: Exploration | None,
    ) -> None:
        def probabilities(owners: Integers, products: Integers) -> Floats:
            return self._scorer.score(customers.tastes, owners, products, None).probabilities

        def shortlists(rankings: Sequence[Ranking], by_score: bool) -> list[Integers]:
            if by_score and customers.choosing:
                return customers.choosing.shortlists(self.objective, rankings, probabilities)
            return self._retriever.shortlists(customers.tastes, rankings)

        def best(ranking: Ranking) -> tuple[Integers, Floats]:
            (products,) = shortlists([ranking], by_score := customers.by_score[ranking.customer])
            if by_score and customers.choosing:
                (values,) = customers.choosing.scores_of([ranking], [products], probabilities)
            else:
                owners = np.full(len(products), ranking.customer)
                values = self.objective.values(probabilities(owners, products))
            kept = self.objective.order(values, products)[: ranking.top]
            return products[kept], values[kept]

        more = int(bool(exploration))  # One more shows whether there is anything to explore.
        plain: dict[bool, list[Ranking]] = {}
        for at, candidates in found.items():
            if (ranking := candidates.ranking) and at in ruled:
                candidates.listed = ruled[at].shortlist(ranking, self.objective, best, more)
            elif ranking:
                ranking = replace(ranking, top=ranking.top + more) if more else ranking
                plain.setdefault(bool(customers.by_score[at]), []).append(ranking)
        for by_score, rankings in plain.items():
            for ranking, shortlist in zip(rankings, shortlists(rankings, by_score), strict=True):
                found[ranking.customer].listed = shortlist
        if exploration:
            exploration.draw(found, len(self._catalogue))

    def _choose(
        self,
        customers: _Customers,
        entries: Entries,
        scores: Scores,
        found: Mapping[int, Candidates],
        ruled: Mapping[int, Arrangement],
        exploration: Exploration | None,
        ignored: Ignored,
    ) -> tuple[Entries, Scores, Flags | None]:
        """The rows that each query gets, in order, and which of them explore."""
        if np.diff(entries.queries).all() and not exploration and not ruled:
            return entries, scores, None
        values = satisfaction = self.objective.values(scores.probabilities)
        if customers.choosing:
            by_choice = customers.choosing.scores(entries, scores.probabilities)
            values = np.where(customers.by_score[entries.queries], by_choice, satisfaction)
        order, count = (
            self.objective.order(values, entries.products, entries.names),
            len(customers.by_score),
        )
        # What can't be sold comes last.
        order = order[np.lexsort((entries.unfit[order], entries.queries[order]))]
        counts, tops = np.bincount(entries.queries, minlength=count), np.ones(count, np.intp)
        tops[list(found)] = [candidates.top for candidates in found.values()]
        starts = counts.cumsum() - counts
        if not exploration and not ruled:
            shown = order[ragged(starts, np.minimum(counts, tops))[1]]
            return entries.take(shown), scores.take(shown), None

        ranked, pins = np.split(order, starts[1:]), dict[int, dict[int, int]]()
        for at, arrangement in ruled.items():
            rows, named = ranked[at], found[at].named(self._catalogue.ids)
            worth = np.where(entries.unfit[rows], -np.inf, values[rows])
            page = arrangement.page([named[row] for row in rows - starts[at]], worth, ignored[at])
            ranked[at], tops[at] = rows[page.rows], page.count
            pins[at] = {place: rows[row] for place, row in page.pins.items()}
            entries.pinned[list(pins[at].values())] = True
        lists = [rows[:top].tolist() for rows, top in zip(ranked, tops, strict=True)]
        explored = None
        if exploration:
            rarity = self._catalogue.attribute_shares
            uncertainty = np.maximum(scores.ignorance, rarity[entries.products])
            lists, chances, explored = exploration.choose(
                entries, ranked, tops, satisfaction, uncertainty
            )
            entries = entries._replace(chances=chances)
        for at, rows_by_place in pins.items():
            for place, row in rows_by_place.items():
                lists[at].insert(place, row)
        shown = np.fromiter(chain.from_iterable(lists), np.intp)
        return (
            entries.take(shown),
            scores.take(shown),
            None if explored is None else explored[shown],
        )


def _lengths(pasts: list[Any]) -> Integers:
    if pasts.count(None) == len(pasts):
        return np.zeros(len(pasts), np.intp)
    return np.array([0 if past is None else len(past) for past in pasts])
