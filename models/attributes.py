"""Attributes, and how their values become levels: small integers, with -1 for unknown."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import pairwise
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, model_validator

from needrate.common.arrays import Floats, Integers
from needrate.common.lookup import UNKNOWN, Lookup
from needrate.common.tags import TagReader
from needrate.common.values import as_numbers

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
        if not len(set(self.values)) == len(self.values) == len(self.shares):
            raise ValueError(f'"{self.name}" needs distinct values, and one share for each')
        return self

    @property
    def column(self) -> str:
        return self.name

    @cached_property
    def lookup(self) -> Lookup:
        return Lookup(self.values)

    def codes(self, values: Sequence[object]) -> Integers:
        return self.lookup.codes(values)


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

    @property
    def column(self) -> str:
        return self.name

    def codes(self, values: Sequence[object]) -> Integers:
        return self._levels[self._edges.searchsorted(as_numbers(values))]

    @cached_property
    def _edges(self) -> Floats:
        """NaN sorts after infinity."""
        return np.array([*self.cuts, np.inf])

    @cached_property
    def _levels(self) -> Integers:
        return np.array([*range(len(self.shares)), UNKNOWN])


class Tag(_Attribute):
    """Whether a column's set of tags has one of them: level 1 if so, and else level 0."""

    kind: Literal["tag"] = "tag"
    column: str
    tag: str
    separator: str = Field(min_length=1)
    """Between the tags, where they come as text."""
    shares: tuple[Share, Share]

    @property
    def name(self) -> str:
        return f"{self.column} has {self.tag}"

    def codes(self, values: Sequence[object]) -> Integers:
        codes: Integers = TagReader([self.tag], self.separator).codes(values)[0]
        return codes


Attribute = Annotated[Category | Number | Tag, Field(discriminator="kind")]
ColumnReader = Callable[[Sequence[object]], Integers]
"""From a column's values to the codes of its attributes, of shape (attributes, values)."""


def column_reader(attributes: Sequence[Attribute]) -> ColumnReader:
    """For all the attributes of one column: several only if they are tags."""
    first = attributes[0]
    if isinstance(first, Tag):
        tags = [attribute.tag for attribute in attributes if isinstance(attribute, Tag)]
        return TagReader(tags, first.separator).codes
    return lambda values: first.codes(values)[None]
