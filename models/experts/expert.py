"""Experts: a precondition, an evidence body and a weight."""

from collections.abc import Collection, Sequence

from pydantic import Field

from needrate.common.values import to_text
from needrate.models.attributes import Attribute, Category, Frozen, Number, Share, Tag


class Range(Frozen):
    """The numbers x with `above` < x ≤ `up_to`. A missing bound is no bound."""

    above: float | None = None
    up_to: float | None = None


Condition = tuple[str, ...] | Range | bool
"""Some of a category's values, a range of a number, or whether a tag is there."""


class Expert(Frozen):
    id: int = Field(ge=0, lt=2**53)
    when: dict[str, Condition] = Field(min_length=1)
    """The precondition: one condition for each attribute that it names."""
    beliefs: tuple[Share, ...]
    """The evidence body: one share a rating. What it leaves of 1 is ignorance."""
    weight: float = Field(gt=0)
    rows: int = Field(ge=0)
    """How many training rows meet the precondition."""


def condition_allowing(attribute: Attribute, levels: Collection[int]) -> Condition:
    if isinstance(attribute, Category):
        return tuple(attribute.values[level] for level in sorted(levels))
    if isinstance(attribute, Tag):
        return 1 in levels
    edges = (None, *attribute.cuts, None)
    return Range(above=edges[min(levels)], up_to=edges[max(levels) + 1])


def levels_meeting(attribute: Attribute, condition: Condition) -> frozenset[int]:
    """Raises ValueError if the condition can't apply to the attribute."""
    if isinstance(attribute, Category) and isinstance(condition, tuple):
        levels = frozenset(attribute.levels(condition).tolist())
        if levels and min(levels) >= 0:
            return levels
    elif isinstance(attribute, Tag) and isinstance(condition, bool):
        return frozenset([int(condition)])
    elif isinstance(attribute, Number) and isinstance(condition, Range):
        above, up_to, cuts = condition.above, condition.up_to, attribute.cuts
        if (bounds := {above, up_to} - {None}) and bounds <= set(cuts):
            first = 0 if above is None else cuts.index(above) + 1
            last = len(cuts) if up_to is None else cuts.index(up_to)
            if first <= last:
                return frozenset(range(first, last + 1))
    raise ValueError(f'a condition on "{attribute.name}" does not fit its values or cuts')


def describe(attribute: Attribute, levels: frozenset[int], most_values: int) -> str:
    """A condition in words, such as "Age = M" or "18 < Age ≤ 30"."""
    name, condition = attribute.name, condition_allowing(attribute, levels)
    if isinstance(condition, bool):
        assert isinstance(attribute, Tag)
        return name if condition else f"{attribute.column} lacks {attribute.tag}"
    if isinstance(condition, Range):
        if condition.above is None:
            return f"{name} ≤ {to_text(condition.up_to)}"
        if condition.up_to is None:
            return f"{name} > {to_text(condition.above)}"
        return f"{to_text(condition.above)} < {name} ≤ {to_text(condition.up_to)}"
    if len(condition) == 1:
        return f"{name} = {condition[0]}"
    assert isinstance(attribute, Category)
    others = [value for level, value in enumerate(attribute.values) if level not in levels]
    if not 0 < len(others) < len(condition):
        return f"{name} in {_braced(condition, most_values)}"
    if len(others) == 1:
        return f"{name} ≠ {others[0]}"
    return f"{name} not in {_braced(others, most_values)}"


def _braced(values: Sequence[str], most: int) -> str:
    if len(values) > most:
        values = [*values[: most - 2], f"and {len(values) - most + 2} more"]
    return "{" + ", ".join(values) + "}"
