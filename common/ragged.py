"""Runs of unequal length, laid end to end."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from itertools import accumulate
from typing import TypeVar

import numpy as np

from .arrays import Integers

Item = TypeVar("Item")


def ragged(starts: Integers, counts: Integers) -> tuple[Integers, Integers]:
    """Several ranges laid end to end: which range each number is from, and the numbers.

    >>> [part.tolist() for part in ragged(np.array([5, 9, 2]), np.array([2, 0, 1]))]
    [[0, 0, 2], [5, 6, 2]]
    """
    owners = np.arange(len(counts)).repeat(counts)
    return owners, np.arange(len(owners)) + (starts - counts.cumsum() + counts)[owners]


def slices(
    items: list[Item], costs: Iterable[float], budget: Callable[[], float]
) -> Iterator[list[Item]]:
    """Runs of items that each fit the budget of the moment, or that have only one."""
    totals, start = list(accumulate(costs, initial=0)), 0
    while start < len(items):
        end = max(bisect_right(totals, totals[start] + budget()) - 1, start + 1)
        yield items[start:end]
        start = end
