"""Reads the conditions of an event's `where`."""

import math
import operator
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime

from needrate.common.errors import NeedrateError, suggest
from needrate.common.values import as_number, to_text

BOUNDS = {"min": operator.ge, "max": operator.le, "above": operator.gt, "below": operator.lt}

_BOUNDS_ELSEWHERE = {"gte": "min", "lte": "max", "gt": "above", "lt": "below"}


@dataclass(frozen=True)
class Range:
    bounds: Mapping[str, float]
    of_dates: bool


Condition = Range | list[object]
"""A range, or the values of which a product must have one."""


class InvalidCondition(NeedrateError):
    def __init__(self, column: str, problem: str) -> None:
        super().__init__(f"`$.where.{column:.100}` {problem}")


def read_condition(column: str, given: object) -> Condition:
    """
    >>> read_condition("price", {"max": "8", "min": None}), read_condition("colour", "red")
    (Range(bounds={'max': 8.0}, of_dates=False), ['red'])
    """
    if isinstance(given, Mapping):
        return _read_range(column, given)
    values = given if isinstance(given, list) else [given]
    for value in values:
        if not isinstance(value, str) and not to_text(value):
            raise InvalidCondition(
                column,
                f"has {_shown(value)} for a value; give text, a number, true or false, a list of"
                ' those, or a range such as {"max": 20}',
            )
    return values


def as_time(value: object) -> float:
    """The Unix time of a date such as 2031-03-01 or 2031-03-01T09:30Z, or NaN."""
    try:
        time = datetime.fromisoformat(to_text(value))
    except ValueError:
        return math.nan
    return time.replace(tzinfo=time.tzinfo or UTC).timestamp()


def _read_range(column: str, given: Mapping[object, object]) -> Range:
    for name in map(str, given):
        if name not in BOUNDS:
            meant = _BOUNDS_ELSEWHERE.get(name.casefold().lstrip("$_"), name[:100])
            raise InvalidCondition(
                column, f'has "{name:.100}", which is no bound of a range; {suggest(meant, BOUNDS)}'
            )
    bounds = {str(name): bound for name, bound in given.items() if bound is not None}
    if not bounds:
        raise InvalidCondition(
            column,
            "is a range with no bound; give min, max, above or below, or leave the condition out",
        )
    for read in as_number, as_time:
        numbers = {name: read(bound) for name, bound in bounds.items()}
        if not any(map(math.isnan, numbers.values())):
            return Range(numbers, of_dates=read is as_time)
    raise InvalidCondition(
        column,
        f"is bounded by {' and '.join(map(_shown, bounds.values()))}; give numbers, or dates such"
        ' as "2031-03-01"',
    )


def _shown(value: object) -> str:
    return "null" if value is None else f"{value!r:.100}"
