"""From bytes to profile events, or to the reason why not."""

import re
from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import Any

import msgspec

from needrate.events.types import (
    IdEvent,
    MappedEvent,
    MappedIdEvent,
    Object,
    ProfileEvent,
    Rejection,
    to_json,
)
from needrate.recommend.query import LIST_KINDS

from .limits import checked
from .mapping import SKIPPED, STAND_INS, FieldMapping
from .misspellings import Misspellings
from .paths import KeyIds
from .shared_topic import SKIPPED_RATING, SharedTopic
from .typed import Decoded, MappedDecoder, NativeDecoder, strict_event

_EVENTS_WORTH_TYPES = 16
_EVENTS_BETWEEN_LESSONS = 100

_SHAPES = {
    "history": '{"PRODUCT": 5, "BOUGHT": null}',
    "activity": '["VIEWED", {"product": "BOUGHT", "kind": "purchase"}]',
    "repeats": "true or false",
    "slim": "true or false",
    "rank_by": '"score" or "satisfaction"',
    "list": f"one of {', '.join(LIST_KINDS)}",
    "anchors": '["PRODUCT", …]',
    "rules": (
        '{"boost": [{"where": {…}, "by": 2}], "pin": [{"product": "b3", "at": 1}],'
        ' "at_most": {"category": 2}, "variety": 0.3, "rotate": {"after": 3, "by": 0.5}}'
    ),
    "exclude": '["PRODUCT", …]',
    "where": '{"colour": "red", "price": {"max": 20}}',
}

_MAPPED = MappedEvent[Object]
_decode_whole = msgspec.json.Decoder(ProfileEvent[Object]).decode
_decode_id = msgspec.json.Decoder(IdEvent).decode
_decode_fields = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


def _decode_event(content: bytes) -> Decoded:
    """Some fields can stand in for the profile."""
    try:
        return _decode_whole(content)
    except msgspec.ValidationError:
        fields = _decode_fields(content)
        past = {bytes(fields.get(name, b"null")) for name in STAND_INS}
        if "profile" in fields or past == {b"null"}:
            raise
    return _decode_whole(to_json(fields | {"profile": {}}))


def _explained(problem: str) -> str:
    """Says how one of `_SHAPES` should look, and advises no empty list."""
    problem = problem.replace("`array` of length <= 0", "`object`, got `array`")
    problem = problem.replace("object | array", "object")
    field = re.search(rf" - at `\$\.({'|'.join(_SHAPES)})[^`]*`", problem)
    return f"{problem[: field.end()]}; write it as {_SHAPES[field[1]]}" if field else problem


class ProfileDecoder:
    """The plain way decodes profiles into dicts. A typed decoder is several times as fast, once
    it has learned what the stream holds. What that one refuses is decoded the plain way.
    """

    def __init__(
        self,
        mapping: FieldMapping,
        needs_profile: bool = True,
        is_plain: bool = False,
        shared: SharedTopic | None = None,
    ) -> None:
        """With `is_plain`, profiles are always dicts. Without `needs_profile`, they may be None.

        On a `shared` topic, ratings and purchases are skipped.
        """
        self.mapping, self._is_plain = mapping, is_plain or not needs_profile
        self._kind: type[ProfileEvent[Any]] = _MAPPED if needs_profile else MappedIdEvent
        self._needs_profile = needs_profile
        self._decode_any: Callable[[bytes], Decoded] = (
            _decode_event if needs_profile else _decode_id
        )
        self._shared, self._is_mapped = shared, bool(mapping or shared)
        self._typed = MappedDecoder(mapping, bool(shared)) if self._is_mapped else NativeDecoder()
        self._hint = mapping.hint(
            'an event looks like {"profile": {…}}, unless --field says otherwise'
        )
        self._unlearned, self._misspellings = 0, Misspellings(mapping)
        self._expect(())

    def decode(self, content: bytes, key_ids: KeyIds | None = None) -> Decoded:
        decode = partial(self._decode_mapped, key_ids) if self._is_mapped else self._decode_own
        event = checked(content, decode, self._hint)
        if type(event) is Rejection and event.kind == "InvalidEvent":
            return Rejection(event.kind, _explained(event.message))
        return event

    def _expect(self, names: Collection[str]) -> None:
        """An event with no other unknown fields than these needs no search for misspelt ones."""
        self._expected = len(names)
        if ordinary := strict_event(Object, names, self._needs_profile):
            self._ordinary = ordinary
            self._decode_ordinary: Callable[[bytes], Decoded] = msgspec.json.Decoder(
                ordinary
            ).decode

    def _decode_own(self, content: bytes) -> Decoded:
        try:
            return self._decode_ordinary(content)
        except msgspec.ValidationError:
            return self._decode_any(content)

    def _decode_mapped(self, key_ids: KeyIds | None, content: bytes) -> Decoded:
        if not self.mapping.admits(message := self.mapping.message(content)):
            return SKIPPED
        if self._shared and self._shared.is_rating(message):
            return SKIPPED_RATING
        return self.mapping.convert(message, self._kind, key_ids)

    def misspelt(self, contents: Sequence[bytes], events: list[Decoded]) -> dict[int, list[str]]:
        """By position, the fields that are nearly known ones. `events` are from `decode_all`."""
        first = next((event for event in events if isinstance(event, ProfileEvent)), None)
        is_typed = first and isinstance(first.profile, msgspec.Struct)
        if is_typed and not self._misspellings.may_be_among(self._typed.names):
            return {}
        find, passed = self._misspellings.in_event, (self._ordinary, Rejection)
        found = {
            at: names
            for at, event in enumerate(events)
            if type(event) not in passed and (names := find(contents[at]))
        }
        if len(self._misspellings.harmless) > self._expected:
            self._expect(self._misspellings.harmless)
        return found

    def decode_all(
        self, contents: Sequence[bytes], key_ids: Sequence[KeyIds] = ()
    ) -> list[Decoded]:
        """The profiles are all dicts, or all structs of one type.

        `key_ids` has one entry for each event, if the mapping has key paths.
        """
        each_ids: Sequence[KeyIds | None] = key_ids or [None] * len(contents)
        if len(contents) < _EVENTS_WORTH_TYPES or self._is_plain:
            return list(map(self.decode, contents, each_ids))
        events: list[Any] = self._typed.decode_all(contents, key_ids)
        refused = [at for at, event in enumerate(events) if event is None]
        for at in refused:
            events[at] = self.decode(contents[at], each_ids[at])
        if all(type(events[at]) is Rejection for at in refused):
            return events
        self._unlearned += len(contents)
        if self._unlearned >= _EVENTS_BETWEEN_LESSONS:
            self._unlearned = 0
            self._typed.learn([contents[at] for at in refused])
        for at in set(range(len(contents))).difference(refused):
            events[at] = self.decode(contents[at], each_ids[at])
        return events
