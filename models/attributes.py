"""Attributes, and how their values become levels: small integers, with -1 for unknown."""

from abc import abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from itertools import pairwise
from operator import itemgetter
from typing import Annotated, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field, model_validator

from .values import as_numbers, canonical, to_text

UNKNOWN = -1
UNSEEN = -2
"""Among codes, a value that training never saw. Among levels, that is UNKNOWN too."""

Floats = NDArray[np.float64]
Integers = NDArray[np.intp]
Flags = NDArray[np.bool_]
Share = Annotated[float, Field(ge=0, le=1)]


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class _Attribute(Frozen):
    @abstractmethod
    def codes(self, values: Sequence[object]) -> Integers: ...

    def levels(self, values: Sequence[object]) -> Integers:
        return np.maximum(self.codes(values), UNKNOWN)


class Category(_Attribute):
    """An attribute with named values. `shares` are their frequencies in training."""

    kind: Literal["category"] = "category"
    name: str
    values: tuple[str, ...] = Field(min_length=1)
    shares: tuple[Share, ...]

    @model_validator(mode="after")
    def _values_are_distinct(self) -> Self:
        if not len({canonical(v) for v in self.values}) == len(self.values) == len(self.shares):
            raise ValueError(f'"{self.name}" needs distinct values, and one share for each')
        return self

    @cached_property
    def _lookup(self) -> "_Lookup":
        return _Lookup(self.values)

    @cached_property
    def _octets(self) -> dict[object, int]:
        """Where each code fits in a signed byte, a plain dict looks them up twice as fast."""
        fits = len(self.values) <= 128
        return {value: code % 256 for value, code in self._lookup.items()} if fits else {}

    def codes(self, values: Sequence[object]) -> Integers:
        if len(values) > 1:
            with suppress(KeyError, TypeError):
                octets = bytearray(itemgetter(*values)(self._octets))
                return np.frombuffer(octets, np.int8).astype(np.intp)
        try:
            return np.fromiter(map(self._lookup.__getitem__, values), np.intp, len(values))
        except TypeError:  # A list or an object can't be a key.
            return self.codes([to_text(value) for value in values])


class Number(_Attribute):
    """A numeric attribute. Level i holds the numbers above `cuts[i - 1]` and up to `cuts[i]`."""

    kind: Literal["number"] = "number"
    name: str
    cuts: tuple[float, ...]
    shares: tuple[Share, ...]

    @model_validator(mode="after")
    def _cuts_rise(self) -> Self:
        if any(a >= b for a, b in pairwise(self.cuts)) or len(self.shares) != len(self.cuts) + 1:
            raise ValueError(f'"{self.name}" needs rising cuts, and one share for each range')
        return self

    def codes(self, values: Sequence[object]) -> Integers:
        numbers = as_numbers(values)
        return np.where(np.isnan(numbers), UNKNOWN, np.searchsorted(self.cuts, numbers))


Attribute = Annotated[Category | Number, Field(discriminator="kind")]


class _Lookup(dict[object, int]):
    """A category's levels by spelling. It never grows, whatever values a stream brings."""

    def __init__(self, values: Sequence[str]) -> None:
        super().__init__({None: UNKNOWN, "": UNKNOWN})
        for level, value in enumerate(values):
            key = canonical(value)
            self[value] = self[key] = level
            # Python holds True equal to 1, so 0 and 1 can be keys only where both mean the same.
            if key.isascii() and key.isdigit() and len(key) < 16 and key[0] != "0" and key != "1":
                self[int(key)] = level
        keys = {canonical(value) for value in values}
        if keys <= {"0", "1"} or keys <= {"false", "true"}:
            for bit, word in enumerate(("false", "true")):
                level = self.get(str(bit), self.get(word, UNSEEN))
                self[bit] = self[str(bit)] = self[word] = level

    def __missing__(self, value: object) -> int:
        return self.get(canonical(value), UNSEEN)
