"""The usual list, from the codes of its query to its JSON in one call.

It takes the steps that `Recommender.recommend` does, with the same kernels. But a page view asks
for one list at a time, and then Python's work between the steps would be most of the cost.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from needrate.common.arrays import Flags, Floats, Integers, IntegerTable, Octets, Positions
from needrate.common.kernels import bound, kernel
from needrate.common.lookup import UNKNOWN
from needrate.events.encoder import NOBODY, Answers, PredictionWriter, Texts, bodies_in, written
from needrate.events.fragments import Fragments
from needrate.recommend.actions import Given, count_unread, latest_ratings, read_actions
from needrate.recommend.candidates import Entries, entries_of
from needrate.recommend.catalogue import Catalogue
from needrate.recommend.choosing import Chosen, scores_of
from needrate.recommend.objective import verdicts_of
from needrate.recommend.query import ALL_REASONS, DEFAULT_TOP, FOR_YOU, Options, Query
from needrate.recommend.recommender import Recommender
from needrate.recommend.retrieval import Rankings, keep_highest
from needrate.recommend.scores import Inputs
from needrate.recommend.why import explained, no_whys

from .choices.chooser import MAIN, Chooser
from .choices.interest import Weighed, Weighing, logits_of, weigh
from .choices.logits import Runs
from .choices.visits import CODES_OF_REPEATS
from .factors.tastes import Tastes, TasteSolver, solve
from .features import inputs_of
from .rating import Rater, rank, rate
from .scorer import Scorer

_UNUSUAL = attrgetter("product", "products", "where", "exclude", "anchors", "rules", "offset")
_NONE_GIVEN = (None,) * 7


class _Parts(NamedTuple):
    rater: Rater
    solver: TasteSolver
    weighing: Weighing
    texts: Texts
    nobody: Fragments
    firsts: Integers
    available: Flags
    name_ranks: Positions
    numbers: Floats
    of_returns: bool
    can_satisfy: bool
    power: float


class UsualLists:
    """Those `for_you` of the whole catalogue by score, with no filter, rule or exploring."""

    def __init__(
        self,
        catalogue: Catalogue,
        recommender: Recommender,
        scorer: Scorer,
        writer: PredictionWriter,
        chooser: Chooser,
    ) -> None:
        self._recommender, self._featurizer, scale = (
            recommender,
            scorer.featurizer,
            recommender.scale,
        )
        parts = _Parts(
            scorer.rater,
            scorer.solver,
            chooser.weighings[MAIN],
            writer.texts,
            NOBODY,
            scorer.featurizer.firsts,
            np.zeros(0, bool) if catalogue.available is None else catalogue.available,
            recommender.objective.name_ranks,
            np.zeros(0) if scale.numbers is None else scale.numbers,
            scale.of_returns,
            scale.can_satisfy,
            chooser.satisfaction_power,
        )
        self._answer = bound(_answer, parts)

    def are_all(self, queries: Sequence[Query], options: Options) -> bool:
        if options.explore or options.baseline:
            return False
        for query in queries:
            if _UNUSUAL(query) != _NONE_GIVEN or query.rank_by == "satisfaction":
                return False
            if query.list_kind not in (None, MAIN):
                return False
        named = self._recommender.finder.named(queries)
        return named.count(None) == len(named)

    def answer(self, queries: Sequence[Query], options: Options, nows: Floats | None) -> Answers:
        ignored, usual = defaultdict[int, Counter[str]](Counter), options.repeats or None
        codes = self._featurizer.codes([query.profile for query in queries])
        asked = [
            (
                FOR_YOU,
                CODES_OF_REPEATS[usual if q.repeats is None else q.repeats],
                0,
                q.top or DEFAULT_TOP,
            )
            for q in queries
        ]
        octets, ends, owners, products, abstains, inputs, unread = self._answer(
            codes,
            self._recommender.given_in(queries, ignored),
            np.array([np.nan] * len(queries)) if nows is None else nows,
            np.array(asked),
            ALL_REASONS if options.reasons is None else options.reasons,
        )
        count_unread(unread, ignored)
        bodies, ranked = bodies_in(octets, ends), range(len(queries))
        return Answers(bodies, owners, products, abstains, inputs, ignored, ranked)


@kernel
def _answer(
    parts: _Parts,
    codes: IntegerTable,
    given: Given,
    nows: Floats,
    asked: IntegerTable,
    reasons: int,
) -> tuple[Octets, Integers, Integers, Integers, Flags, Inputs, IntegerTable]:
    """`asked` has the columns that `asked_by` gives, and then each query's top."""
    rater, weighing, count = parts.rater, parts.weighing, len(codes)
    levels, zeros, named = (
        np.empty(codes.shape, np.intp),
        np.zeros(count + 1, np.intp),
        np.full(count, UNKNOWN),
    )
    for query in range(count):
        for attribute in range(codes.shape[1]):
            levels[query, attribute] = max(codes[query, attribute], UNKNOWN)
    actions, unread = read_actions(given)
    counts, rated, ratings = latest_ratings(actions, parts.of_returns)
    tastes, no_leads = (
        solve(parts.solver, levels, counts, rated, ratings),
        np.empty((0, 0), np.float32),
    )
    weighed = weigh(
        weighing, levels, actions, nows, asked, Runs(zeros, zeros[:0]), zeros[:0], no_leads
    )
    entries = _best(parts, tastes, weighed, asked, named)

    owners, products, offered = entries.queries, entries.products, entries.offered
    inputs = inputs_of(rater.layout, parts.firsts, codes, named, owners, products, offered)
    scores = rate(rater, tastes, owners, owners, products, offered, reasons)
    verdicts = verdicts_of(
        scores.probabilities,
        scores.abstains,
        scores.ask_next,
        entries.ruled_out,
        parts.numbers,
        rater.satisfying,
        parts.can_satisfy,
        rater.recommend_at,
    )
    logs, longest = np.empty(len(owners)), 0
    for row in range(len(owners)):
        logs[row] = weighed.logs[owners[row], products[row]]
        longest = max(
            longest, weighed.past.starts[owners[row] + 1] - weighed.past.starts[owners[row]]
        )
    satisfaction = verdicts.satisfaction[: len(owners) * parts.can_satisfy]
    whys, terms, popularity = no_whys(len(owners), 0), weighing.terms, weighing.popularity
    if reasons:
        logits = logits_of(
            weighing, weighed, owners, products, terms, popularity, True, min(reasons, longest)
        )
        whys = explained(entries, logs, logits, satisfaction, parts.power)
    chosen = Chosen(
        logs, scores_of(logs, entries.boosts, entries.sinkings, satisfaction, parts.power), whys
    )
    octets, ends = written(
        parts.texts,
        parts.nobody,
        inputs.unknown,
        entries,
        scores,
        verdicts,
        chosen,
        entries.pinned[:0],
    )
    return octets, ends, owners, products, scores.abstains, inputs, unread


@kernel
def _best(
    parts: _Parts, tastes: Tastes, weighed: Weighed, asked: IntegerTable, named: Integers
) -> Entries:
    count, widest = len(asked), 0
    whole, lists = np.empty((2, count), np.intp), np.zeros((count, 3), np.intp)
    for query in range(count):
        whole[0, query], whole[1, query] = query, min(asked[query, -1], weighed.logs.shape[1])
        widest = max(widest, whole[1, query])
    products, values, closed = (
        np.empty((count, widest), np.intp),
        np.empty((count, widest)),
        weighed.left_out,
    )
    on_sale, heads, ranks = parts.available[:-1], parts.weighing.heads, parts.name_ranks
    rankings = Rankings(
        whole[0],
        whole[1],
        closed.starts,
        closed.products,
        on_sale,
        np.empty(0),
        heads,
        ranks,
        products,
        values,
    )
    if parts.can_satisfy:
        rank(parts.rater, tastes, rankings, weighed.logs, parts.power, 0)
    else:
        keep_highest(rankings, weighed.logs)
    listed, rows = np.empty(count * widest, np.intp), 0
    for query in range(count):
        lists[query, 0], lists[query, 1] = query, rankings.counts[query]
        for place in range(rankings.counts[query]):
            listed[rows], rows = products[query, place], rows + 1
    return entries_of(named, lists, listed, parts.available)
