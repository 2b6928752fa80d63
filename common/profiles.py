"""Finds a model's columns in profiles, however those spell or nest them."""

from collections.abc import Iterator, Mapping, Sequence
from functools import reduce
from operator import attrgetter, iadd
from typing import Any

from msgspec import Struct
from msgspec.structs import astuple

from .values import Names, to_text

Profile = Mapping[str, object]
Columns = list[Sequence[object]]

_NAMES_REMEMBERED = 1000
_LONGEST_REMEMBERED = 200


class ColumnFinder:
    def __init__(self, names: Sequence[str]) -> None:
        self._parents = list(dict.fromkeys(name.split(".")[0] for name in names if "." in name))
        """The objects in which dotted columns may be nested."""
        find = Names(names).find
        self._parents = [find(parent) or parent for parent in self._parents]
        sought = dict.fromkeys([*names, *self._parents])
        self._finder = Names(sought)
        # Names that need no second look: those sought, and others known to mean none of them.
        self._settled = set(sought)

    def columns(self, profiles: Sequence[Any], names: Sequence[str]) -> Columns:
        """These columns' values, from mappings or from structs of one type."""
        if not self._parents:
            return self._top_level(profiles, names)
        found = self._top_level(profiles, [*names, *self._parents])
        columns = {name: list(values) for name, values in zip(names, found, strict=False)}
        for parent, objects in zip(self._parents, found[len(names) :], strict=True):
            for row, inner in enumerate(objects):
                for path, value in _nested(parent, inner) if isinstance(inner, Mapping) else ():
                    column = columns.get(self._finder.find(path) or "")
                    if column and not is_given(column[row]):
                        column[row] = value
        return [columns[name] for name in names]

    def _top_level(self, profiles: Sequence[Any], names: Sequence[str]) -> Columns:
        if profiles and isinstance(profiles[0], Struct):
            given = profiles[0].__struct_encode_fields__
            found = list(map(self._finder.find, given))
            if len(set(found) - {None}) == len(found) - found.count(None):
                return _struct_columns(profiles, found, names)
            profiles = [dict(zip(given, astuple(profile), strict=True)) for profile in profiles]
        settled = self._settled.issuperset
        tidy = [profile if settled(profile) else self._renamed(profile) for profile in profiles]
        return [[profile.get(name) for profile in tidy] for name in names]

    def _renamed(self, profile: Profile) -> Profile:
        """Of several spellings of a name, the exact one wins, and else the first in order."""
        renamed: dict[str, object] = {}
        for given in sorted(profile, key=str):
            name, value = self._finder.find(str(given)), profile[given]
            if name is None:
                if len(self._settled) < _NAMES_REMEMBERED and len(str(given)) < _LONGEST_REMEMBERED:
                    self._settled.add(given)
            elif is_given(value) and (name == given or name not in renamed):
                renamed[name] = value
        return renamed


def _struct_columns(
    structs: Sequence[Any], fields: list[str | None], names: Sequence[str]
) -> Columns:
    """`fields` has the attribute that each of the structs' fields holds."""
    positions, absent = {name: at for at, name in enumerate(fields)}, [None] * len(structs)
    if len(names) == 1 and names[0] in positions:
        return [list(map(attrgetter(structs[0].__struct_fields__[positions[names[0]]]), structs))]
    cells: list[object] = reduce(iadd, map(astuple, structs), [])
    return [
        cells[positions[name] :: len(fields)] if name in positions else absent for name in names
    ]


def flattened(profile: Profile) -> dict[str, object]:
    """
    >>> flattened({"plan": {"member": True}, "age": None})
    {'plan.member': True, 'age': None}
    """
    flat: dict[str, object] = {}
    for name, value in profile.items():
        if isinstance(value, dict):
            flat |= {
                path: inner for path, inner in _nested(name, value) if not is_given(flat.get(path))
            }
        elif is_given(value) or name not in flat:
            flat[name] = value
    return flat


def is_given(value: object) -> bool:
    return isinstance(value, dict | list) or bool(to_text(value))


def _nested(path: str, inner: Mapping[Any, object]) -> Iterator[tuple[str, object]]:
    for name, value in inner.items():
        if isinstance(value, Mapping):
            yield from _nested(f"{path}.{name}", value)
        else:
            yield f"{path}.{name}", value
