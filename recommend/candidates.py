"""Filter: which products each query may get."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import NamedTuple

import numpy as np

from needrate.common.arrays import Flags, Floats, Integers, IntegerTable
from needrate.common.kernels import kernel
from needrate.common.lookup import UNKNOWN, Lookup
from needrate.common.stock import is_on_offer
from needrate.common.values import Names, to_text

from .catalogue import TITLE, Catalogue, cell_of, id_of
from .filters import Filter, Named, Offer
from .interface import Features
from .query import DEFAULT_TOP, Ignored, InvalidQuery, Query
from .retrieval import Ranking, spare
from .scores import NOTHING

Other = tuple[int, str | None, Offer]
"""Like `Named`, but a model with no products scores one with no id."""

LeftOut = Callable[[int], Integers]
"""From a query's position, to the products that its customer must not be shown."""

_NO_PRODUCTS, _ALL = np.zeros(0, np.intp), np.zeros(0, bool)


@dataclass(slots=True)
class Candidates:
    """The products to score in full for a query that is not simply about one listed product."""

    top: int
    listed: Integers = field(default_factory=lambda: _NO_PRODUCTS)
    """Positions in the catalogue, to be scored as they are there."""
    others: list[Other] = field(default_factory=list)
    """Those that are not listed there, or that the query describes."""
    ranking: Ranking | None = None
    """If there are too many to list, which of the catalogue to retrieve them from."""
    drawn: int = 0
    drawn_share: float = 1
    """For exploring, the last of `listed` are drawn at random: how many, and what share of all."""
    is_barred: bool = False

    @property
    def is_final(self) -> bool:
        """Whether, with no rules, its rows are its list."""
        return not self.others if self.ranking else len(self.listed) + len(self.others) <= 1

    def named(self, ids: Sequence[str]) -> list[Named]:
        """In the order of their rows."""
        listed: list[Named] = [(at, ids[at], {}) for at in self.listed.tolist()]
        return listed + [(at, name or "", offer) for at, name, offer in self.others]


class Described(NamedTuple):
    """A product that the catalogue does not list, or that its query describes."""

    name: str | None
    title: str | None
    """What the query calls it, if the catalogue has no title."""
    offer: Offer
    is_listed: bool
    is_known: bool
    """Whether it is listed, or the query says something of it that the model reads."""


class Entries(NamedTuple):
    """Arrays with a row for each query and product, in the queries' order."""

    queries: Integers
    """The position of each row's query."""
    products: Integers
    """A position in the catalogue, or UNKNOWN."""
    described: Integers
    """A position among the `Described`, or NOTHING."""
    offered: IntegerTable
    """Its levels as its query gives them. If no query does, there are no columns."""
    available: Flags
    unfit: Flags
    """Whether it is sold out, or likely to be a mistake for another id."""
    ruled_out: Flags
    """Whether it is unfit, or the query's one `product` which its `where` or `exclude` bars."""
    chances: Floats
    """The probability that the row is here at all, which is 1 unless the lists explore."""
    boosts: Floats
    sinkings: Floats
    """What boosts and rotation add to its score."""
    pinned: Flags

    def take(self, rows: Integers) -> "Entries":
        return Entries._make(array[rows] for array in self)

    def unlisted(self, described: Sequence[Described]) -> list[Described]:
        """The UNKNOWN products in turn."""
        rows = self.described[self.products == UNKNOWN].tolist() if described else ()
        return [described[at] for at in rows]


@kernel
def entries_of(named: Integers, lists: IntegerTable, listed: Integers, on_sale: Flags) -> Entries:
    """`lists` has rows of a query, how many of `listed` are its, and how many others follow those.

    Any other query has the product that it `named`. If `on_sale` is empty, all are.
    """
    rows = len(named)
    for at in range(len(lists)):
        rows += lists[at, 1] + lists[at, 2] - 1
    whole, flags, sums = (
        np.empty((3, rows), np.intp),
        np.zeros((4, rows), np.bool_),
        np.zeros((3, rows)),
    )
    row = at = taken = 0
    for query in range(len(named)):
        is_list = at < len(lists) and lists[at, 0] == query
        for place in range(lists[at, 1] + lists[at, 2] if is_list else 1):
            product = UNKNOWN if is_list else named[query]
            if is_list and place < lists[at, 1]:
                product, taken = listed[taken], taken + 1
            whole[0, row], whole[1, row], whole[2, row], sums[0, row] = query, product, NOTHING, 1
            flags[0, row] = not len(on_sale) or on_sale[product]
            flags[1, row] = flags[2, row] = not flags[0, row]
            row += 1
        at += is_list
    offered = np.empty((rows, 0), np.intp)
    return Entries(
        whole[0],
        whole[1],
        whole[2],
        offered,
        flags[0],
        flags[1],
        flags[2],
        sums[0],
        sums[1],
        sums[2],
        flags[3],
    )


class CandidateFinder:
    def __init__(
        self, catalogue: Catalogue, features: Features, where: Filter, has_variants: bool
    ) -> None:
        self._has_variants = has_variants
        self._catalogue, self._features, self._filter = catalogue, features, where
        self._on_sale = None if catalogue.available is None else catalogue.available[:-1]

    def check(self, query: Query) -> list[Named] | None:
        """Gives the products that it names, or None for a ranking of the whole catalogue."""
        for position, product in enumerate(query.products or ()):
            if isinstance(product, dict) and not id_of(product, self._catalogue.column):
                raise InvalidQuery(
                    f'`$.products[{position}]` has no id; write it as {{"id": "x", "price": 9.5}}'
                )
        (named,) = self.named([query])
        if (names := _names(query, named)) is None:
            self._filter.check(query.where or {}, ())
            return None
        products = self._distinct(names) if query.where or query.rules else []
        if products:
            self._filter.check(query.where or {}, products)
        return products

    def named(self, queries: Sequence[Query]) -> list[object]:
        """The one product that each query names, if any."""
        named = [query.product for query in queries]
        if (column := self._catalogue.column) is None:
            return named
        if None in named or "" in map(to_text, named):
            (cells,) = self._features.columns([query.profile for query in queries], [column])
            named = [
                in_profile if query.products is None and (own is None or not to_text(own)) else own
                for query, own, in_profile in zip(queries, named, cells, strict=True)
            ]
        return named

    def codes(self, named: Sequence[object]) -> Integers:
        catalogue = self._catalogue
        return catalogue.lookup.codes(named) if catalogue.column else np.full(len(named), UNKNOWN)

    def find(
        self, queries: Sequence[Query], left_out: LeftOut, ignored: Ignored
    ) -> tuple[Integers, dict[int, Candidates]]:
        """The code of each query's one product, and by position, the candidates of the others."""
        codes = self.codes(named := self.named(queries))
        return codes, {
            at: self._find(at, query, named[at], left_out, ignored)
            for at, (query, code) in enumerate(zip(queries, codes.tolist(), strict=True))
            if code < 0 or query.where or query.exclude or query.rules
        }

    def entries(
        self, levels: IntegerTable, named: Integers, found: Mapping[int, Candidates]
    ) -> tuple[Entries, list[Described]]:
        sizes = [(at, len(some.listed), len(some.others)) for at, some in found.items()]
        listed = np.concatenate([_NO_PRODUCTS, *(some.listed for some in found.values())])
        on_sale = _ALL if self._catalogue.available is None else self._catalogue.available
        entries = entries_of(named, np.array(sizes, np.intp).reshape(-1, 3), listed, on_sale)
        others, barred = dict[int, Other](), []
        for at, candidates in found.items():
            if candidates.others or candidates.drawn or candidates.is_barred:
                end = (start := int(entries.queries.searchsorted(at))) + len(candidates.listed)
                entries.chances[end - candidates.drawn : end] = candidates.drawn_share
                others.update(enumerate(candidates.others, end))
                barred += [start] * candidates.is_barred
        entries, described = self._described(entries, levels, others) if others else (entries, [])
        if barred:
            entries.ruled_out[barred] = True
        return entries, described

    def _described(
        self, entries: Entries, levels: IntegerTable, others: Mapping[int, Other]
    ) -> tuple[Entries, list[Described]]:
        """`others` is by row."""
        catalogue, rows = self._catalogue, list(others)
        products, _, offers = zip(*others.values(), strict=True)
        entries.products[rows], entries.described[rows] = products, np.arange(len(rows))
        available, titles = np.ones(len(rows), bool), [None] * len(rows)
        if catalogue.available is not None:
            available = catalogue.available[entries.products[rows]]
        given = levels[entries.queries[rows]]
        if any(offers):
            titles = list(map(self._title, products, offers))  # type: ignore[arg-type]
            available = np.array(list(map(is_on_offer, offers, available.tolist())))
            entries = entries._replace(
                offered=np.full((len(entries.queries), levels.shape[1]), UNKNOWN)
            )
            entries.offered[rows] = np.maximum(self._features.codes(offers), UNKNOWN)
            given = np.maximum(given, entries.offered[rows])
        is_column = Names([*catalogue.columns, *catalogue.details]).find
        known = (entries.products[rows] != UNKNOWN) | self._features.describes(given)
        known |= [any(is_column(str(name)) for name in offer) for offer in offers]
        if catalogue.title_column:
            known |= list(map(bool, titles))
        entries.available[rows] = available
        entries.unfit[rows] = entries.ruled_out[rows] = catalogue.unfit(known, available)
        spelt = (name if at == UNKNOWN else catalogue.ids[at] for at, name, _ in others.values())
        flags = (entries.products[rows] != UNKNOWN).tolist(), known.tolist()
        return entries, list(map(Described, spelt, titles, offers, *flags))

    def _title(self, position: int, offer: Offer) -> str | None:
        catalogue = self._catalogue
        if position != UNKNOWN and catalogue.titles and catalogue.titles[position]:
            return None
        is_title = (name for name in offer if catalogue.reader.column_of(str(name)) == TITLE)
        return next(filter(None, (cell_of(offer[name]) for name in is_title)), None)

    def _find(
        self, position: int, query: Query, named: object, left_out: LeftOut, ignored: Ignored
    ) -> Candidates:
        top = query.top or DEFAULT_TOP
        if (names := _names(query, named)) is not None:
            products = self._distinct(names)
            passes = self._passing(products, query, ignored[position])
            if to_text(named):
                candidates = self._among(position, products, top)
                candidates.is_barred = not passes.all()
                return candidates
            products = list(compress(products, passes))
            # Rules may reach any of them, so then all are scored.
            is_ruled = query.rules or query.offset or self._has_variants
            return replace(
                self._among(position, products, len(products) if is_ruled else top), top=top
            )
        allowed = self._on_sale
        if query.where:
            meets = self._filter.of_catalogue(query.where, ignored[position])
            allowed = meets if allowed is None else meets & allowed
        if not self._catalogue.ids:
            return Candidates(top, others=[(UNKNOWN, None, {})])
        closed = left_out(position)
        if query.exclude:
            excluded = self._catalogue.lookup.codes(query.exclude)
            ignored[position]["exclude_product"] += int((excluded < 0).sum())
            closed = np.concatenate([closed, excluded[excluded >= 0]])
        return Candidates(top, ranking=Ranking(position, top, closed, allowed))

    def _distinct(self, products: Sequence[object]) -> list[Named]:
        names = [id_of(product, self._catalogue.column) for product in products]
        codes = np.maximum(self._catalogue.lookup.codes(names), UNKNOWN).tolist()
        offers = (product if isinstance(product, Mapping) else {} for product in products)
        distinct = {
            name if code == UNKNOWN else code: (code, name, offer)
            for code, name, offer in zip(codes, names, offers, strict=True)
            if name
        }
        return list(distinct.values())

    def _passing(self, products: list[Named], query: Query, ignored: Counter[str]) -> Flags:
        passes = np.ones(len(products), bool)
        if query.where and products:
            passes = self._filter.of_named(query.where, products, ignored)
        if query.exclude:
            positions = np.array([position for position, _, _ in products], np.intp)
            excluded = self._catalogue.lookup.codes(query.exclude)
            passes &= ~np.isin(positions, excluded[excluded >= 0])
            unlisted = np.flatnonzero(positions == UNKNOWN)
            found = Lookup([products[at][1] for at in unlisted]).codes(query.exclude)
            passes[unlisted[found[found >= 0]]] = False
            ignored["exclude_product"] += int(((excluded < 0) & (found < 0)).sum())
        return passes

    def _among(self, position: int, products: list[Named], top: int) -> Candidates:
        others: list[Other] = [
            (code, name, offer) for code, name, offer in products if code == UNKNOWN or offer
        ]
        listed = np.array([code for code, _, offer in products if code >= 0 and not offer], np.intp)
        available = self._catalogue.available
        in_stock = listed if available is None else listed[available[listed]]
        if len(listed) <= spare(top) or len(in_stock) < top:
            return Candidates(top, listed, others)
        allowed = np.zeros(len(self._catalogue), bool)
        allowed[in_stock] = True
        return Candidates(top, others=others, ranking=Ranking(position, top, _NO_PRODUCTS, allowed))


def _names(query: Query, named: object) -> Sequence[object] | None:
    """None for a ranking of the whole catalogue."""
    return [named] if named is not None and to_text(named) else query.products
