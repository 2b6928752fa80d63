"""An event's `where`: which products have these values, tags or ranges."""

import operator
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from copy import copy
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from needrate.models.attributes import Attribute, Category, Flags, Integers, Tag
from needrate.models.catalogue import Catalogue
from needrate.models.tags import tags_in
from needrate.models.values import FLAGS, Names, as_number, as_numbers, canonical, to_text

BOUNDS = {"min": operator.ge, "max": operator.le, "above": operator.gt, "below": operator.lt}


class _Column:
    """Conditions are tested on its distinct cells."""

    def __init__(self, cells: Sequence[str], attribute: Attribute | None) -> None:
        self._separator = attribute.separator if isinstance(attribute, Tag) else None
        self._codes = attribute.lookup if isinstance(attribute, Category) else None
        self._is_flag = set(map(canonical, set(cells))) <= {"", *FLAGS}
        self._distinct: dict[str, int] = {}
        self._numbers = np.zeros(0)
        self._cells_with: dict[object, list[int]] = {}
        self.rows = self._numbered(cells)

    def updated(self, cells: Sequence[str], changed: Integers) -> Self:
        column: Self = copy(self)
        column.rows = np.pad(self.rows, (0, len(cells) - len(self.rows)))
        column.rows[changed] = column._numbered([cells[at] for at in changed.tolist()])
        return column

    def _numbered(self, cells: Sequence[str]) -> NDArray[np.int32]:
        """Adds any new cells, to copies of what an older catalogue may still be using."""
        if new := [cell for cell in dict.fromkeys(cells) if cell not in self._distinct]:
            added = {cell: position for position, cell in enumerate(new, len(self._distinct))}
            cells_with = defaultdict(list)
            for cell, position in added.items():
                for key in self._keys(cell):
                    cells_with[key].append(position)
            self._distinct = self._distinct | added
            self._numbers = np.append(self._numbers, as_numbers(new))
            self._cells_with = self._cells_with | {
                key: self._cells_with.get(key, []) + more for key, more in cells_with.items()
            }
        return np.array([self._distinct[cell] for cell in cells], np.int32)

    def meeting(self, condition: object, ignored: Counter[str]) -> Flags | None:
        """By distinct cell. None if the condition has no shape that `where` allows."""
        if isinstance(condition, Mapping):
            bounds = {
                name: as_number(bound) for name, bound in condition.items() if bound is not None
            }
            if not bounds.keys() <= BOUNDS.keys() or np.isnan(list(bounds.values())).any():
                return None
            meets = np.ones(len(self._numbers), bool)
            for name, bound in bounds.items():
                meets &= BOUNDS[name](self._numbers, bound)
            return meets
        wanted = condition if isinstance(condition, list | tuple | set) else [condition]
        if any(isinstance(value, Mapping | list) for value in wanted):
            return None
        meets = np.zeros(len(self._numbers), bool)
        for value in wanted:
            for key in self._keys(value):
                meets[self._cells_with.get(key, [])] = True
                ignored["where_value"] += key not in self._cells_with
        return meets

    def _keys(self, value: object) -> list[object]:
        if self._separator:
            return list(map(canonical, tags_in(value, self._separator) or ()))
        if self._codes is not None and (code := self._codes[to_text(value)]) >= 0:
            return [code]
        key = canonical(value)
        return [to_text(FLAGS[key]) if self._is_flag and key in FLAGS else key]


class Filter:
    def __init__(self, catalogue: Catalogue, attributes: Mapping[str, list[Attribute]]) -> None:
        self._columns = {
            name: _Column(cells, attributes[name][0] if name in attributes else None)
            for name, cells in catalogue.columns.items()
        }
        self._find = Names(self._columns).find

    def updated(self, catalogue: Catalogue, changed: Integers) -> Self:
        """A copy for a catalogue that differs at these positions."""
        where: Self = copy(self)
        where._columns = {
            name: column.updated(catalogue.columns[name], changed)
            for name, column in self._columns.items()
        }
        return where

    def allowed(self, where: Any, ignored: Counter[str]) -> Flags | None:
        """By product, or None for all. What it can't use is counted in `ignored`."""
        if not isinstance(where, Mapping):
            ignored["where_shape"] += 1
            return None
        allowed = None
        for name, condition in where.items():
            column = self._columns.get(self._find(str(name)) or "")
            if column is None:
                ignored["where_column"] += 1
            elif condition is None:
                continue
            elif (meets := column.meeting(condition, ignored)) is None:
                ignored["where_shape"] += 1
            else:
                own = meets.take(column.rows)
                allowed = own if allowed is None else allowed & own
        return allowed
