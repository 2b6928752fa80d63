"""Finds a value among known ones, however an event spells it."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from operator import itemgetter
from typing import Self

import numpy as np
from numpy.typing import NDArray

from .patches import layered
from .values import FLAGS, canonical, to_text

UNKNOWN = -1
UNSEEN = -2
"""Among codes, a value that training never saw. Among levels, that is UNKNOWN too."""


class Lookup(dict[object, int]):
    """Each value's position. It never grows, whatever values a stream brings.

    The exact text wins. Another spelling finds a value only if it fits no other:

    >>> Lookup(["aB3x", "Ab3X", "Otter", "007"]).codes(["Ab3X", "ab3x", "OTTER", 7]).tolist()
    [1, -2, 2, 3]
    """

    def __init__(self, values: Sequence[str]) -> None:
        super().__init__({None: UNKNOWN})
        # From a generator, so that other threads run while a long catalogue is indexed.
        self.update((value, position) for position, value in enumerate(values))
        self[""] = UNKNOWN
        self._add_numbers(similar := _spellings(values, 0, {}))
        self._add_flags(similar)
        self._similar: Mapping[str, int] = similar
        """By canonical spelling; UNSEEN where several values share one."""
        # Where each code fits in a signed byte, a plain dict looks them up twice as fast.
        fits = len(values) <= 128
        self._octets = {value: code % 256 for value, code in self.items()} if fits else {}

    def codes(self, values: Sequence[object]) -> NDArray[np.intp]:
        if len(values) > 1 and self._octets:
            with suppress(KeyError, TypeError):
                octets = bytearray(itemgetter(*values)(self._octets))
                return np.frombuffer(octets, np.int8).astype(np.intp)
        with suppress(TypeError):  # Quicker, where every value is spelled as it is here.
            return np.fromiter(map(self.get, values), np.intp, len(values))
        try:
            return np.fromiter(map(self.__getitem__, values), np.intp, len(values))
        except TypeError:  # A list or an object can't be a key.
            return self.codes([to_text(value) for value in values])

    def extended(self, values: Sequence[str], first: int) -> Self:
        """A copy with more values, whose positions start at `first`."""
        longer: Self = type(self)(())
        longer.clear()  # An empty dict takes another's table whole, without hashing.
        longer.update(self)
        longer.update(zip(values, range(first, first + len(values)), strict=True))
        longer._similar = layered(self._similar, _spellings(values, first, self._similar))
        longer._octets = {}
        return longer

    def with_aliases(self, aliases: Iterable[str], values: Iterable[str]) -> Self:
        """Each alias then has the position of its value."""
        for alias, value in zip(aliases, values, strict=True):
            self.setdefault(alias, self[value])
        return self

    def __missing__(self, value: object) -> int:
        text = to_text(value)
        return self[text] if text in self else self._similar.get(canonical(text), UNSEEN)

    def _add_numbers(self, similar: dict[str, int]) -> None:
        """A JSON number is found quickly, and also finds digits whose leading zeros it lost."""
        unpadded: dict[str, int] = {}
        for key, position in similar.items():
            if key.isascii() and key.isdigit():
                if key[0] == "0":
                    digits = key.lstrip("0") or "0"
                    unpadded[digits] = UNSEEN if digits in unpadded else position
                elif len(key) < 16 and key != "1" and position >= 0:  # Python holds True to be 1.
                    self[int(key)] = position
        for digits, position in unpadded.items():
            similar.setdefault(digits, position)

    def _add_flags(self, similar: dict[str, int]) -> None:
        words = similar.keys() & FLAGS.keys()
        by_truth = {FLAGS[word]: similar[word] for word in words}
        is_flag = len(words) == len(similar) or words in ({"no", "yes"}, {"false", "true"})
        if is_flag and len(by_truth) == len(words):
            for word, truth in FLAGS.items():
                self[truth] = similar[word] = by_truth.get(truth, UNSEEN)


def _spellings(values: Sequence[str], first: int, known: Mapping[str, int]) -> dict[str, int]:
    similar: dict[str, int] = {}
    for position, key in enumerate(map(canonical, values), first):
        similar[key] = UNSEEN if key in similar or key in known else position
    return similar
