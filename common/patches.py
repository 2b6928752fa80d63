"""Changed copies of long lists and dicts, which cost only about as much as the changes.

A copy shares its original, and keeps what has changed since beside it. Once that is much, the two
are merged.
"""

from collections import ChainMap
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from math import isqrt
from typing import Any, TypeVar

Key = TypeVar("Key")
Value = TypeVar("Value")


def is_much(changes: int, size: int) -> bool:
    """Both copying the changes and merging them then cost about the square root of the size."""
    return changes > 2 * isqrt(size)


def layered(mapping: Mapping[Key, Value], changes: Mapping[Key, Value]) -> Mapping[Key, Value]:
    """
    >>> dict(layered({"a": 1, "b": 2}, {"b": 3}))
    {'a': 1, 'b': 3}
    """
    if not changes:
        return mapping
    recent, base = mapping.maps if isinstance(mapping, ChainMap) else ({}, mapping)
    recent = {**recent, **changes}
    return {**base, **recent} if is_much(len(recent), len(base)) else ChainMap(recent, base)  # type: ignore[arg-type]


def patched(cells: Sequence[str], changes: Mapping[int, str]) -> Sequence[str]:
    """Positions past the end add cells, and must leave no gap.

    >>> list(patched(["a", "b", "c"], {1: "x", 3: "y"}))
    ['a', 'x', 'c', 'y']
    """
    if not changes:
        return cells
    base, recent = (cells.base, cells.recent) if isinstance(cells, _Patched) else (cells, {})
    copy = _Patched(base, {**recent, **changes}, max(len(cells), max(changes) + 1))
    return list(copy) if is_much(len(copy.recent), len(base)) else copy


class _Patched(Sequence[str]):
    def __init__(self, base: Sequence[str], recent: dict[int, str], length: int) -> None:
        self.base, self.recent, self._length = base, recent, length

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, at: Any) -> Any:
        if isinstance(at, slice):
            return [self[each] for each in range(*at.indices(self._length))]
        at += self._length * (at < 0)
        return self.recent[at] if at in self.recent else self.base[at]

    def __iter__(self) -> Iterator[str]:
        cells = list(chain(self.base, [""] * (self._length - len(self.base))))
        for at, cell in self.recent.items():
            cells[at] = cell
        return iter(cells)
