"""Experts: a precondition, an evidence body and a weight."""

from collections.abc import Collection, Mapping, Sequence
from typing import Self

from pydantic import Field

from .attributes import Attribute, Category, Frozen, Share
from .spelling import spell

_VALUES_SPELLED_OUT = 8


class Condition(Frozen):
    """A set of a category's values, or a number's range: `above` < x ≤ `up_to`."""

    attribute: str
    values: tuple[str, ...] | None = None
    above: float | None = None
    up_to: float | None = None

    @classmethod
    def allowing(cls, attribute: Attribute, levels: Collection[int]) -> Self:
        if isinstance(attribute, Category):
            values = tuple(attribute.values[level] for level in sorted(levels))
            return cls(attribute=attribute.name, values=values)
        edges = (None, *attribute.cuts, None)
        return cls(attribute=attribute.name, above=edges[min(levels)], up_to=edges[max(levels) + 1])

    def levels(self, attribute: Attribute) -> frozenset[int]:
        """The levels that meet this condition. Raises ValueError if it can't apply."""
        bounds = {self.above, self.up_to} - {None}
        if isinstance(attribute, Category):
            levels = frozenset(attribute.levels(self.values or ()).tolist())
            if levels and min(levels) >= 0 and not bounds:
                return levels
        elif self.values is None and bounds and bounds <= set(attribute.cuts):
            first = 0 if self.above is None else attribute.cuts.index(self.above) + 1
            last = len(attribute.cuts) if self.up_to is None else attribute.cuts.index(self.up_to)
            if first <= last:
                return frozenset(range(first, last + 1))
        raise ValueError(f'a condition on "{self.attribute}" does not fit its values or cuts')

    def describe(self, attribute: Attribute) -> str:
        name = self.attribute
        if isinstance(attribute, Category):
            allowed = self.values or ()
            if len(allowed) == 1:
                return f"{name} = {allowed[0]}"
            excluded = sorted(set(range(len(attribute.values))) - self.levels(attribute))
            others = [attribute.values[level] for level in excluded]
            if not 0 < len(others) < len(allowed):
                return f"{name} in {_braced(allowed)}"
            return (
                f"{name} ≠ {others[0]}" if len(others) == 1 else f"{name} not in {_braced(others)}"
            )
        if self.above is None:
            return f"{name} ≤ {spell(self.up_to)}"
        if self.up_to is None:
            return f"{name} > {spell(self.above)}"
        return f"{spell(self.above)} < {name} ≤ {spell(self.up_to)}"


class Expert(Frozen):
    """`beliefs` is the evidence body, one share a rating; what it leaves of 1 is ignorance.

    `rows` counts the training rows that meet the precondition.
    """

    id: int
    when: tuple[Condition, ...] = Field(min_length=1)
    beliefs: tuple[Share, ...]
    weight: float = Field(gt=0)
    rows: int = Field(ge=0)

    def describe(self, attributes: Mapping[str, Attribute]) -> str:
        return " and ".join(part.describe(attributes[part.attribute]) for part in self.when)


def _braced(values: Sequence[str]) -> str:
    hidden = len(values) - _VALUES_SPELLED_OUT
    more = f", and {hidden} more" if hidden > 0 else ""
    return "{" + ", ".join(values[:_VALUES_SPELLED_OUT]) + more + "}"
