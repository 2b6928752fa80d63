"""One condition of an event's `where`: reading it, and testing it on a column's cells."""

import math
import operator
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import islice
from typing import Self

import numpy as np
from numpy.typing import NDArray

from needrate.common.arrays import Flags, Floats, Integers
from needrate.common.errors import suggest
from needrate.common.lookup import Lookup
from needrate.common.tags import tags_in, written_list
from needrate.common.values import FLAGS, as_number, as_numbers, canonical, fold, is_null, to_text

from .query import InvalidQuery

BOUNDS = {"min": operator.ge, "max": operator.le, "above": operator.gt, "below": operator.lt}

NOT, ALL, AND, CONTAINS = "not", "all", "and", "contains"

_BOUNDS_ELSEWHERE = {"gte": "min", "lte": "max", "gt": "above", "lt": "below"}


@dataclass(frozen=True)
class Range:
    bounds: Mapping[str, float]
    of_dates: bool


@dataclass(frozen=True)
class Contains:
    text: str


Condition = Range | Contains | list[object]
"""A range, a part of the text, or the values of which a product must have one."""


class InvalidCondition(InvalidQuery):
    def __init__(self, column: str, problem: str) -> None:
        super().__init__(f"`$.where.{column:.100}` {problem}")

    def at(self, place: str) -> InvalidQuery:
        return InvalidQuery(str(self).replace("$.where", f"$.{place}", 1))


def read_conditions(column: str, given: object) -> list[tuple[Condition, bool]]:
    """Each with whether a product must meet it, or must not.

    >>> read_conditions("tags", {"all": ["oak", "gift"], "not": "sale"})
    [(['oak'], True), (['gift'], True), (['sale'], False)]
    """
    if not isinstance(given, Mapping) or given.keys().isdisjoint([NOT, ALL, AND]):
        return [(read_condition(column, given), True)]
    conditions: list[tuple[Condition, bool]] = []
    if (every := given.get(ALL)) is not None:
        values = every if isinstance(every, list) else [every]
        conditions += [(read_condition(column, [value]), True) for value in values]
    if (parts := given.get(AND)) is not None:
        for part in parts if isinstance(parts, list) else [parts]:
            conditions += read_conditions(column, part)
    if (unwanted := given.get(NOT)) is not None:
        conditions.append((read_condition(column, unwanted), False))
    if bounds := {name: bound for name, bound in given.items() if name not in (NOT, ALL, AND)}:
        conditions.append((read_condition(column, bounds), True))
    return conditions


def read_condition(column: str, given: object) -> Condition:
    """
    >>> read_condition("price", {"max": "8", "min": None}), read_condition("colour", "red")
    (Range(bounds={'max': 8.0}, of_dates=False), ['red'])
    """
    if isinstance(given, Mapping) and CONTAINS in given:
        if len(given) > 1 or not (text := fold(to_text(given[CONTAINS]))):
            raise InvalidCondition(column, 'needs only a text there, as in {"contains": "mug"}')
        return Contains(text)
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
            advice = suggest(meant, [*BOUNDS, NOT, ALL, CONTAINS])
            raise InvalidCondition(
                column, f'has "{name:.100}", which is no bound of a range; {advice}'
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


class ColumnIndex:
    """Each distinct cell is read once. An empty one meets no condition."""

    def __init__(self, cells: Sequence[str], separator: str | None, codes: Lookup | None) -> None:
        """`separator` is for a column of tags, and `codes` are its values if a model has them."""
        self._separator, self._codes = separator, codes
        self._is_flag = True
        self._distinct: dict[str, int] = {}
        self._texts: list[str] = []
        self._numbers = self._times = np.zeros(0)
        self._cells_with: dict[Hashable, list[int]] = {}
        self._rows = self._numbered(cells)

    def updated(self, count: int, changed: Integers, cells: Sequence[str]) -> Self:
        """A copy with `count` rows, of which the `changed` ones have these cells."""
        index: Self = copy(self)
        index._rows = np.pad(self._rows, (0, count - len(self._rows)))
        index._rows[changed] = index._numbered(cells)
        return index

    def meeting(self, condition: Condition) -> Flags:
        """By row."""
        if isinstance(condition, Range):
            amounts = self._amounts(condition)
            bounds = condition.bounds.items()
            meets = np.all([BOUNDS[name](amounts, bound) for name, bound in bounds], axis=0)
        elif isinstance(condition, Contains):
            meets = np.array([condition.text in cell for cell in self._folded()], bool)
        else:
            meets = np.zeros(len(self._distinct), bool)
            for value in condition:
                meets[self.cells_having(value)] = True
        by_row: Flags = meets.take(self._rows)
        return by_row

    def having(self, keys: Sequence[Hashable]) -> Flags:
        """By row, whether it has any of these."""
        has = np.zeros(len(self._distinct), bool)
        has[[cell for key in keys for cell in self._cells_with.get(key, ())]] = True
        by_row: Flags = has.take(self._rows)
        return by_row

    def values(self, text: str) -> list[str]:
        """A cell's tags, or else the cell."""
        if self._separator or written_list(text) is not None:
            return tags_in(text, self._separator or "|") or []
        return [text] if text else []

    def is_measured_by(self, condition: Range) -> bool:
        return not np.isnan(self._amounts(condition)).all()

    def cells_having(self, value: object) -> list[int]:
        text = to_text(value)
        if text in self._distinct and _is_code(text) and not self._separator:
            return [self._distinct[text]]
        is_one_tag = self._separator and canonical(text) in self._cells_with
        keys: list[Hashable] = [canonical(text)] if is_one_tag else self.keys(text)
        if (self._is_flag or isinstance(value, bool)) and (key := canonical(text)) in FLAGS:
            keys += [word for word, truth in FLAGS.items() if truth == FLAGS[key]]
        return [cell for key in keys for cell in self._cells_with.get(key, ())]

    def _folded(self) -> list[str]:
        """Made at the first use, since few columns are searched."""
        if len(self._texts) < len(self._distinct):
            self._texts = [*self._texts, *map(fold, islice(self._distinct, len(self._texts), None))]
        return self._texts

    def _amounts(self, condition: Range) -> Floats:
        return self._times if condition.of_dates else self._numbers

    def _numbered(self, cells: Sequence[str]) -> NDArray[np.int32]:
        """Adds any new cells, to copies of what an older catalogue may still be using."""
        if new := [cell for cell in dict.fromkeys(cells) if cell not in self._distinct]:
            added = {cell: position for position, cell in enumerate(new, len(self._distinct))}
            cells_with = defaultdict(list)
            for cell, position in added.items():
                for key in self.keys(cell):
                    cells_with[key].append(position)
            self._distinct = self._distinct | added
            self._numbers = np.append(self._numbers, as_numbers(new))
            self._times = np.append(self._times, list(map(as_time, new)))
            self._is_flag &= all(
                canonical(cell) in FLAGS for cell in new if cell and not is_null(cell)
            )
            self._cells_with = self._cells_with | {
                key: self._cells_with.get(key, []) + more for key, more in cells_with.items()
            }
        return np.array([self._distinct[cell] for cell in cells], np.int32)

    def keys(self, text: str) -> list[Hashable]:
        """One for each of a cell's values, which is the same for all its spellings."""
        if self._separator or written_list(text) is not None:
            return list(map(canonical, tags_in(text, self._separator or "|") or ()))
        if self._codes is not None and (code := self._codes[text]) >= 0:
            return [code]
        return [canonical(text)] if text else []


def _is_code(text: str) -> bool:
    """Such as aB3x, which is not Ab3X."""
    return text.isalnum() and not text.isalpha() and not text.isdigit()
