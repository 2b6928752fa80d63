"""How far recent profiles are from those that a model was trained on."""

from collections.abc import Sequence

import numpy as np

from needrate.common.arrays import Integers
from needrate.common.lookup import UNSEEN
from needrate.models.attributes import Attribute

MEMORY_EVENTS = 20_000
"""An event counts 1/e as much once this many more have come."""

_FEWEST_VALUES = 100


class Drift:
    def __init__(self, attributes: Sequence[Attribute]) -> None:
        self.attributes = attributes
        # Each attribute has a cell for unseen values, one for absent ones, and one a level.
        ends = np.cumsum([len(attribute.shares) - UNSEEN for attribute in attributes])
        self._starts = np.concatenate([[0], ends[:-1]])
        self._counts = np.zeros(ends[-1])

    def add(self, codes: Integers) -> None:
        """`codes` has shape (events, attributes)."""
        cells = (codes + (self._starts - UNSEEN)).ravel(order="K")
        self._counts *= np.exp(-len(codes) / MEMORY_EVENTS)
        self._counts += np.bincount(cells, minlength=len(self._counts))

    def distances(self) -> dict[str, float]:
        """The total variation distance: the share of given values that would have to change.

        A column of tags has that of the tag that has moved furthest.
        """
        distances: dict[str, float] = {}
        by_attribute = np.split(self._counts, self._starts[1:])
        for attribute, counts in zip(self.attributes, by_attribute, strict=True):
            given = np.delete(counts, 1)
            if given.sum() >= _FEWEST_VALUES:
                gaps = np.abs(given / given.sum() - (0, *attribute.shares))
                distance = round(float(gaps.sum() / 2), 4)
                distances[attribute.column] = max(distance, distances.get(attribute.column, 0))
        return distances
