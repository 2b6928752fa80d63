"""Retrieve: the best of a whole catalogue, without sorting it.

A *queue* gives the products from the highest value down, with equals by name. It knows only the
top of each block of products, and looks into a block when that comes first.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple, Self

import numpy as np

from needrate.common.arrays import (
    Flags,
    Floats,
    FloatTable,
    Integers,
    IntegerTable,
    Positions,
    Singles,
    SingleTable,
)
from needrate.common.kernels import kernel, routine, step
from needrate.common.ragged import starts_of
from needrate.common.vector_math import largest

from .objective import STEPS, Objective, rounded
from .query import Histories
from .scores import NOTHING

PRODUCT_SECONDS = 1e-9
"""Roughly how long a list takes for each product of the catalogue."""

_BLOCK = 64
_ALL, _NO_SHIFTS, _NO_HEADS = np.zeros(0, bool), np.zeros(0), np.zeros(0, np.intp)

Best = tuple[Integers, Floats]
"""Some products in order, and their values."""


@dataclass(slots=True)
class Ranking:
    """What one customer asks of the catalogue."""

    customer: int
    top: int
    excluded: Integers
    allowed: Flags | None = None
    shifts: Floats | None = None
    """By product, what rules add to its score."""
    heads: Integers | None = None
    """If the list may hold only one variant of a family: by product, the first of that."""

    @classmethod
    def each(cls, histories: Histories, top: int, allowed: Flags | None) -> list[Self]:
        """For each of these customers, without the products of their history."""
        owned = np.split(histories.products, histories.counts.cumsum())[:-1]
        return [cls(at, top, products, allowed) for at, products in enumerate(owned)]

    def open_among(self, size: int) -> Flags:
        """By product of the catalogue, whether the customer may have it."""
        is_open = np.ones(size, bool) if self.allowed is None else self.allowed.copy()
        is_open[self.excluded] = False
        return is_open


class Rankings(NamedTuple):
    """Those that share `allowed`, `shifts` and `heads`, which may be empty, and their answers."""

    customers: Integers
    counts: Integers
    """At first each one's top, and then how many were found."""
    starts: Integers
    excluded: Integers
    allowed: Flags
    shifts: Floats
    heads: Integers
    name_ranks: Positions
    products: IntegerTable
    values: FloatTable


def answered(
    rankings: Sequence[Ranking], objective: Objective, answer: Callable[[Rankings], None]
) -> list[Best]:
    """`answer` fills in the `counts`, `products` and `values`."""
    found: list[Best] = []
    for _, group in groupby(
        rankings, lambda each: (id(each.allowed), id(each.shifts), id(each.heads))
    ):
        first, *_ = alike = list(group)
        tops, excluded = [each.top for each in alike], [each.excluded for each in alike]
        shape = len(alike), min(max(tops), len(objective.ids))
        asked = Rankings(
            np.array([each.customer for each in alike]),
            np.array(tops),
            starts_of(list(map(len, excluded))),
            np.concatenate(excluded, dtype=np.intp),
            _ALL if first.allowed is None else first.allowed,
            _NO_SHIFTS if first.shifts is None else first.shifts,
            _NO_HEADS if first.heads is None else first.heads,
            objective.name_ranks,
            products := np.empty(shape, np.intp),
            values := np.empty(shape),
        )
        answer(asked)
        found += [(products[at, :n], values[at, :n]) for at, n in enumerate(asked.counts.tolist())]
    return found


def highest(objective: Objective, values: SingleTable, rankings: Sequence[Ranking]) -> list[Best]:
    """`values` has a row for each customer, or one for all."""
    return answered(rankings, objective, lambda asked: keep_highest(asked, values))


@routine
def spare(top: int) -> int:
    """Up to this many products are simply scored, with no retrieval."""
    return 3 * top + 20


class Queue(NamedTuple):
    left: Singles
    """By product, nearly its value. It is minus infinity once it is given, or if it is closed."""
    heap: Integers
    """Of blocks. The next three are by block."""
    values: Floats
    products: Integers
    """NOTHING until it is looked into. Until then, its value is only a bound."""
    name_ranks: Integers


@step
def new_queue(products: int) -> Queue:
    blocks = (products + _BLOCK - 1) // _BLOCK
    whole = np.empty((3, blocks), np.intp)
    return Queue(np.empty(products, np.float32), whole[0], np.empty(blocks), whole[1], whole[2])


@routine
def fill(queue: Queue, asked: Rankings, ranking: int, values: Singles) -> None:
    left, allowed, shifts = queue.left, asked.allowed, asked.shifts
    for product in range(len(left)):
        left[product] = values[product]
    for product in range(len(shifts)):
        left[product] += shifts[product]
    for product in range(len(allowed)):
        left[product] = left[product] if allowed[product] else np.float32(-np.inf)
    for product in asked.excluded[asked.starts[ranking] : asked.starts[ranking + 1]]:
        left[product] = -np.inf
    for block in range(len(queue.heap) - 1, -1, -1):
        top = largest(left[block * _BLOCK : (block + 1) * _BLOCK])
        queue.values[block] = top + _margin(top) if top > -np.inf else -np.inf
        queue.heap[block], queue.products[block], queue.name_ranks[block] = block, NOTHING, NOTHING
        _sink(queue, block)


@routine
def take(queue: Queue, asked: Rankings, values: Singles) -> int:
    """The next product, or NOTHING. `values` are those that it was filled with."""
    while len(queue.heap) and queue.values[queue.heap[0]] > -np.inf:
        block = queue.heap[0]
        taken = queue.products[block]
        if taken != NOTHING:
            queue.left[taken] = -np.inf
        _look_into(queue, asked, values, block)
        _sink(queue, 0)
        if taken != NOTHING:
            return int(taken)
    return NOTHING


@routine
def shifted(asked: Rankings, values: Singles, product: int) -> float:
    return float(np.float64(values[product]) + (asked.shifts[product] if len(asked.shifts) else 0))


@routine
def _margin(value: float) -> float:
    """Rounding moves a value by less than this."""
    return 2 / STEPS + 3e-7 * abs(value)


@routine
def _look_into(queue: Queue, asked: Rankings, values: Singles, block: int) -> None:
    left = queue.left[block * _BLOCK : (block + 1) * _BLOCK]
    top, best, best_rank = largest(left), -np.inf, NOTHING
    least = np.float32(top - _margin(top))
    for at in range(len(left) if top > -np.inf else 0):
        if left[at] >= least:
            product = block * _BLOCK + at
            value, rank = rounded(shifted(asked, values, product)), asked.name_ranks[product]
            if value > best or (value == best and rank < best_rank):
                best, best_rank, queue.products[block] = value, rank, product
    queue.values[block], queue.name_ranks[block] = best, best_rank


@routine
def _sink(queue: Queue, at: int) -> None:
    heap, block = queue.heap, queue.heap[at]
    while 2 * at + 1 < len(heap):
        child = 2 * at + 1
        child += child + 1 < len(heap) and _is_before(queue, heap[child + 1], heap[child])
        if not _is_before(queue, heap[child], block):
            break
        heap[at], at = heap[child], child
    heap[at] = block


@routine
def _is_before(queue: Queue, block: int, other: int) -> bool:
    if queue.values[block] == queue.values[other]:
        return bool(queue.name_ranks[block] < queue.name_ranks[other])
    return bool(queue.values[block] > queue.values[other])


@routine
def keep(asked: Rankings, ranking: int, count: int, product: int, value: float) -> int:
    """Adds a product to the `count` best so far, if it belongs in the top. Gives the new count."""
    top, ranks = asked.counts[ranking], asked.name_ranks
    products, values = asked.products[ranking], asked.values[ranking]
    at = _place_of_family(asked, ranking, count, product)
    if at < count and (values[at], ranks[product]) > (value, ranks[products[at]]):
        return count
    count = min(max(count, at + 1), top)
    while at and (values[at - 1], ranks[product]) < (value, ranks[products[at - 1]]):
        if at < top:
            products[at], values[at] = products[at - 1], values[at - 1]
        at -= 1
    if at < top:
        products[at], values[at] = product, value
    return count


@routine
def is_outdone(asked: Rankings, ranking: int, count: int, product: int, bound: float) -> bool:
    """By another variant of its family, which has been kept."""
    at = _place_of_family(asked, ranking, count, product)
    return at < count and asked.values[ranking, at] > bound


@routine
def _place_of_family(asked: Rankings, ranking: int, count: int, product: int) -> int:
    """Among the `count` that have been kept, or else after them."""
    for at in range(count if len(asked.heads) else 0):
        if asked.heads[asked.products[ranking, at]] == asked.heads[product]:
            return at
    return count


@kernel
def keep_highest(asked: Rankings, table: SingleTable) -> None:
    queue = new_queue(table.shape[1])
    for ranking in range(len(asked.customers)):
        values, count = table[min(asked.customers[ranking], len(table) - 1)], 0
        fill(queue, asked, ranking, values)
        while count < asked.counts[ranking]:
            product = take(queue, asked, values)
            if product == NOTHING:
                break
            count = keep(asked, ranking, count, product, rounded(shifted(asked, values, product)))
        asked.counts[ranking] = count
