"""The one way to make lists: filter, retrieve, score, arrange, explore, explain."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace
from itertools import chain
from operator import attrgetter
from typing import Any, NamedTuple, Self

import numpy as np

from needrate.common.arrays import Flags, Floats, Integers, IntegerTable
from needrate.common.lookup import UNKNOWN, Lookup
from needrate.common.ragged import ragged
from needrate.common.values import to_text

from .actions import (
    ActionColumns,
    Actions,
    Given,
    count_unread,
    given_in,
    owned,
    rated,
    read_actions,
)
from .anchors import anchored, anchors_of
from .arranging import Arrangement
from .candidates import CandidateFinder, Candidates, Described, Entries
from .catalogue import Catalogue
from .choosing import Chooser, Chosen, Interests, Request, chosen
from .exploring import MOST_DRAWN, Exploration
from .filters import Filter
from .interface import Features, Scorer
from .objective import Objective, Scale, Verdicts
from .query import ANCHORED, DEFAULT_TOP, Histories, Ignored, InvalidQuery, Options, Query
from .retrieval import Best, Ranking, highest, spare
from .scores import Inputs, Scores
from .why import pins_alone

SLICE_SECONDS = 0.06
"""Queries are answered about this much work at a time, which bounds both delay and memory."""

_QUERY_SECONDS = 8e-6
_NAME_SECONDS = 2e-6
_ACTION_SECONDS = 5e-7
_REASON_SECONDS = 1e-7
_RULED_SECONDS = 2e-5
"""For each place of a list that has rules."""
_RULED_ROUNDS = 3

MAY_BE_INVALID = attrgetter("where", "products", "rank_by", "list_kind", "rules")
"""The fields that a model may be unable to answer."""
_PLAIN, _NONE = Request(), np.zeros(0)


class Lists(NamedTuple):
    """A list for each query, with nothing left to decide. Arrays are by row of `entries`."""

    entries: Entries
    described: Sequence[Described]
    scores: Scores
    verdicts: Verdicts
    chosen: Chosen
    explored: Flags | None
    """None unless the lists explore. Then the entries' `chances` are their propensities."""
    inputs: Inputs
    ignored: Ignored
    ranked: Sequence[int]
    """The queries that asked for a list, and not about one product."""


class _Customers(NamedTuple):
    """What is worked out about a batch's customers, before any product."""

    tastes: Any
    """The scorer's."""
    actions: ActionColumns
    requests: Sequence[Request]
    by_score: Sequence[bool]
    """The others' lists go by satisfaction."""
    interests: Interests | None
    weighs_satisfaction: bool

    def left_out(self, customer: int) -> Integers:
        if self.interests and self.by_score[customer]:
            return self.interests.left_out(customer)
        return owned(self.actions, customer, self.requests[customer].repeats)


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
        self.objective = objective or Objective(catalogue.ids)
        self._filter = where or Filter(catalogue, features)
        self._has_variants = chooser is not None and chooser.heads is not None
        self.finder = CandidateFinder(catalogue, features, self._filter, self._has_variants)

    def updated(
        self,
        catalogue: Catalogue,
        features: Features,
        scorer: Scorer[Any],
        chooser: Chooser | None,
        listed: Integers,
    ) -> Self:
        """For a catalogue that may differ at these positions."""
        rest = self.objective.extended(catalogue.ids), self._filter.updated(catalogue, listed)
        return type(self)(self.scale, catalogue, features, scorer, chooser, *rest)

    def with_chooser(self, chooser: Chooser) -> Self:
        recommender: Self = copy(self)
        recommender._chooser = chooser
        return recommender

    @property
    def filter(self) -> Filter:
        return self._filter

    def check(self, query: Query) -> None:
        """Raises InvalidQuery unless this model can answer it."""
        if not any(MAY_BE_INVALID(query)):
            return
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
        named = self.finder.check(query)
        if query.rules and named != []:
            self._arrangement(query).check(named or ())

    def recommend(
        self, queries: Sequence[Query], options: Options, nows: Floats | None = None
    ) -> Lists:
        """`nows` has each query's time in Unix seconds, or NaN if it has none."""
        ignored = defaultdict[int, Counter[str]](Counter)
        codes = self._features.codes([query.profile for query in queries])
        levels = np.maximum(codes, UNKNOWN)
        actions, unread = read_actions(self.given_in(queries, ignored))
        count_unread(unread, ignored)
        by_score = [bool(self._chooser)] * len(queries)
        if self._chooser and not options.baseline:
            by_score = [query.rank_by != "satisfaction" for query in queries]
        requests = self._requests(queries, options, ignored)
        customers = self._customers(levels, actions, nows, requests, by_score)
        queries = [
            anchored(query, self._catalogue, self._filter) if query.anchors else query
            for query in queries
        ]
        explores = options.explore and not options.baseline
        exploration = Exploration(queries, options.explore) if explores else None

        named, found = self.finder.find(queries, customers.left_out, ignored)
        ruled = {
            at: self._arrangement(query)
            for at, some in found.items()
            if (query := queries[at]).rules
            or query.offset
            or (self._has_variants and (exploration or not some.is_final))
        }
        self._retrieve(customers, found, ruled, exploration)
        entries, described = self.finder.entries(levels, named, found)
        self._apply_rules(entries, found, ruled, ignored)
        inputs = self._features.inputs(
            codes, named, entries.queries, entries.products, entries.offered
        )
        explored = None
        if exploration or ruled or not all(some.is_final for some in found.values()):
            arguments = found, ruled, exploration, ignored
            entries, explored = self._choose(customers, entries, described, *arguments)
        scores, verdicts, picks = self._judge(customers, entries, described, options.reasons)
        ranked = [
            at
            for at, some in found.items()
            if some.ranking or (queries[at].products and queries[at].product is None)
        ]
        return Lists(entries, described, scores, verdicts, picks, explored, inputs, ignored, ranked)

    def given_in(self, queries: Sequence[Query], ignored: Ignored) -> Given:
        return given_in(queries, self._catalogue.lookup, self._ratings, ignored)

    def score(
        self,
        levels: Integers,
        histories: Histories,
        owners: Integers,
        products: Integers,
        offered: Integers | None = None,
    ) -> Scores:
        """For customers who are already arrays. The last three are by row, as in `Scorer.score`."""
        tastes = self._scorer.customers(_whole(levels), histories)
        offered = None if offered is None else _whole(offered)
        return self._scorer.score(tastes, _whole(owners), _whole(products), offered)

    def rank(
        self,
        levels: Integers,
        actions: Actions,
        top: int,
        allowed: Flags | None = None,
        nows: Floats | None = None,
    ) -> list[Integers]:
        """The products that `recommend` would list, for customers who are already arrays."""
        count, by_score = len(levels), self._chooser is not None
        customers = self._customers(
            _whole(levels), actions.columns, nows, [_PLAIN] * count, [by_score] * count
        )
        rankings = [Ranking(at, top, customers.left_out(at), allowed) for at in range(count)]
        return [products for products, _ in self._best(customers, rankings, by_score)]

    def seconds(self, queries: Sequence[Query], options: Options) -> list[float]:
        """Roughly how long each query will take, from its numbers of products and past actions."""
        codes = self.finder.codes(named := self.finder.named(queries))
        plain = self._seconds(0, 1, options)
        return [
            plain
            if code != UNKNOWN and query.history is query.activity is None
            else self._seconds_of(query, code == UNKNOWN and not to_text(name), options)
            for query, name, code in zip(queries, named, codes.tolist(), strict=True)
        ]

    def _seconds_of(self, query: Query, is_list: bool, options: Options) -> float:
        actions = len(query.history or ()) + len(query.activity or ())
        if not is_list or not self._catalogue.ids:
            return self._seconds(actions, 1, options)
        top, row = query.top or DEFAULT_TOP, self._scorer.row_seconds
        seconds = self._seconds(actions, top, options)
        seconds += len(query.products or ()) * (row + _NAME_SECONDS)
        places = top + (query.offset or 0)
        by_score = self._chooser and query.rank_by != "satisfaction"
        retrieval = spare(places) * row if by_score else self._scorer.ranking_seconds(places)
        if query.rules or query.offset or (self._has_variants and options.explore):
            return seconds + _RULED_ROUNDS * retrieval + _RULED_SECONDS * (places + DEFAULT_TOP)
        return seconds + retrieval + options.explore * MOST_DRAWN * row

    def _seconds(self, actions: int, rows: int, options: Options) -> float:
        named = actions if options.reasons is None else min(actions, options.reasons)
        by_row = self._scorer.row_seconds + _REASON_SECONDS * (actions + 4 * named + 10)
        interest = self._chooser.seconds(actions) if self._chooser else 0
        return _QUERY_SECONDS + _ACTION_SECONDS * actions + interest + rows * by_row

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
        levels: IntegerTable,
        actions: ActionColumns,
        nows: Floats | None,
        requests: Sequence[Request],
        by_score: Sequence[bool],
    ) -> _Customers:
        tastes = self._scorer.customers(levels, rated(actions, self.scale.of_returns))
        interests, weighs_satisfaction = None, False
        if self._chooser and requests:
            nows = np.array([np.nan] * len(levels)) if nows is None else nows
            interests = self._chooser.interests(levels, actions, nows, requests)
            weighs_satisfaction = self.scale.can_satisfy and not requests[0].is_baseline
        return _Customers(tastes, actions, requests, by_score, interests, weighs_satisfaction)

    def _best(
        self, customers: _Customers, rankings: Sequence[Ranking], by_score: bool
    ) -> list[Best]:
        asked = customers.tastes, self.objective, rankings
        if not (by_score and customers.interests and self._chooser):
            return self._scorer.most_satisfying(*asked)
        if not customers.weighs_satisfaction:
            return highest(self.objective, customers.interests.logs, rankings)
        power = self._chooser.satisfaction_power
        return self._scorer.best_scoring(*asked, customers.interests.logs, power)

    def _retrieve(
        self,
        customers: _Customers,
        found: Mapping[int, Candidates],
        ruled: Mapping[int, Arrangement],
        exploration: Exploration | None,
    ) -> None:
        def best(ranking: Ranking) -> Best:
            return self._best(customers, [ranking], customers.by_score[ranking.customer])[0]

        more = int(bool(exploration))  # One more shows whether there is anything to explore.
        plain: dict[bool, list[Ranking]] = {}
        for at, candidates in found.items():
            if (ranking := candidates.ranking) and at in ruled:
                candidates.listed = ruled[at].shortlist(ranking, self.objective, best, more)
            elif ranking:
                ranking = replace(ranking, top=ranking.top + more) if more else ranking
                ranking.heads = self._chooser.heads if self._chooser else None
                plain.setdefault(customers.by_score[at], []).append(ranking)
        for by_score, rankings in plain.items():
            lists = self._best(customers, rankings, by_score)
            for ranking, (products, _) in zip(rankings, lists, strict=True):
                found[ranking.customer].listed = products
        if exploration:
            exploration.draw(found, len(self._catalogue))

    def _judge(
        self,
        customers: _Customers,
        entries: Entries,
        described: Sequence[Described],
        reasons: int | None,
    ) -> tuple[Scores, Verdicts, Chosen]:
        rows = entries.queries, entries.products, entries.offered
        scores = self._scorer.score(customers.tastes, *rows, reasons)
        verdicts = self.scale.verdicts(scores, entries.ruled_out)
        if not (customers.interests and self._chooser):
            return scores, verdicts, Chosen(_NONE, _NONE, pins_alone(entries))
        cells = [self._catalogue.reader.cells(each.offer) for each in entries.unlisted(described)]
        satisfaction = verdicts.satisfaction if customers.weighs_satisfaction else _NONE
        weighing = satisfaction, self._chooser.satisfaction_power, reasons
        return scores, verdicts, chosen(customers.interests, entries, cells, *weighing)

    def _choose(
        self,
        customers: _Customers,
        entries: Entries,
        described: Sequence[Described],
        found: Mapping[int, Candidates],
        ruled: Mapping[int, Arrangement],
        exploration: Exploration | None,
        ignored: Ignored,
    ) -> tuple[Entries, Flags | None]:
        """The rows that each query gets, in order, and which of them explore."""
        scores, verdicts, picks = self._judge(customers, entries, described, 0)
        values = satisfaction = np.fmax(verdicts.satisfaction, 0)
        if customers.interests:
            by_score = np.array(customers.by_score)[entries.queries]
            values = np.where(by_score, picks.scores, satisfaction)
        unlisted = [each.name or "" for each in entries.unlisted(described)]
        order, count = (
            self.objective.order(values, entries.products, unlisted),
            len(customers.by_score),
        )
        # What can't be sold comes last.
        order = order[np.lexsort((entries.unfit[order], entries.queries[order]))]
        counts, tops = np.bincount(entries.queries, minlength=count), np.ones(count, np.intp)
        tops[list(found)] = [candidates.top for candidates in found.values()]
        starts = counts.cumsum() - counts
        if not exploration and not ruled:
            return entries.take(order[ragged(starts, np.minimum(counts, tops))[1]]), None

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
            uncertainty = np.maximum(
                scores.ignorance, rarity[entries.products.clip(max=len(rarity) - 1)]
            )
            lists, chances, explored = exploration.choose(
                entries, ranked, tops, satisfaction, uncertainty
            )
            entries = entries._replace(chances=chances)
        for at, rows_by_place in pins.items():
            for place, row in rows_by_place.items():
                lists[at].insert(place, row)
        shown = np.fromiter(chain.from_iterable(lists), np.intp)
        return entries.take(shown), None if explored is None else explored[shown]


def _whole(numbers: Integers) -> Integers:
    """As kernels take them."""
    return np.ascontiguousarray(numbers, np.intp)
