"""One list under its rules: what they add to scores, and which products it then holds.

Products are picked one at a time, so a longer list begins with a shorter one. That is what lets
`offset` give the next page.
"""

import math
from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from needrate.common.arrays import Floats, Integers
from needrate.common.lookup import UNKNOWN, Lookup

from .catalogue import Catalogue
from .choosing import Chooser
from .filters import Filter, Named
from .objective import Objective
from .query import DEFAULT_TOP, Query
from .retrieval import Best, Ranking
from .rules import Rules

Group = tuple[str | None, Hashable]
"""A column and one of its values, or None and the head of a family of variants."""

_NO_RULES = Rules()
_MOST_FOR_VARIETY = 2000
_PENALTY = 6
"""At a variety of a half, what a product loses for being just like one that is listed."""


@dataclass(frozen=True)
class Picks:
    rows: list[int]
    """In order, without the pinned."""
    pins: dict[int, int]
    """By place in the list, from 0."""
    full: set[Group]
    """Those that have as many products as they may."""


@dataclass(frozen=True)
class Page:
    rows: list[int]
    """The unpinned ones of the page, and then others that would break no cap beside them."""
    count: int
    """How many of those are shown."""
    pins: dict[int, int]
    """By place in the page."""


class Arrangement:
    def __init__(
        self, query: Query, catalogue: Catalogue, where: Filter, chooser: Chooser | None
    ) -> None:
        self._rules: Rules = query.rules or _NO_RULES
        self._catalogue, self._filter, self._chooser = catalogue, where, chooser
        self._heads = chooser.heads if chooser else None
        self._offset, self._passed_over = query.offset or 0, query.passed_over or {}
        self._length = self._offset + (query.top or DEFAULT_TOP)
        self._caps = dict(self._rules.at_most)

    def check(self, named: Sequence[Named]) -> None:
        for at, boost in enumerate(self._rules.boost):
            self._filter.check(boost.where, named, f"rules.boost[{at}].where")
        self._filter.check(dict.fromkeys(self._caps), named, "rules.at_most")

    def boosts(self, named: Sequence[Named] | None, ignored: Counter[str]) -> Floats:
        """Of these products, or of the whole catalogue."""
        boosts = np.zeros(len(self._catalogue if named is None else named))
        for boost in self._rules.boost:
            if named is None:
                meets = self._filter.of_catalogue(boost.where, ignored)
            else:
                meets = self._filter.of_named(boost.where, named, ignored)
            boosts[meets] += math.log(boost.by)
        return boosts

    def sinkings(self, products: Integers | None) -> Floats:
        """What rotation takes from these products, or from each in the catalogue."""
        sinkings = np.zeros(len(self._catalogue) + 1)
        if rotation := self._rules.rotate:
            positions = np.maximum(self._catalogue.lookup.codes(list(self._passed_over)), UNKNOWN)
            times = np.array(list(self._passed_over.values())) - rotation.after + 1
            sinkings[positions] = np.maximum(times, 0) * math.log(rotation.by)
            sinkings[UNKNOWN] = 0
        return sinkings[:-1] if products is None else sinkings[products]

    def shortlist(
        self, ranking: Ranking, objective: Objective, best: Callable[[Ranking], Best], more: int
    ) -> Integers:
        """The products of the catalogue that the list will hold, and `more` after them."""
        if self._rules.boost or self._rules.rotate:
            ranking = replace(ranking, shifts=self.boosts(None, Counter()) + self.sinkings(None))
        is_open, length = ranking.open_among(len(self._catalogue)), self._length + more
        pinned = self._catalogue.lookup.codes([pin.product for pin in self._rules.pin])
        pool = np.unique(pinned[pinned >= 0])
        pool, values = pool[is_open[pool]], np.zeros(0)
        if len(pool):
            only_pins = np.isin(np.arange(len(is_open)), pool)
            pool, values = best(replace(ranking, top=len(pool), allowed=only_pins))
        count = length * (3 if self._caps or self._rules.variety or self._heads is not None else 1)
        while True:
            is_open[pool] = False
            found, worth = best(replace(ranking, top=count, allowed=is_open))
            pool, values = np.append(pool, found), np.append(values, worth)
            order = objective.order(values, pool)
            pool, values = pool[order], values[order]
            # No product outside the pool is worth more than the last that was found.
            least = worth.min() if len(found) == count else -math.inf
            named: list[Named] = [(at, self._catalogue.ids[at], {}) for at in pool.tolist()]
            is_final = least == -math.inf or len(pool) > _MOST_FOR_VARIETY + length
            picks = self._pick(named, values, length, least, is_final)
            if least == -math.inf or len(picks.rows) >= _unpinned(picks, length):
                return pool[[*picks.rows, *picks.pins.values()]]
            for column in self._caps:
                full = [value for name, value in picks.full if name == column]
                is_open &= ~self._filter.having(column, full)
            if self._heads is not None:
                heads = np.array([head for name, head in picks.full if name is None])
                is_open &= ~np.isin(self._heads, heads)
            count = min(2 * count, _MOST_FOR_VARIETY)

    def page(self, named: Sequence[Named], values: Floats, ignored: Counter[str]) -> Page:
        """From the products in order. One that can't be sold has the value minus infinity."""
        picks = self._pick(named, values, self._length, -math.inf, True)
        ignored["pin"] += len(self._rules.pin) - len(picks.pins)
        whole = list(picks.rows)
        for place, row in sorted(picks.pins.items()):
            whole.insert(place, row)
        shown, pinned = whole[self._offset : self._length], set(picks.pins.values())
        rows, taken = [row for row in shown if row not in pinned], set(whole)
        spare = [
            row
            for row, groups in enumerate(self._groups(named))
            if row not in taken and picks.full.isdisjoint(groups)
        ]
        pins = {place: row for place, row in enumerate(shown) if row in pinned}
        return Page(rows + spare, len(rows), pins)

    def _pick(
        self, named: Sequence[Named], values: Floats, length: int, least: float, is_final: bool
    ) -> Picks:
        """It stops where a product worth `least`, which is not among these, could be next."""
        groups, counts, picks = self._groups(named), Counter[Group](), Picks([], {}, set())
        products = np.array([position for position, _, _ in named], np.intp)
        is_left, penalties = np.ones(len(named), bool), np.zeros(len(named))
        variety = self._rules.variety

        def take(row: int) -> None:
            counts.update(groups[row])
            picks.full.update(each for each in groups[row] if counts[each] == self._most(each))
            if variety and self._chooser and products[row] != UNKNOWN:
                weight = _PENALTY * variety / max(1 - variety, 0.01)
                likeness = self._chooser.likeness(products[row], products)
                np.maximum(penalties, weight * likeness, out=penalties)

        for place, row in self._pinned(named):
            if is_left[row] and values[row] > -math.inf and picks.full.isdisjoint(groups[row]):
                while place in picks.pins:
                    place += 1
                picks.pins[place], is_left[row] = row, False
                take(row)
        while len(picks.rows) < _unpinned(picks, length) and is_left.any():
            rows = np.flatnonzero(is_left)
            row = int(rows[(values - penalties)[rows].argmax()] if variety else rows[0])
            if picks.full.isdisjoint(groups[row]):
                if values[row] - (0 if is_final else penalties[row]) < least:
                    break
                picks.rows.append(row)
                take(row)
            is_left[row] = False
        return picks

    def _most(self, group: Group) -> int:
        return 1 if group[0] is None else self._caps[group[0]]

    def _pinned(self, named: Sequence[Named]) -> list[tuple[int, int]]:
        """Each pin's place and row, if its product is here."""
        if not (pins := sorted(self._rules.pin, key=lambda pin: pin.at)):
            return []
        ids = [self._catalogue.spelling(pin.product) for pin in pins]  # type: ignore[arg-type]
        rows = Lookup([name for _, name, _ in named]).codes(ids).tolist()
        return [(pin.at - 1, row) for pin, row in zip(pins, rows, strict=True) if row >= 0]

    def _groups(self, named: Sequence[Named]) -> list[list[Group]]:
        by_column: Mapping[str, list[list[Hashable]]] = {
            column: self._filter.keys_of(column, named) for column in self._caps
        }
        groups: list[list[Group]] = [
            [(column, key) for column, keys in by_column.items() for key in keys[row]]
            for row in range(len(named))
        ]
        for each, (product, _, _) in zip(groups, named, strict=True):
            if self._heads is not None and product != UNKNOWN:
                each.append((None, int(self._heads[product])))
        return groups


def _unpinned(picks: Picks, length: int) -> int:
    return length - sum(place < length for place in picks.pins)
