"""Decoders that learn a stream's names and values, and then decode it into structs.

msgspec fills a struct with known texts several times as fast as it builds a dict of new ones.
Each decoder gives an event exactly what the plain decoder would, or else refuses it with None.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain, repeat
from operator import attrgetter
from typing import Any, Literal

import msgspec
from msgspec import UNSET, Raw

from needrate.common.values import fold
from needrate.events.types import MappedEvent, ProfileEvent, Rejection

from .limits import checked, maybe_over_limits, over_limits, with_nulls
from .mapping import SKIPPED, Column, FieldMapping, ValuesAt, either
from .paths import WHOLE_EVENT, KeyIds, at

Decoded = ProfileEvent[Any] | Rejection

_MOST_NAMES = 256
_MOST_VALUES = 64
_LONGEST_TEXT = 200
_FIELD_TYPES = {each.encode_name: each.type for each in msgspec.structs.fields(ProfileEvent)[1:]}


class _Vocabulary:
    """The names and values that a stream's objects repeat."""

    def __init__(self) -> None:
        self._texts: dict[str, set[str] | None] = {}
        """By name; None where there are too many to list."""

    def learn(
        self, profiles: Sequence[Mapping[str, object]], types: Mapping[str, Any] | None = None
    ) -> type | None:
        """Gives a struct type that takes these objects and the earlier ones, if it can.

        `types` are those of any fields that are not to be learned.
        """
        # In the messages' own order, which is the one that msgspec tries first.
        names = dict.fromkeys(chain.from_iterable(profiles)).keys()
        if len(names) > _MOST_NAMES or any(len(name) > _LONGEST_TEXT for name in names):
            return None
        if len(names | self._texts.keys()) > _MOST_NAMES:
            self._texts.clear()
        for name in names:
            if (known := self._texts.get(name, set())) is not None:
                self._texts[name] = _listed(known, [profile.get(name) for profile in profiles])
        kinds = {name: _type_of(texts) for name, texts in self._texts.items()}
        kinds |= {name: kind and kind | None for name, kind in (types or {}).items()}
        return _struct_of(kinds)


def _struct_of(kinds: Mapping[str, Any]) -> type | None:
    """A struct type with these names and types, if one can have them."""
    given = {f"field_{number}": name for number, name in enumerate(kinds)}
    fields = [(field, kinds[name], None) for field, name in given.items()]
    try:
        return msgspec.defstruct(
            "Profile", fields, rename=given, forbid_unknown_fields=True, gc=False
        )
    except ValueError:  # A struct's names can't hold quotes or backslashes.
        return None


def strict_event(profile: Any, names: Collection[str], needs_profile: bool = True) -> type | None:
    """An event's type that passes over these other fields and refuses any more, if one can."""
    given = {f"other_{number}": name for number, name in enumerate(names)}
    first = ("profile", profile) if needs_profile else ("profile", profile | None, None)
    fields: list[Any] = [first, *((field, Raw, Raw()) for field in given)]
    try:
        return msgspec.defstruct(
            "Event", fields, bases=(ProfileEvent,), rename=given, forbid_unknown_fields=True
        )
    except ValueError:
        return None


def _listed(known: set[str], values: list[object]) -> set[str] | None:
    try:
        texts = known | {value for value in set(values) if isinstance(value, str)}
    except TypeError:  # A list or an object.
        return None
    is_brief = len(texts) <= _MOST_VALUES and all(len(text) <= _LONGEST_TEXT for text in texts)
    return texts if texts and is_brief else None


def _type_of(texts: set[str] | None) -> Any:
    literal: Any = Literal
    return literal[tuple(sorted(texts))] | int | float | bool | None if texts else Any


class NativeDecoder:
    """For needrate's own events."""

    def __init__(self) -> None:
        self._vocabulary = _Vocabulary()
        self._decode: Callable[[bytes], Any] | None = None
        self.names: Collection[str] = ()
        """Beside needrate's own, the only fields that an event may have."""

    def learn(self, contents: Sequence[bytes]) -> None:
        events = _objects(contents, FieldMapping())
        profile = self._vocabulary.learn(_inside(events, "profile"))
        names = set(chain.from_iterable(events)).difference(_FIELD_TYPES, ["profile"])
        if len(names.union(self.names)) <= _MOST_NAMES:
            names.update(self.names)
        is_brief = len(names) <= _MOST_NAMES and all(len(name) <= _LONGEST_TEXT for name in names)
        event = strict_event(profile, names) if profile and is_brief else None
        self._decode = msgspec.json.Decoder(event).decode if event else None
        self.names = names if event else ()

    def decode_all(self, contents: Sequence[bytes], _: Sequence[KeyIds]) -> list[Decoded | None]:
        return _decode_each(contents, self._decode)


class MappedDecoder:
    """For a team's own messages. Each object on the way to the profile becomes a struct, and the
    mapping's paths are followed for all messages at once.
    """

    def __init__(self, mapping: FieldMapping, refuses_ratings: bool) -> None:
        self._mapping, self._refuses_ratings = mapping, refuses_ratings
        self._path, self._steps = WHOLE_EVENT, list[str]()
        """Of the paths to the profile, the one that the stream uses."""
        self._vocabularies: dict[tuple[str, int], _Vocabulary] = defaultdict(_Vocabulary)
        """By that path and the depth."""
        self._structs: list[Any] = []
        """The message's type first, and the profile's last."""
        self._widened: Any = None
        """The profile's type with the mapping's columns added."""
        self._decode: Callable[[bytes], Any] | None = None

    @property
    def names(self) -> Collection[str]:
        """The only fields that a message may have."""
        return self._structs[0].__struct_encode_fields__ if self._decode else ()

    def learn(self, contents: Sequence[bytes]) -> None:
        levels = [_objects(contents, self._mapping)]
        paths = self._mapping.paths("profile")
        path = next((p for p in paths if any(at(message, p) for message in levels[0])), paths[0])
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
        self._widened = _struct_of(dict.fromkeys(names, Any))
        decode, unwrapped = msgspec.json.Decoder(self._structs[0]).decode, self._mapping.unwrapped
        if self._widened:
            self._decode = (lambda raw: decode(unwrapped(raw))) if self._mapping.unwrap else decode

    def decode_all(
        self, contents: Sequence[bytes], key_ids: Sequence[KeyIds]
    ) -> list[Decoded | None]:
        found = messages = _decode_each(contents, self._decode)
        if self._decode is None:
            return messages
        levels: list[Column] = []
        for struct, step in zip(self._structs, [*self._steps, None], strict=True):
            blank = struct()
            levels.append([decoded or blank for decoded in found])
            found = found if step is None else _field(levels[-1], step) or [None] * len(found)

        mapping, values_at = self._mapping, partial(self._column, levels)
        refused = self._without_profile(values_at, messages, found)
        if mapping.columns:
            found = self._with_columns(levels[-1], mapping.column_values(values_at))
        columns = {name: mapping.values(name, values_at, key_ids) for name in _FIELD_TYPES}
        copied = [values_at(path) or repeat(None) for path in mapping.copy]
        contexts = (dict(zip(mapping.copy, row, strict=True)) for row in zip(*copied, strict=False))
        given = [column or repeat(None) for column in columns.values()]
        events: list[Any] = list(
            map(MappedEvent, found, *given, contexts if copied else repeat(UNSET))
        )
        for name, column in columns.items():
            refused += _invalid(column or [], _FIELD_TYPES[name])
        # Only the plain way makes structs of an activity's entries, and of rules.
        for name in "activity", "rules":
            refused += [at for at, given in enumerate(columns[name] or ()) if given is not None]
        for position in refused:
            events[position] = None
        for position in mapping.skipped(values_at, len(events)):
            events[position] = messages[position] and SKIPPED
        if self._refuses_ratings:
            for name in self._signs_of_feedback():
                for position, sign in enumerate(mapping.values(name, values_at) or ()):
                    if sign is not None:
                        events[position] = None
        return events

    def _signs_of_feedback(self) -> list[str]:
        """What else has a profile is a visit, whatever fields it has."""
        mapped = (name for name in ("kind", "order") if name in self._mapping.fields)
        return ["rating", "previous_id", *mapped]

    def _can_be_struct(self, path: str) -> bool:
        """A struct can't stand in for an object that is itself copied or compared."""
        mapping = self._mapping
        others = [*mapping.copy, *mapping.only]
        names = *_FIELD_TYPES, *self._signs_of_feedback()
        others += chain.from_iterable(map(mapping.paths, names))
        others += chain.from_iterable(mapping.columns.values())
        return not any(
            other == WHOLE_EVENT or f"{path}.".startswith(f"{other}.") for other in others
        )

    def _without_profile(self, values_at: ValuesAt, messages: Column, found: Column) -> list[int]:
        """The positions of the messages whose profile is not what was found for them."""
        paths = self._mapping.paths("profile")
        place = paths.index(self._path)
        refused = [at for at, profile in enumerate(found) if profile is None]
        later = paths[place + 1 :]
        if self._mapping.columns and WHOLE_EVENT not in later:  # The columns alone will do.
            others = self._mapping.values("profile", values_at, paths=later)
            refused = [
                at for at in refused if not messages[at] or (others and others[at] is not None)
            ]
        earlier = self._mapping.values("profile", values_at, paths=paths[:place]) or ()
        return refused + [at for at, profile in enumerate(earlier) if profile is not None]

    def _with_columns(self, profiles: Column, found: dict[str, Column]) -> Column:
        """What `with_columns` gives for each message."""
        names = self._widened.__struct_encode_fields__
        cells = {name: _field(profiles, name) or [None] * len(profiles) for name in names}
        for name, column in found.items():
            for alike in [other for other in names if fold(other) == fold(name)]:
                pairs = zip(column, cells[alike], strict=True)
                cells[alike] = [cell if given is None else None for given, cell in pairs]
        for name, column in found.items():
            cells[name] = either(column, cells[name])
        return list(map(self._widened, *cells.values()))

    def _column(self, levels: list[Column], path: str, depth: int = 0) -> Column | None:
        """What `at` gives for each message; None if no message can have anything there."""
        direct, inner = _field(levels[depth], path), None
        step, dot, rest = path.partition(".")
        if dot and self._steps[depth : depth + 1] == [step]:
            inner = self._column(levels, rest, depth + 1)
        elif dot and (parents := _field(levels[depth], step)):
            inner = [at(parent, rest) for parent in parents]
        return either(direct, inner) if direct and inner else direct or inner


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
    return [message for message in decoded if isinstance(message, dict)]


def _inside(objects: list[dict[str, Any]], name: str) -> list[dict[str, Any]]:
    return [inner for outer in objects if isinstance(inner := outer.get(name), dict)]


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
