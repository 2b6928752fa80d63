"""Decoders that learn a stream's names and values, and then decode it into structs.

Each gives an event exactly what the plain decoder would, or else refuses it with None.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import repeat
from operator import attrgetter
from typing import Any

import msgspec
from msgspec import UNSET

from .events import MappedEvent, ProfileEvent, Rejection
from .limits import checked, maybe_over_limits, over_limits
from .mapping import SKIPPED, WHOLE_EVENT, FieldMapping, at
from .vocabulary import Vocabulary

Decoded = ProfileEvent[Any] | Rejection
Column = list[Any]
"""One value for each message."""

_decode_object = msgspec.json.Decoder(dict[str, Any]).decode
_FIELD_TYPES = {field.name: field.type for field in msgspec.structs.fields(ProfileEvent)[1:]}


class OwnDecoder:
    """For needrate's own events."""

    def __init__(self) -> None:
        self._vocabulary = Vocabulary()
        self._decode: Callable[[bytes], Any] | None = None

    def learn(self, contents: Sequence[bytes]) -> None:
        profile: Any = self._vocabulary.learn(_inside(_objects(contents), "profile"))
        self._decode = profile and msgspec.json.Decoder(ProfileEvent[profile]).decode

    def decode_all(self, contents: Sequence[bytes]) -> list[Decoded | None]:
        return _decode_each(contents, self._decode)


class MappedDecoder:
    """For a team's own messages. Each object on the way to the profile becomes a struct, and the
    mapping's paths are followed for all messages at once.
    """

    def __init__(self, mapping: FieldMapping) -> None:
        self._mapping = mapping
        path = mapping.paths("profile")[0]
        self._steps = [] if path == WHOLE_EVENT else path.split(".")
        self._vocabularies = [Vocabulary() for _ in range(len(self._steps) + 1)]
        self._structs: list[Any] = []
        """The message's type first, and the profile's last."""
        self._decode: Callable[[bytes], Any] | None = None
        # A struct can't stand in for an object that is itself copied or compared.
        others = [*mapping.copy, *mapping.only]
        others += [one for name in (*_FIELD_TYPES, "rating") for one in mapping.paths(name)]
        self._is_possible = not any(
            other == WHOLE_EVENT or f"{path}.".startswith(f"{other}.") for other in others
        )

    def learn(self, contents: Sequence[bytes]) -> None:
        if not self._is_possible:
            return
        levels = [_objects(contents)]
        for step in self._steps:
            levels.append(_inside(levels[-1], step))
        self._decode, self._structs = None, [self._vocabularies[-1].learn(levels[-1])]
        for depth in reversed(range(len(self._steps))):
            if self._structs[0] is None:
                return
            # A key with dots would win over the path, so the struct must refuse one.
            inner = {".".join(self._steps[depth:]): None, self._steps[depth]: self._structs[0]}
            self._structs.insert(0, self._vocabularies[depth].learn(levels[depth], inner))
        self._decode = self._structs[0] and msgspec.json.Decoder(self._structs[0]).decode

    def decode_all(self, contents: Sequence[bytes]) -> list[Decoded | None]:
        found = messages = _decode_each(contents, self._decode)
        if self._decode is None:
            return messages
        levels: list[Column] = []
        for struct, step in zip(self._structs, [*self._steps, None], strict=True):
            blank = struct()
            levels.append([one or blank for one in found])
            found = found if step is None else _field(levels[-1], step) or [None] * len(found)

        mapping = self._mapping
        columns = {name: self._first(levels, mapping.paths(name)) for name in _FIELD_TYPES}
        copied = [self._column(levels, path) or repeat(None) for path in mapping.copy]
        contexts = (dict(zip(mapping.copy, row, strict=True)) for row in zip(*copied, strict=False))
        given = [column or repeat(None) for column in columns.values()]
        events: list[Any] = list(
            map(MappedEvent, found, *given, contexts if copied else repeat(UNSET))
        )
        refused = [at for at, profile in enumerate(found) if profile is None]
        for name, column in columns.items():
            refused += _invalid(column or [], _FIELD_TYPES[name])
        for position in refused:
            events[position] = None
        for position in self._skipped(levels):
            events[position] = messages[position] and SKIPPED
        if mapping.skips_ratings:
            for position, rating in enumerate(self._first(levels, mapping.paths("rating")) or ()):
                if rating is not None:
                    events[position] = None
        return events

    def _skipped(self, levels: list[Column]) -> Iterator[int]:
        for path in self._mapping.only:
            column = self._column(levels, path) or [None] * len(levels[0])
            texts = {one for one in column if type(one) is str}
            admitted = {one for one in texts if self._mapping.allows(path, one)}
            for position, value in enumerate(column):
                if type(value) is str and value in admitted:
                    continue
                if type(value) is str or not self._mapping.allows(path, value):
                    yield position

    def _first(self, levels: list[Column], paths: Sequence[str]) -> Column | None:
        """Each message's first value at these paths that is neither null nor empty text."""
        first = None
        for path in reversed(paths):
            if column := self._column(levels, path):
                pairs = zip(column, first or repeat(None), strict=False)
                first = [later if one is None or one == "" else one for one, later in pairs]
        return first

    def _column(self, levels: list[Column], path: str, depth: int = 0) -> Column | None:
        """What `at` gives for each message; None if no message can have anything there."""
        direct, inner = _field(levels[depth], path), None
        step, dot, rest = path.partition(".")
        if dot and self._steps[depth : depth + 1] == [step]:
            inner = self._column(levels, rest, depth + 1)
        elif dot and (parents := _field(levels[depth], step)):
            inner = [at(parent, rest) for parent in parents]
        if direct and inner:
            return [b if a is None else a for a, b in zip(direct, inner, strict=True)]
        return direct or inner


def _decode_each(contents: Sequence[bytes], decode: Callable[[bytes], Any] | None) -> Column:
    if decode is None:
        return [None] * len(contents)
    contents = list(contents)
    for position in maybe_over_limits(contents):
        if over_limits(contents[position]):
            contents[position] = b""
    decoded: Column = []
    results = map(decode, contents)
    while len(decoded) < len(contents):
        try:
            decoded.extend(results)
        except ValueError:
            decoded.append(None)
    return decoded


def _objects(contents: Sequence[bytes]) -> list[dict[str, Any]]:
    decoded = (checked(content, _decode_object, "") for content in contents)
    return [one for one in decoded if isinstance(one, dict)]


def _inside(objects: list[dict[str, Any]], name: str) -> list[dict[str, Any]]:
    return [inner for one in objects if isinstance(inner := one.get(name), dict)]


def _field(structs: Column, name: str) -> Column | None:
    names = structs[0].__struct_encode_fields__
    if name not in names:
        return None
    return list(map(attrgetter(structs[0].__struct_fields__[names.index(name)]), structs))


def _invalid(column: Column, kind: Any, first: int = 0) -> list[int]:
    """The positions of the values that are not of this type."""
    try:
        msgspec.convert(column, list[kind])
    except msgspec.ValidationError:
        if (middle := len(column) // 2) == 0:
            return [first]
        before, after = column[:middle], column[middle:]
        return _invalid(before, kind, first) + _invalid(after, kind, first + middle)
    return []
