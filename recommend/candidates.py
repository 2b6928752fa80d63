"""Filter: which products each query may get."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from needrate.common.arrays import Flags, Floats, Integers
from needrate.common.lookup import UNKNOWN, Lookup
from needrate.common.stock import is_on_offer
from needrate.common.values import Names, to_text

from .catalogue import TITLE, Catalogue, cell_of, id_of
from .filters import Filter, Named, Offer
from .interface import Features
from .query import DEFAULT_TOP, Ignored, InvalidQuery, Query
from .retrieval import Ranking, spare

Other = tuple[int, str | None, Offer]
"""Like `Named`, but a model with no products scores one with no id."""

LeftOut = Callable[[int], Integers]
"""From a query's position, to the products that its customer must not be shown."""

_NO_PRODUCTS = np.zeros(0, np.intp)


@dataclass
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

    def named(self, ids: Sequence[str]) -> list[Named]:
        """In the order of their rows."""
        listed: list[Named] = [(at, ids[at], {}) for at in self.listed.tolist()]
        return listed + [(at, name or "", offer) for at, name, offer in self.others]


class Entries(NamedTuple):
    """Arrays with a row for each query and product, in the queries' order."""

    queries: Integers
    """The position of each row's query."""
    products: Integers
    """A position in the catalogue, or UNKNOWN."""
    names: NDArray[Any]
    titles: NDArray[Any]
    """What the query calls a product that has no title in the catalogue, or else None."""
    known: Flags
    """Whether the catalogue lists the product, or the query describes it."""
    available: Flags
    unfit: Flags
    """Whether it is sold out, or likely to be a mistake for another id."""
    barred: Flags
    """Whether it is the query's one `product`, which its `where` or `exclude` rules out."""
    chances: Floats
    """The probability that the row is here at all, which is 1 unless the lists explore."""
    boosts: Floats
    sinkings: Floats
    """What boosts and rotation add to its score."""
    pinned: Flags

    def take(self, rows: Integers) -> "Entries":
        return Entries._make(array[rows] for array in self)


class CandidateFinder:
    def __init__(
        self, catalogue: Catalogue, features: Features, where: Filter, has_variants: bool
    ) -> None:
        self._has_variants = has_variants
        self._catalogue, self._features, self._filter = catalogue, features, where
        self._names = np.array([*catalogue.ids, None], object)

    def check(self, query: Query) -> list[Named] | None:
        """Gives the products that it names, or None for a ranking of the whole catalogue."""
        for position, product in enumerate(query.products or ()):
            if isinstance(product, dict) and not id_of(product, self._catalogue.column):
                raise InvalidQuery(
                    f'`$.products[{position}]` has no id; write it as {{"id": "x", "price": 9.5}}'
                )
        (named,), _ = self.named([query])
        if (names := _names(query, named)) is None:
            self._filter.check(query.where or {}, ())
            return None
        products = self._distinct(names) if query.where or query.rules else []
        if products:
            self._filter.check(query.where or {}, products)
        return products

    def named(self, queries: Sequence[Query]) -> tuple[Sequence[object], Integers]:
        """The one product that each query names, if any, and its code."""
        named = [query.product for query in queries]
        if (column := self._catalogue.column) is None:
            return named, np.full(len(named), UNKNOWN)
        codes = self._catalogue.lookup.codes(named)
        if (codes == UNKNOWN).any():
            (cells,) = self._features.columns([query.profile for query in queries], [column])
            named = [
                in_profile if code == UNKNOWN and query.products is None else query.product
                for query, code, in_profile in zip(queries, codes.tolist(), cells, strict=True)
            ]
            codes = self._catalogue.lookup.codes(named)
        return named, codes

    def find(
        self, queries: Sequence[Query], left_out: LeftOut, ignored: Ignored
    ) -> tuple[Integers, dict[int, Candidates]]:
        """The code of each query's one product, and by position, the candidates of the others."""
        named, codes = self.named(queries)
        is_filtered = np.array(
            [bool(query.where or query.exclude or query.rules) for query in queries], bool
        )
        if not (positions := np.flatnonzero((codes < 0) | is_filtered).tolist()):
            return codes, {}
        return codes, {
            at: self._find(at, queries[at], named[at], left_out, ignored[at]) for at in positions
        }

    def entries(
        self, levels: Integers, named: Integers, found: Mapping[int, Candidates]
    ) -> tuple[Entries, Integers | None]:
        """The candidates as rows, and their levels as queries offer them, if any does."""
        counts = np.ones(len(named), np.intp)
        counts[list(found)] = [len(some.listed) + len(some.others) for some in found.values()]
        queries = np.arange(len(named)).repeat(counts)
        products, chances = named[queries], np.ones(len(queries))
        barred, others = np.zeros(len(queries), bool), dict[int, Other]()
        starts = (counts.cumsum() - counts).tolist()
        for at, candidates in found.items():
            end = starts[at] + len(candidates.listed)
            if len(candidates.listed):
                products[starts[at] : end] = candidates.listed
            if candidates.drawn:
                chances[end - candidates.drawn : end] = candidates.drawn_share
            if candidates.is_barred:
                barred[starts[at]] = True
            others.update(enumerate(candidates.others, end))
        rows, offered, catalogue = list(others), None, self._catalogue
        products[rows] = [product for product, _, _ in others.values()]
        names, known, on_sale = self._names[products], products != UNKNOWN, catalogue.available
        available = np.ones(len(products), bool) if on_sale is None else on_sale[products]
        titles = np.empty(len(products), object)
        if others:
            names[~known] = [name for product, name, _ in others.values() if product == UNKNOWN]
            offers, described = [offer for _, _, offer in others.values()], levels[queries[rows]]
            if any(offers):
                titles[rows] = [
                    self._title(product, offer) for product, _, offer in others.values()
                ]
                available[rows] = list(map(is_on_offer, offers, available[rows].tolist()))
                offered = np.full((len(products), levels.shape[1]), UNKNOWN)
                offered[rows] = np.maximum(self._features.codes(offers), UNKNOWN)
                described = np.maximum(described, offered[rows])
            is_column = Names([*catalogue.columns, *catalogue.details]).find
            known[rows] |= self._features.describes(described)
            known[rows] |= [any(is_column(str(name)) for name in offer) for offer in offers]
            if catalogue.title_column:
                known[rows] |= titles[rows].astype(bool)
        unfit = catalogue.unfit(known, available)
        arrays = queries, products, names, titles, known, available, unfit, barred, chances
        boosts, sinkings = np.zeros((2, len(queries)))
        return Entries(*arrays, boosts, sinkings, np.zeros_like(barred)), offered

    def _title(self, position: int, offer: Offer) -> str | None:
        catalogue = self._catalogue
        if position != UNKNOWN and catalogue.titles and catalogue.titles[position]:
            return None
        is_title = (name for name in offer if catalogue.reader.column_of(str(name)) == TITLE)
        return next(filter(None, (cell_of(offer[name]) for name in is_title)), None)

    def _find(
        self, position: int, query: Query, named: object, left_out: LeftOut, ignored: Counter[str]
    ) -> Candidates:
        top = query.top or DEFAULT_TOP
        if (names := _names(query, named)) is not None:
            products = self._distinct(names)
            passes = self._passing(products, query, ignored)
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
        allowed = self._filter.of_catalogue(query.where, ignored) if query.where else None
        if not self._catalogue:
            return Candidates(top, others=[(UNKNOWN, None, {})])
        if (available := self._catalogue.available) is not None:
            allowed = available[:-1] if allowed is None else allowed & available[:-1]
        closed = left_out(position)
        if query.exclude:
            excluded = self._catalogue.lookup.codes(query.exclude)
            ignored["exclude_product"] += int((excluded < 0).sum())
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
    return [named] if to_text(named) else query.products
