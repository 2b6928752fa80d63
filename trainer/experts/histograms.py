"""Sums each row's count, residuals and Hessians by level, over the rows that a precondition meets.

All attributes' levels are laid end to end, and a *place* is an index into that row. A histogram
has the shape (places, lanes): each rating's count, then its residual, then its Hessian.
"""

from typing import Annotated, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from needrate.common.arrays import Floats, Integers, Octets, Singles, SingleTable
from needrate.common.kernels import kernel
from needrate.common.lanes import LANES, load, store
from needrate.common.lookup import UNKNOWN
from needrate.trainer.dataset.examples import Examples

from .likelihood import Point
from .memberships import SURE, Chances

Histograms = Annotated[Singles, 3]
"""One for each of some preconditions."""


class Cells(NamedTuple):
    """A table's cells as places, row by row. An unknown one's comes after those of all levels.

    Each attribute's commonest level is left out, since its sums are what the others leave.
    """

    ends: Integers
    places: NDArray[np.uint32]
    firsts: Integers
    """By attribute, its first place. The last entry is the number of places."""
    commonest: Integers
    shares: Floats
    """By place."""

    @classmethod
    def of(cls, examples: Examples) -> Self:
        shares = [attribute.shares for attribute in examples.attributes]
        firsts = np.cumsum([0, *map(len, shares)])
        commonest = firsts[:-1] + [np.argmax(each) for each in shares]
        unknown, levels = firsts[-1] + np.arange(len(shares)), examples.levels
        places = np.where(levels == UNKNOWN, unknown, levels + firsts[:-1])
        is_kept = places != commonest
        ends = np.append(0, is_kept.sum(axis=1).cumsum())
        kept = places[is_kept].astype(np.uint32)
        return cls(ends, kept, firsts, commonest, np.concatenate(shares))


def lanes_of(point: Point) -> SingleTable:
    """What each row adds."""
    probabilities, residuals = point.probabilities, point.residuals
    parts = np.vstack([residuals >= 0, residuals, probabilities * (1 - probabilities)])
    lanes = np.zeros((parts.shape[1], -(-len(parts) // LANES) * LANES), np.float32)
    lanes[:, : len(parts)] = parts.T
    return lanes


def histograms_of(cells: Cells, matching: Chances, lanes: SingleTable, ratings: int) -> Histograms:
    """A row that may match counts by its chance, but only sure matches are in the counts."""
    size = len(cells.shares) + len(cells.commonest) + 1
    histograms = np.zeros((len(matching), size, lanes.shape[1]), np.float32)
    for chances, histogram in zip(matching, histograms, strict=True):
        _add_rows(cells, np.flatnonzero(chances > 0), chances, lanes, ratings, histogram)
        _complete(cells, ratings, histogram)
    return histograms


@kernel
def _add_rows(
    cells: Cells,
    rows: Integers,
    chances: Octets,
    lanes: SingleTable,
    ratings: int,
    histogram: SingleTable,
) -> None:
    """The last place gets the total."""
    ends, places, vectors = cells.ends, cells.places, lanes.shape[1] // LANES
    unsure = np.empty(LANES, np.float32)
    for row in rows:
        for vector in range(vectors):
            added = load(lanes, row * vectors + vector)
            if chances[row] < SURE:
                for lane in range(LANES):
                    unsure[lane] = (vector * LANES + lane >= ratings) * chances[row] / SURE
                added = added * load(unsure, 0)
            of_row = places[ends[row] : ends[row + 1]]
            for cell in range(len(of_row)):
                at = of_row[cell] * vectors + vector
                store(histogram, at, load(histogram, at) + added)
            at = (len(histogram) - 1) * vectors + vector
            store(histogram, at, load(histogram, at) + added)


@kernel
def _complete(cells: Cells, ratings: int, histogram: SingleTable) -> None:
    for attribute in range(len(cells.commonest)):
        commonest, unknown = cells.commonest[attribute], len(cells.shares) + attribute
        places = range(cells.firsts[attribute], cells.firsts[attribute + 1])
        for lane in range(3 * ratings):
            rest = np.float64(histogram[-1, lane]) - histogram[unknown, lane]
            for place in places:
                rest -= histogram[place, lane]
            histogram[commonest, lane] = rest
            # Missing values are spread over the levels, as in scoring, so they are no evidence.
            if lane >= ratings and histogram[unknown, lane]:
                for place in places:
                    histogram[place, lane] += histogram[unknown, lane] * cells.shares[place]
