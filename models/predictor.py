"""Answers a batch of queries with arrays: finds their products, and fuses the evidence."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace
from typing import Self
from weakref import proxy

import numpy as np

from needrate.common.arrays import Flags, Floats, Integers
from needrate.common.lookup import UNKNOWN, UNSEEN, Lookup
from needrate.common.stock import is_on_offer
from needrate.common.values import Names, to_text

from .candidates import CandidateFinder, Candidates, Other
from .document import Document
from .fusion import Fused
from .history.history_reader import read_histories
from .history.tastes import Histories, Tastes
from .listings import Listing
from .queries import DEFAULT_TOP, Ignored, Inputs, Predictions, Query
from .ranking.filters import Filter
from .ranking.ranker import EstimatingRanker, ExactRanker
from .ranking.shortlists import drawn
from .scorer import Scorer

_NAME_SECONDS = 2e-6
_PAST_RATING_SECONDS = 4e-7


class Predictor(Scorer):
    def __init__(self, document: Document) -> None:
        super().__init__(document)
        self._ratings = Lookup(document.ratings.labels)
        self._set_ranker()
        self._set_filter(Filter(self.catalogue, document.attributes_by_column))

    def updated(self, listings: Mapping[str, Listing]) -> Self:
        """A copy that scores products as these say. It shares all that they leave unchanged."""
        predictor: Self = copy(self)
        predictor.catalogue, changed = self.catalogue.updated(listings)
        predictor.featurizer = self.featurizer.updated(predictor.catalogue, changed)
        if not np.array_equal(predictor.featurizer.product_levels, self.featurizer.product_levels):
            predictor._regroup(changed)
        predictor._set_ranker()
        listed = predictor.catalogue.lookup.codes(list(listings))
        predictor._set_filter(self._filter.updated(predictor.catalogue, listed))
        return predictor

    def _set_ranker(self) -> None:
        # A ranker that held this predictor would make a cycle, and keep its arrays in memory.
        scorer = proxy(self)
        self.ranker = (
            EstimatingRanker(self._document, scorer) if self.history else ExactRanker(scorer)
        )
        self._product_names = np.array([*self.catalogue.ids, None], object)

    def _set_filter(self, where: Filter) -> None:
        self._filter, self._finder = where, CandidateFinder(self.catalogue, where)

    def check(self, query: Query) -> None:
        """Raises InvalidCondition if its `where` can't be tested, as `predict` would."""
        (named,), _ = self._named([query])
        self._finder.check(query, named)

    def predict(
        self,
        queries: Sequence[Query],
        repeats: bool = False,
        explorers: Mapping[int, int] | None = None,
    ) -> Predictions:
        """A query about more products than its `top` gets rows for a shortlist of the best.

        With `repeats`, a ranking does not leave out the history's products. `explorers` turns
        exploring on. It has a seed for each query that is to get some random products too.
        """
        codes = self.featurizer.codes([query.profile for query in queries])
        levels, ignored = np.maximum(codes, UNKNOWN), defaultdict[int, Counter[str]](Counter)
        rated = owned = Histories.none(len(queries))
        if (given := [query.history for query in queries]).count(None) < len(queries):
            rated, owned = read_histories(given, self.catalogue.lookup, self._ratings, ignored)
        tastes = self.tastes(levels, rated)

        named, listed = self._named(queries)
        owners, products, current = np.arange(len(queries)), listed, None
        others: dict[int, Other] = {}
        found: dict[int, Candidates] = {}
        is_open = (listed < 0) | np.array([bool(q.where or q.exclude) for q in queries], bool)
        if is_open.any():
            owned = Histories.none(len(queries)) if repeats else owned
            found = self._candidates(queries, named, is_open, owned, ignored)
            self._shortlist(found, levels, tastes, explorers)
            owners, products, others = self._rows(found, listed)
            levels = levels[owners]
        names, known = self._product_names[products].tolist(), products != UNKNOWN
        on_sale, undescribed = self.catalogue.available, None
        available = np.ones(len(products), bool) if on_sale is None else on_sale[products]
        if others:
            rows, offers = list(others), [offer for _, _, offer in others.values()]
            for row, (product, name, _) in others.items():
                names[row] = name if product == UNKNOWN else names[row]
            if any(offers):
                available[rows] = list(map(is_on_offer, offers, available[rows].tolist()))
                current = np.full_like(levels, UNKNOWN)
                current[rows] = self.featurizer.levels(offers)
                undescribed = np.zeros(codes.shape, bool)
                lacks = (current[rows] == UNKNOWN) & (products[rows] == UNKNOWN)[:, None]
                np.logical_or.at(undescribed, owners[rows], lacks)
            described = levels[rows] if current is None else np.maximum(levels, current)[rows]
            own = self.featurizer.of_product & ~self.featurizer.is_id
            known[rows] |= (described[:, own] != UNKNOWN).any(axis=1)
            is_column = Names([*self.catalogue.columns, *self.catalogue.details]).find
            known[rows] |= [any(is_column(str(name)) for name in offer) for offer in offers]

        fused = Fused.joined(list(self.chunks(levels, products, current, tastes, owners)))
        inputs = self._inputs(codes, listed, owners, products, undescribed)
        counted = {at: +counts for at, counts in ignored.items() if counts.total()}
        chances = None if explorers is None else _chances(found, owners)
        barred = np.isin(owners, [at for at, candidates in found.items() if candidates.is_barred])
        return Predictions(
            inputs,
            owners,
            products,
            names,
            known,
            available,
            barred,
            fused,
            tastes,
            counted,
            chances,
        )

    def seconds(self, queries: Sequence[Query]) -> Floats:
        """Roughly how long each query will take, from its numbers of products and past ratings."""
        named, listed = self._named(queries)
        seconds = np.full(len(queries), row := self.row_seconds + _NAME_SECONDS)
        tops = np.ones(len(queries))
        for at in np.flatnonzero(listed == UNKNOWN).tolist():
            if self.catalogue and not to_text(named[at]):
                query = queries[at]
                tops[at] = top = query.top or DEFAULT_TOP
                seconds[at] = (len(query.products or ()) + top) * row + self.ranker.seconds(top)
        if (given := [query.history for query in queries]).count(None) < len(queries):
            lengths = np.array([len(history or ()) for history in given])
            seconds += _PAST_RATING_SECONDS * lengths * (2 + tops)
        return seconds

    def _candidates(
        self,
        queries: Sequence[Query],
        named: Sequence[object],
        is_open: Flags,
        owned: Histories,
        ignored: Ignored,
    ) -> dict[int, Candidates]:
        """Of each query that is not simply about one listed product."""
        starts, ends = owned.starts.tolist(), np.cumsum(owned.counts).tolist()
        return {
            at: self._finder.find(
                at, queries[at], named[at], owned.products[starts[at] : ends[at]], ignored[at]
            )
            for at in np.flatnonzero(is_open).tolist()
        }

    def _shortlist(
        self,
        found: dict[int, Candidates],
        levels: Integers,
        tastes: Tastes | None,
        explorers: Mapping[int, int] | None,
    ) -> None:
        rankings = [one.ranking for one in found.values() if one.ranking]
        if explorers is not None:  # One more shows whether there is anything to explore.
            rankings = [replace(one, top=one.top + 1) for one in rankings]
        shortlists = self.ranker.shortlists(levels, tastes, rankings) if rankings else []
        for ranking, shortlist in zip(rankings, shortlists, strict=True):
            own = found[ranking.customer]
            own.listed = shortlist
            if explorers and (seed := explorers.get(ranking.customer)) is not None:
                more, own.drawn_share = drawn(ranking, len(self.catalogue), shortlist, seed)
                own.listed, own.drawn = np.concatenate([shortlist, more]), len(more)

    def _rows(
        self, found: dict[int, Candidates], listed: Integers
    ) -> tuple[Integers, Integers, dict[int, Other]]:
        """Each row's query and product, and by row, those that a query describes or misnames."""
        counts = np.ones(len(listed), np.intp)
        counts[list(found)] = [len(one.listed) + len(one.others) for one in found.values()]
        owners, starts = (
            np.repeat(np.arange(len(listed)), counts),
            (np.cumsum(counts) - counts).tolist(),
        )
        products = listed[owners]
        others: dict[int, Other] = {}
        for at, one in found.items():
            middle = starts[at] + len(one.listed)
            if len(one.listed):
                products[starts[at] : middle] = one.listed
            others.update(enumerate(one.others, middle))
        products[list(others)] = [product for product, _, _ in others.values()]
        return owners, products, others

    def _named(self, queries: Sequence[Query]) -> tuple[Sequence[object], Integers]:
        """The one product that each query names, if any, and its code."""
        named = [query.product for query in queries]
        if (column := self.catalogue.column) is None:
            return named, np.full(len(named), UNKNOWN)
        codes = self.catalogue.lookup.codes(named)
        if (codes == UNKNOWN).any():
            (own,) = self.featurizer.columns([one.profile for one in queries], [column])
            named = [
                in_profile if code == UNKNOWN and query.products is None else query.product
                for query, code, in_profile in zip(queries, codes.tolist(), own, strict=True)
            ]
            codes = self.catalogue.lookup.codes(named)
        return named, codes

    def _inputs(
        self,
        codes: Integers,
        named: Integers,
        owners: Integers,
        products: Integers,
        undescribed: Flags | None,
    ) -> Inputs:
        """`named` has the code of each query's one product, or UNKNOWN for a ranking.

        `undescribed` has the attributes that some unlisted product of a query was not given.
        """
        featurizer, is_id = self.featurizer, self.featurizer.is_id
        all_listed = np.bincount(owners, products == UNKNOWN, len(codes)) == 0
        unknown = (codes <= UNKNOWN) & ~featurizer.supplied(all_listed)
        if undescribed is not None:
            unknown &= undescribed | ~featurizer.of_product
        unseen = unknown & (codes == UNSEEN)
        if self.catalogue:
            unknown[:, is_id] = unseen[:, is_id] = ~all_listed[:, None]
            codes[:, is_id] = UNSEEN
            featurizer.fill_in(codes, np.maximum(named, UNKNOWN))
            codes[np.ix_(named == UNKNOWN, featurizer.of_product)] = UNKNOWN
        if len(featurizer.names) < len(is_id):
            _, firsts = np.unique(featurizer.column_of, return_index=True)
            unknown, unseen = unknown[:, firsts], unseen[:, firsts]
        return Inputs(codes, unknown, unseen)


def _chances(found: dict[int, Candidates], owners: Integers) -> Floats:
    chances = np.ones(len(owners))
    for at, one in found.items():
        if one.drawn:
            end = owners.searchsorted(at) + len(one.listed)
            chances[end - one.drawn : end] = one.drawn_share
    return chances
