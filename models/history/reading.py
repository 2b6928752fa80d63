"""Reads the `history` of queries."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import chain, islice

import numpy as np

from needrate.models.attributes import UNKNOWN, UNSEEN, Flags
from needrate.models.lookup import Lookup

from .tastes import Histories

MAX_HISTORY = 10_000


def read_histories(
    given: Sequence[object], products: Lookup, ratings: Lookup, ignored: Mapping[int, Counter[str]]
) -> tuple[Histories, Histories]:
    """The usable ratings, and all the known products, rated or not. The rest is counted."""
    entries: list[Mapping[object, object]] = []
    for position, history in enumerate(given):
        if not isinstance(history, dict):
            if history is not None:
                ignored[position]["history_shape"] += 1
            history = {}
        elif (excess := len(history) - MAX_HISTORY) > 0:
            ignored[position]["history_over_limit"] += excess
            history = dict(islice(history.items(), excess, None))
        entries.append(history)
    owners = np.repeat(np.arange(len(entries)), list(map(len, entries)))
    positions = products.codes(list(chain.from_iterable(entries)))
    values = [value for history in entries for value in history.values()]
    levels = ratings.codes(values)
    is_listed = positions >= 0
    is_odd = levels == UNSEEN
    for at in np.flatnonzero(levels == UNKNOWN).tolist():  # Null is for bought but not rated.
        is_odd[at] = isinstance(values[at], dict | list)
    for cause, flags in ("history_product", ~is_listed), ("history_rating", is_listed & is_odd):
        for position, count in Counter(owners[flags].tolist()).items():
            ignored[position][cause] += count

    def only(kept: Flags) -> Histories:
        return Histories(
            np.bincount(owners[kept], minlength=len(entries)), positions[kept], levels[kept]
        )

    return only(is_listed & (levels >= 0)), only(is_listed)
