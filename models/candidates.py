"""Which products each query is about."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import compress

import numpy as np

from needrate.common.arrays import Flags, Integers
from needrate.common.lookup import UNKNOWN, Lookup
from needrate.common.values import Names, to_text

from .catalogue import Catalogue
from .queries import DEFAULT_TOP, Query
from .ranking.filters import Filter, Named, Offer
from .ranking.shortlists import Ranking, spare

Other = tuple[int, str | None, Offer]
"""Like `Named`, but a model with no products scores one with no id."""

_NO_PRODUCTS = np.zeros(0, np.intp)


def id_of(product: object, column: str | None) -> str:
    """Of an entry in `products`. An object has it under `id`, the column's name or `product`."""
    if not isinstance(product, Mapping):
        return to_text(product)
    if "id" in product:
        return to_text(product["id"])
    find = Names(map(str, product)).find
    name = find("id") or (column and find(column)) or find("product")
    return to_text(product.get(name))


@dataclass
class Candidates:
    """The products to score in full for one query."""

    listed: Integers = field(default_factory=lambda: _NO_PRODUCTS)
    """Positions in the catalogue, to be scored as they are there."""
    others: list[Other] = field(default_factory=list)
    """Those that are not listed there, or that the query describes."""
    ranking: Ranking | None = None
    """If there are too many to list, which of the catalogue to choose from."""
    drawn: int = 0
    drawn_share: float = 1
    """For exploring, the last of `listed` are drawn at random: how many, and what share of all."""
    is_barred: bool = False
    """Whether it is the query's one `product`, which its `where` or `exclude` rules out."""


class CandidateFinder:
    """`named` is the query's one product, if it has one."""

    def __init__(self, catalogue: Catalogue, where: Filter) -> None:
        self._catalogue, self._filter = catalogue, where

    def check(self, query: Query, named: object) -> None:
        """Raises InvalidCondition if `find` would."""
        names = _names(query, named)
        if query.where and names != []:
            self._filter.check(query.where, self._distinct(names or ()))

    def find(
        self, position: int, query: Query, named: object, owned: Integers, ignored: Counter[str]
    ) -> Candidates:
        """`owned` are the products of its history."""
        top = query.top or DEFAULT_TOP
        if (names := _names(query, named)) is not None:
            products = self._distinct(names)
            passes = self._passing(products, query, ignored)
            if to_text(named):
                candidates = self._among(position, products, top)
                candidates.is_barred = not passes.all()
                return candidates
            return self._among(position, list(compress(products, passes)), top)
        allowed = self._filter.of_catalogue(query.where, ignored) if query.where else None
        if not self._catalogue:
            return Candidates(others=[(UNKNOWN, None, {})])
        if (available := self._catalogue.available) is not None:
            allowed = available[:-1] if allowed is None else allowed & available[:-1]
        if query.exclude:
            excluded = self._catalogue.lookup.codes(query.exclude)
            ignored["exclude_product"] += int((excluded < 0).sum())
            owned = np.concatenate([owned, excluded[excluded >= 0]])
        return Candidates(ranking=Ranking(position, top, owned, allowed))

    def _distinct(self, products: Sequence[object]) -> list[Named]:
        names = [id_of(product, self._catalogue.column) for product in products]
        codes = np.maximum(self._catalogue.lookup.codes(names), UNKNOWN).tolist()
        distinct = {
            name if code == UNKNOWN else code: (code, name, one if isinstance(one, Mapping) else {})
            for code, name, one in zip(codes, names, products, strict=True)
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
            return Candidates(listed, others)
        allowed = np.zeros(len(self._catalogue), bool)
        allowed[in_stock] = True
        return Candidates(others=others, ranking=Ranking(position, top, _NO_PRODUCTS, allowed))


def _names(query: Query, named: object) -> Sequence[object] | None:
    """None for a ranking of the whole catalogue."""
    return [named] if to_text(named) else query.products
