"""Explore: now and then put first a product that the model would not have, to see it rated."""

import hashlib
from collections.abc import Mapping, Sequence

import msgspec
import numpy as np

from needrate.common.arrays import Flags, Floats, Integers

from .candidates import Candidates, Entries
from .query import Query

MOST_DRAWN = 200

_EVEN_SHARE = 0.4
"""Of exploring, this much ignores the model, which may be sure and wrong."""
_TEMPERATURE = 0.2


class Exploration:
    """Whether a query explores, and what it draws, follow from its ids alone."""

    def __init__(self, queries: Sequence[Query], share: float) -> None:
        self._share, self._seeds = share, dict[int, int]()
        # A product from beyond one page would come again on another.
        self._paged = {at for at, query in enumerate(queries) if query.offset is not None}
        for at, query in enumerate(queries):
            if query.product is None and at not in self._paged:
                ids = msgspec.json.encode((query.customer_id, query.event_id))
                digest = hashlib.blake2b(ids, digest_size=16).digest()
                if int.from_bytes(digest[:8]) < share * 2**64:
                    self._seeds[at] = int.from_bytes(digest[8:])

    def draw(self, found: Mapping[int, Candidates], size: int) -> None:
        """Adds to each exploring shortlist some random others of the catalogue's `size`."""
        for at, seed in self._seeds.items():
            if (candidates := found.get(at)) and candidates.ranking:
                is_open = candidates.ranking.open_among(size)
                is_open[candidates.listed] = False
                if len(others := np.flatnonzero(is_open)) > MOST_DRAWN:
                    candidates.drawn_share = MOST_DRAWN / len(others)
                    others = np.random.default_rng(seed).choice(others, MOST_DRAWN, False)
                candidates.listed = np.concatenate([candidates.listed, others])
                candidates.drawn = len(others)

    def choose(
        self,
        entries: Entries,
        ranked: Sequence[Integers],
        tops: Integers,
        values: Floats,
        uncertainty: Floats,
    ) -> tuple[list[list[int]], Floats, Flags]:
        """From each query's rows in order, those shown. By row, its propensity and if it explores.

        The product comes from beyond the list, whose last then makes way. If the list has all that
        there are, only their order changes.
        """
        is_fit, lists = ~entries.unfit, []
        propensities, is_explored = np.ones(len(is_fit)), np.zeros(len(is_fit), bool)
        for at, (rows, top) in enumerate(zip(ranked, tops.tolist(), strict=True)):
            listed, beyond = rows[:top].tolist(), rows[top:][is_fit[rows[top:]]]
            others = beyond if len(beyond) else rows[1:][is_fit[rows[1:]]]
            if listed and at in self._seeds and len(others):
                weights = _weights(values[others], uncertainty[others])
                pick = np.random.default_rng([self._seeds[at], 1]).choice(len(others), p=weights)
                listed = [first := others[pick], *(row for row in listed if row != first)][:top]
                if len(beyond):
                    propensities[first] = self._share * weights[pick] * entries.chances[first]
                is_explored[first] = True
            elif listed and len(beyond) and at not in self._paged:
                propensities[listed[-1]] = 1 - self._share
            lists.append(listed)
        return lists, propensities, is_explored


def _weights(values: Floats, uncertainty: Floats) -> Floats:
    """Higher where a rating is uncertain, and would be high if that turned out well."""
    spreads = np.sqrt(uncertainty) / 2
    upper_bounds = np.minimum(values + spreads, 1)
    promise = (spreads + 0.01) * np.exp(upper_bounds / _TEMPERATURE)
    weights: Floats = _EVEN_SHARE / len(values) + (1 - _EVEN_SHARE) * promise / promise.sum()
    return weights
