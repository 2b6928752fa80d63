"""Draws each question's rivals, and sums the evidence on them."""

from typing import Annotated, NamedTuple

import numpy as np

from needrate.common.arrays import Flags, Floats, Integers, Positions, Singles, SingleTable
from needrate.common.kernels import kernel, reduction, routine
from needrate.common.lanes import LANES, load, spread, store
from needrate.trainer.linear_algebra import SparseRows

_RIVALS = 70
_MOST_WANTED = 40
MOST_ROWS = _RIVALS + _MOST_WANTED + 2
"""Of one question. Rounding can add one of each kind."""


class Lists(NamedTuple):
    """Some products for each question, in rising order."""

    starts: Integers
    products: Integers


class Odds(NamedTuple):
    """What makes a product a likely rival."""

    popular: Singles
    is_head: Flags
    near: SparseRows
    weights: Floats
    is_out: Flags
    """These two are by row of the pasts."""


class Drawn(NamedTuple):
    rivals: Lists
    is_wanted: Flags
    is_drawn: Flags
    chances: Singles


@kernel
def draw(odds: Odds, pasts: Lists, wanted: Lists, lots: Floats, drawn: Drawn) -> None:
    """One random start and even strides give each product its own chance of being drawn.

    A question gets no rows if it wants nothing that could be drawn.
    """
    chances, end = np.empty(len(odds.popular), np.float32), 0
    is_wanted = np.zeros(len(odds.popular), np.bool_)
    for question in range(len(lots)):
        _fill_chances(odds, pasts, question, chances)
        targets, count = wanted.products[wanted.starts[question] : wanted.starts[question + 1]], 0
        for at in range(len(targets)):
            count += chances[targets[at]] > 0
        position = lots[question]
        for at in range(len(targets)):
            if chances[targets[at]] > 0:
                position += min(_MOST_WANTED / count, 1)
                is_wanted[targets[at]] = position >= 1
                position -= position >= 1
        position, stride = lots[question] * 1000 % 1, 1.0
        for product in range(len(chances) if count else 0):
            position += chances[product]
            if position >= stride or is_wanted[product]:
                drawn.rivals.products[end], drawn.chances[end] = product, chances[product]
                drawn.is_wanted[end], drawn.is_drawn[end] = is_wanted[product], position >= stride
                stride += position >= stride
                is_wanted[product], end = False, end + 1
        drawn.rivals.starts[question + 1] = end


@routine
def _fill_chances(odds: Odds, pasts: Lists, question: int, chances: Singles) -> None:
    near, rows, weights = odds.near, range(pasts.starts[question], pasts.starts[question + 1]), 0.0
    for product in range(len(chances)):
        chances[product] = 0
    for row in rows:
        weights += odds.weights[row]
        weight, product = np.float32(odds.weights[row]), pasts.products[row]
        for place in _cells(near, product):
            cell = np.uintp(place)
            chances[np.uint32(near.columns[cell])] += weight * near.values[cell]
    for product in range(len(chances)):
        chances[product] *= np.sqrt(chances[product])
    scale = np.float32(2 / (_sum(chances) or 1))
    for product in range(len(chances)):
        chances[product] = odds.popular[product] + scale * chances[product]
    for row in rows:
        share = chances[pasts.products[row]] + odds.weights[row] / weights
        chances[pasts.products[row]] = 0 if odds.is_out[row] else share
    for product in range(len(chances) if len(rows) else 0):
        chances[product] *= odds.is_head[product]
    scale = np.float32(_RIVALS / (_sum(chances) or 1))
    for product in range(len(chances)):
        chances[product] = min(scale * chances[product], np.float32(1))


@reduction
def _sum(values: Singles) -> float:
    total = 0.0
    for at in range(len(values)):
        total += values[at]
    return total


@kernel
def gather(
    sources: SparseRows,
    pasts: Lists,
    weights: SingleTable,
    rivals: Lists,
    slots: Positions,
    sums: Annotated[Singles, 3],
) -> None:
    """Adds up each source over each question's past. `slots` has a 0 for each product.

    `sums` has the shape (rivals, sources, ways to weigh), and `weights` (past rows, ways in lanes).
    """
    hits, width = np.empty(len(slots) + 1, np.int32), weights.shape[1]
    room = np.empty((MOST_ROWS + 1) * width, np.float32)
    for source in range((len(sources.starts) - 1) // len(slots)):
        for question in range(len(pasts.starts) - 1):
            first, end = rivals.starts[question], rivals.starts[question + 1]
            for rival in range(first, end):
                slots[rivals.products[rival]] = rival - first + 1
            for cell in range((end - first + 1) * width):
                room[cell] = 0
            for row in range(pasts.starts[question], pasts.starts[question + 1]):
                stacked, count = source * len(slots) + pasts.products[row], 0
                # Whether a neighbour is a rival can't be foreseen, so no branch asks.
                for place in _cells(sources, stacked):
                    hits[np.uintp(count)] = place
                    count += slots[np.uint32(sources.columns[np.uintp(place)])] > 0
                for hit in range(count):
                    found = np.uint32(hits[hit])
                    slot = slots[np.uint32(sources.columns[found])]
                    _add(room, slot, weights, row, sources.values[found], width)
            for rival in range(first, end):
                slots[rivals.products[rival]] = 0
                for way in range(sums.shape[2]):
                    sums[rival, source, way] = room[(rival - first + 1) * width + way]


@kernel
def add_words(
    words: SparseRows,
    pasts: Lists,
    weights: SingleTable,
    rivals: Lists,
    by_term: SingleTable,
    sums: SingleTable,
) -> None:
    """Each rival's cosines with its question's past, weighed. `by_term` is room, and all 0."""
    width = weights.shape[1]
    for question in range(len(pasts.starts) - 1):
        rows = range(pasts.starts[question], pasts.starts[question + 1])
        for row in rows:
            for cell in _cells(words, pasts.products[row]):
                _add(by_term, words.columns[cell], weights, row, words.values[cell], width)
        for rival in range(rivals.starts[question], rivals.starts[question + 1]):
            for cell in _cells(words, rivals.products[rival]):
                _add(sums, rival, by_term, words.columns[cell], words.values[cell], width)
        for row in rows:
            for cell in _cells(words, pasts.products[row]):
                for way in range(width):
                    by_term[words.columns[cell], way] = 0


@routine
def _cells(matrix: SparseRows, row: int) -> range:
    return range(matrix.starts[row], matrix.starts[row + 1])


@routine
def _add(sums: Singles, at: int, table: Singles, row: int, times: float, width: int) -> None:
    """Adds a multiple of a row of `table` to one of `sums`."""
    vectors = width // LANES
    for vector in range(vectors):
        there, here = at * vectors + vector, row * vectors + vector
        store(sums, there, load(sums, there) + spread(times) * load(table, here))
