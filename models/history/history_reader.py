"""Reads the `history` of queries."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import reduce
from itertools import islice
from operator import iadd
from typing import Any

import numpy as np

from needrate.common.arrays import Flags
from needrate.common.lookup import UNSEEN, Lookup

from .packed import PackedHistory
from .tastes import Histories

MAX_HISTORY = 10_000

_AT_ONCE = 64  # So that their ids are still in the processor's cache when they are looked up.


def read_histories(
    given: Sequence[Mapping[str, object] | PackedHistory | None],
    products: Lookup,
    ratings: Lookup,
    ignored: Mapping[int, Counter[str]],
) -> tuple[Histories, Histories]:
    """The usable ratings, and all the known products, rated or not. The rest is counted."""
    entries: list[Any] = []
    for position, history in enumerate(given):
        if isinstance(history, dict) and (excess := len(history) - MAX_HISTORY) > 0:
            ignored[position]["history_over_limit"] += excess
            history = dict(islice(history.items(), excess, None))
        entries.append(history or {})
    owners = np.repeat(np.arange(len(entries)), list(map(len, entries)))
    positions = np.concatenate(
        [
            products.codes(_joined(one.keys() for one in entries[first : first + _AT_ONCE]))
            for first in range(0, len(entries), _AT_ONCE)
        ]
    )
    levels = ratings.codes(_joined(one.values() for one in entries))
    is_listed = positions >= 0
    is_odd = levels == UNSEEN
    for cause, flags in ("history_product", ~is_listed), ("history_rating", is_listed & is_odd):
        for position, count in Counter(owners[flags].tolist()).items():
            ignored[position][cause] += count

    def only(kept: Flags) -> Histories:
        return Histories(
            np.bincount(owners[kept], minlength=len(entries)), positions[kept], levels[kept]
        )

    return only(is_listed & (levels >= 0)), only(is_listed)


def _joined(parts: Iterable[Iterable[object]]) -> list[object]:
    return reduce(iadd, parts, [])
