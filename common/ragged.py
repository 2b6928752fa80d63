"""Runs of unequal length, laid end to end."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from itertools import accumulate, chain, pairwise, starmap
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from .arrays import Integers

Item = TypeVar("Item")


def ragged(starts: Integers, counts: Integers) -> tuple[Integers, Integers]:
    """Several ranges laid end to end: which range each number is from, and the numbers.

    >>> [part.tolist() for part in ragged(np.array([5, 9, 2]), np.array([2, 0, 1]))]
    [[0, 0, 2], [5, 6, 2]]
    """
    owners = np.arange(len(counts)).repeat(counts)
    return owners, np.arange(len(owners)) + (starts - counts.cumsum() + counts)[owners]


def starts_of(counts: Integers | list[int]) -> Integers:
    """Where each run starts, and last, where the last one ends."""
    if isinstance(counts, list):
        return np.fromiter(accumulate(counts, initial=0), np.intp, len(counts) + 1)
    starts = np.zeros(len(counts) + 1, np.intp)
    counts.cumsum(out=starts[1:])
    return starts


def spliced(
    starts: Integers, values: NDArray[Any], runs: Integers, counts: Integers, others: NDArray[Any]
) -> tuple[Integers, NDArray[Any]]:
    """With `others` in place of these runs, which rise. Those past the last are added.

    >>> given = [0, 2, 3], [7, 8, 9], [0, 2], [1, 2], [4, 5, 6]
    >>> [part.tolist() for part in spliced(*map(np.array, given))]
    [[0, 1, 2, 4], [4, 9, 5, 6]]
    """
    lengths = np.zeros(max(len(starts) - 1, runs.max(initial=-1) + 1), np.intp)
    np.subtract(starts[1:], starts[:-1], out=lengths[: len(starts) - 1])
    lengths[runs] = counts
    firsts, ends = (starts.take(runs + end, mode="clip").tolist() for end in (0, 1))
    kept = map(values.__getitem__, map(slice, [0, *ends], [*firsts, None]))
    added = map(others.__getitem__, starmap(slice, pairwise(starts_of(counts).tolist())))
    parts = [next(kept), *chain.from_iterable(zip(added, kept, strict=True))]
    return starts_of(lengths), np.concatenate(parts)


def slices(
    items: list[Item], costs: Iterable[float], budget: Callable[[], float]
) -> Iterator[list[Item]]:
    """Runs of items that each fit the budget of the moment, or that have only one."""
    totals, start = list(accumulate(costs, initial=0)), 0
    while start < len(items):
        end = max(bisect_right(totals, totals[start] + budget()) - 1, start + 1)
        yield items[start:end]
        start = end
