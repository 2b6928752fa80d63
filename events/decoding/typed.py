"""Decoders that learn a stream's names and values, and then decode it into structs.

Each gives an event exactly what the plain decoder would, or else refuses it with None.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import repeat
from operator import attrgetter
from typing import Any

import msgspec
from msgspec import UNSET

from needrate.common.values import fold
from needrate.events.ids import NO_CUSTOMER
from needrate.events.types import MappedEvent, ProfileEvent, Rejection

from .keys import KeyIds
from .limits import checked, maybe_over_limits, over_limits
from .mapping import NO_TEXT, SKIPPED, FieldMapping
from .nonfinite import with_nulls
from .paths import WHOLE_EVENT, at
from .vocabulary import Vocabulary, struct_of

Decoded = ProfileEvent[Any] | Rejection
Column = list[Any]
"""One value for each message."""

_FIELD_TYPES = {field.name: field.type for field in msgspec.structs.fields(ProfileEvent)[1:]}


class OwnDecoder:
    """For needrate's own events."""

    def __init__(self) -> None:
        self._vocabulary = Vocabulary()
        self._decode: Callable[[bytes], Any] | None = None

    def learn(self, contents: Sequence[bytes]) -> None:
        profile: Any = self._vocabulary.learn(
            _inside(_objects(contents, FieldMapping()), "profile")
        )
        self._decode = profile and msgspec.json.Decoder(ProfileEvent[profile]).decode

    def decode_all(self, contents: Sequence[bytes], _: Sequence[KeyIds]) -> list[Decoded | None]:
        return _decode_each(contents, self._decode)


class MappedDecoder:
    """For a team's own messages. Each object on the way to the profile becomes a struct, and the
    mapping's paths are followed for all messages at once.
    """

    def __init__(self, mapping: FieldMapping) -> None:
        self._mapping = mapping
        self._path, self._steps = WHOLE_EVENT, list[str]()
        """Of the paths to the profile, the one that the stream uses."""
        self._vocabularies: dict[tuple[str, int], Vocabulary] = defaultdict(Vocabulary)
        """By that path and the depth."""
        self._structs: list[Any] = []
        """The message's type first, and the profile's last."""
        self._widened: Any = None
        """The profile's type with the mapping's columns added."""
        self._decode: Callable[[bytes], Any] | None = None

    def learn(self, contents: Sequence[bytes]) -> None:
        levels = [_objects(contents, self._mapping)]
        paths = self._mapping.paths("profile")
        path = next((p for p in paths if any(at(one, p) for one in levels[0])), paths[0])
        if not self._can_be_struct(path):
            return
        self._path, self._steps = path, [] if path == WHOLE_EVENT else path.split(".")
        vocabularies = [self._vocabularies[path, depth] for depth in range(len(self._steps) + 1)]
        for step in self._steps:
            levels.append(_inside(levels[-1], step))
        self._decode, self._structs = None, [vocabularies[-1].learn(levels[-1])]
        for depth in reversed(range(len(self._steps))):
            if self._structs[0] is None:
                return
            # A key with dots would win over the path, so the struct must refuse one.
            inner = {".".join(self._steps[depth:]): None, self._steps[depth]: self._structs[0]}
            self._structs.insert(0, vocabularies[depth].learn(levels[depth], inner))
        if self._structs[0] is None:
            return
        names = [*self._structs[-1].__struct_encode_fields__, *self._mapping.columns]
        self._widened = struct_of(dict.fromkeys(names, Any))
        decode, unwrapped = msgspec.json.Decoder(self._structs[0]).decode, self._mapping.unwrapped
        if self._widened:
            self._decode = (lambda one: decode(unwrapped(one))) if self._mapping.unwrap else decode

    def decode_all(
        self, contents: Sequence[bytes], key_ids: Sequence[KeyIds]
    ) -> list[Decoded | None]:
        found = messages = _decode_each(contents, self._decode)
        if self._decode is None:
            return messages
        levels: list[Column] = []
        for struct, step in zip(self._structs, [*self._steps, None], strict=True):
            blank = struct()
            levels.append([one or blank for one in found])
            found = found if step is None else _field(levels[-1], step) or [None] * len(found)

        mapping = self._mapping
        refused = self._without_profile(levels, messages, found)
        if mapping.columns:
            found = self._with_columns(levels)
        columns = {
            name: self._first(levels, mapping.paths(name), NO_CUSTOMER, key_ids)
            if name == "customer_id"
            else self._first(levels, mapping.paths(name))
            for name in _FIELD_TYPES
        }
        copied = [self._column(levels, path) or repeat(None) for path in mapping.copy]
        contexts = (dict(zip(mapping.copy, row, strict=True)) for row in zip(*copied, strict=False))
        given = [column or repeat(None) for column in columns.values()]
        events: list[Any] = list(
            map(MappedEvent, found, *given, contexts if copied else repeat(UNSET))
        )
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

    def _can_be_struct(self, path: str) -> bool:
        """A struct can't stand in for an object that is itself copied or compared."""
        mapping = self._mapping
        others = [*mapping.copy, *mapping.only]
        others += [one for name in (*_FIELD_TYPES, "rating") for one in mapping.paths(name)]
        others += [one for paths in mapping.columns.values() for one in paths]
        return not any(
            other == WHOLE_EVENT or f"{path}.".startswith(f"{other}.") for other in others
        )

    def _without_profile(self, levels: list[Column], messages: Column, found: Column) -> list[int]:
        """The positions of the messages whose profile is not what was found for them."""
        paths = self._mapping.paths("profile")
        place = paths.index(self._path)
        refused = [at for at, profile in enumerate(found) if profile is None]
        later = paths[place + 1 :]
        if self._mapping.columns and WHOLE_EVENT not in later:  # The columns alone will do.
            others = self._first(levels, later)
            refused = [
                at for at in refused if not messages[at] or (others and others[at] is not None)
            ]
        earlier = self._first(levels, paths[:place]) or ()
        return refused + [at for at, profile in enumerate(earlier) if profile is not None]

    def _with_columns(self, levels: list[Column]) -> Column:
        """What `with_columns` gives for each message."""
        absent = [None] * len(levels[0])
        names = self._widened.__struct_encode_fields__
        cells = {name: _field(levels[-1], name) or absent for name in names}
        found = {
            name: column
            for name, paths in self._mapping.columns.items()
            if (column := self._first(levels, paths))
        }
        for name, column in found.items():
            for alike in [one for one in names if fold(one) == fold(name)]:
                pairs = zip(column, cells[alike], strict=True)
                cells[alike] = [own if given is None else None for given, own in pairs]
        for name, column in found.items():
            cells[name] = _either(column, cells[name])
        return list(map(self._widened, *cells.values()))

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

    def _first(
        self,
        levels: list[Column],
        paths: Sequence[str],
        empty: frozenset[str] = NO_TEXT,
        key_ids: Sequence[KeyIds] = (),
    ) -> Column | None:
        """Each message's first value at these paths that is neither null nor `empty` text."""
        first = None
        for path in reversed(paths):
            column = self._column(levels, path)
            if key_ids and path in self._mapping.key_paths:
                from_keys = [ids.get(path) for ids in key_ids]
                column = _either(column, from_keys) if column else from_keys
            if column:
                first = [
                    later if one is None or (type(one) is str and one in empty) else one
                    for one, later in zip(column, first or repeat(None), strict=False)
                ]
        return first

    def _column(self, levels: list[Column], path: str, depth: int = 0) -> Column | None:
        """What `at` gives for each message; None if no message can have anything there."""
        direct, inner = _field(levels[depth], path), None
        step, dot, rest = path.partition(".")
        if dot and self._steps[depth : depth + 1] == [step]:
            inner = self._column(levels, rest, depth + 1)
        elif dot and (parents := _field(levels[depth], step)):
            inner = [at(parent, rest) for parent in parents]
        return _either(direct, inner) if direct and inner else direct or inner


def _either(column: Column, otherwise: Column) -> Column:
    return [b if a is None else a for a, b in zip(column, otherwise, strict=True)]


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
        except msgspec.ValidationError:
            decoded.append(None)
        except ValueError:
            decoded.append(_decode_mended(contents[len(decoded)], decode))
    return decoded


def _decode_mended(content: bytes, decode: Callable[[bytes], Any]) -> Any:
    """Refusing an event for its NaN would send its whole batch the plain way."""
    mended = with_nulls(content)
    with suppress(ValueError):
        return None if over_limits(mended) else decode(mended)
    return None


def _objects(contents: Sequence[bytes], mapping: FieldMapping) -> list[dict[str, Any]]:
    decoded = (checked(content, mapping.message, "") for content in contents)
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
