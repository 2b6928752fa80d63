"""Rerank: each list's scored rows in the order in which they are shown."""

from collections.abc import Callable, Sequence

import numpy as np

from needrate.common.arrays import Floats, Integers

from .candidates import Entries
from .objective import Objective

Reranker = Callable[[Integers, Entries, Floats], Integers]
"""From rows in order, and every row's objective, to a new order. Each list's rows stay together."""


def unfit_last(order: Integers, entries: Entries, _: Floats) -> Integers:
    """What can't be sold comes last."""
    if not entries.unfit.any():
        return order
    return order[np.lexsort((entries.unfit[order], entries.queries[order]))]


RERANKERS: Sequence[Reranker] = (unfit_last,)
"""They run before exploring, whose propensities follow from the final order."""


def reranked(objective: Objective, entries: Entries, values: Floats) -> Integers:
    order = objective.order(values, entries.products, entries.names)
    order = order[entries.queries[order].argsort(kind="stable")]
    for reranker in RERANKERS:
        order = reranker(order, entries, values)
    return order
