"""Which products each query is about."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from .attributes import UNKNOWN, Integers
from .catalogue import Catalogue
from .queries import DEFAULT_TOP, Query
from .ranking.filters import Filter
from .ranking.shortlists import Ranking, spare
from .values import Names, to_text

Offer = Mapping[str, object]
"""A product as a query describes it: its id, and attributes such as today's price."""
Other = tuple[int, str | None, Offer]
"""A product's position in the catalogue or UNKNOWN, its id, and what the query says of it."""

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


class CandidateFinder:
    def __init__(self, catalogue: Catalogue, where: Filter) -> None:
        self._catalogue, self._filter = catalogue, where

    def find(
        self, position: int, query: Query, named: object, owned: Integers, ignored: Counter[str]
    ) -> Candidates:
        """`named` is the query's one product, if any, and `owned` are those of its history."""
        top = query.top or DEFAULT_TOP
        if name := to_text(named):
            return self._by_name(position, [name], top)
        if query.products is not None:
            return self._by_name(position, query.products, top)
        if not self._catalogue:
            return Candidates(others=[(UNKNOWN, None, {})])
        allowed = None if query.where is None else self._filter.allowed(query.where, ignored)
        if (available := self._catalogue.available) is not None:
            allowed = available[:-1] if allowed is None else allowed & available[:-1]
        if query.exclude is not None:
            owned = np.concatenate([owned, self._excluded(query.exclude, ignored)])
        return Candidates(ranking=Ranking(position, top, owned, allowed))

    def _by_name(self, position: int, products: Sequence[object], top: int) -> Candidates:
        names = [id_of(product, self._catalogue.column) for product in products]
        codes = np.maximum(self._catalogue.lookup.codes(names), UNKNOWN).tolist()
        distinct = {
            name if code == UNKNOWN else code: (code, name, one if isinstance(one, Mapping) else {})
            for code, name, one in zip(codes, names, products, strict=True)
            if name
        }
        others = [one for one in distinct.values() if one[0] == UNKNOWN or one[2]]
        listed = np.array(
            [code for code, _, offer in distinct.values() if code >= 0 and not offer], np.intp
        )
        available = self._catalogue.available
        in_stock = listed if available is None else listed[available[listed]]
        if len(listed) <= spare(top) or len(in_stock) < top:
            return Candidates(listed, list(others))
        allowed = np.zeros(len(self._catalogue), bool)
        allowed[in_stock] = True
        return Candidates(
            others=list(others), ranking=Ranking(position, top, _NO_PRODUCTS, allowed)
        )

    def _excluded(self, exclude: object, ignored: Counter[str]) -> Integers:
        if not isinstance(exclude, list) or any(isinstance(one, dict | list) for one in exclude):
            ignored["exclude_shape"] += 1
            return _NO_PRODUCTS
        positions = self._catalogue.lookup.codes(exclude)
        ignored["exclude_product"] += int((positions < 0).sum())
        return positions[positions >= 0]
