"""From bytes to profile events, or to the reason why not."""

import codecs
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial, reduce
from typing import Any

import msgspec

from needrate.scoring.events import (
    ANY_SHAPE,
    IdEvent,
    MappedEvent,
    MappedIdEvent,
    ProfileEvent,
    Rejection,
    to_json,
)

from .keys import KeyIds
from .limits import checked
from .mapping import FieldMapping
from .nonfinite import with_nulls
from .typed import Decoded, MappedDecoder, OwnDecoder

_EVENTS_WORTH_TYPES = 16
_EVENTS_BETWEEN_LESSONS = 100

_MAPPED = MappedEvent[dict[str, Any]]
_decode_whole = msgspec.json.Decoder(ProfileEvent[dict[str, Any]]).decode
_decode_id = msgspec.json.Decoder(IdEvent).decode
_decode_fields = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


def _decode_event(content: bytes) -> Decoded:
    """A history can stand in for the profile."""
    try:
        return _decode_whole(content)
    except msgspec.ValidationError:
        fields = _decode_fields(content) if b'"history"' in content else {}
        if "profile" in fields or not bytes(fields.get("history", b"")).startswith(b"{"):
            raise
    return _decode_whole(to_json(fields | {"profile": {}}))


def _readable(content: bytes, path: str) -> bytes:
    """With false in place of the value at this path, if that can't be read."""
    if not content.lstrip().startswith(b"{"):
        return content
    fields, (step, _, rest) = _decode_fields(content), path.partition(".")
    if path in fields:
        try:
            msgspec.json.decode(fields[path])
            return content
        except ValueError:
            return to_json(fields | {path: False})
    inner = bytes(fields.get(step, b""))
    mended = _readable(inner, rest)
    return content if mended == inner else to_json(fields | {step: msgspec.Raw(mended)})


class ProfileDecoder:
    """The plain way decodes profiles into dicts. A typed decoder is several times as fast, once
    it has learned what the stream holds. What that one refuses is decoded the plain way.
    """

    def __init__(
        self, mapping: FieldMapping, needs_profile: bool = True, is_plain: bool = False
    ) -> None:
        """With `is_plain`, profiles are always dicts. Without `needs_profile`, they may be None."""
        self.mapping, self._is_plain = mapping, is_plain or not needs_profile
        self._kind: type[ProfileEvent[Any]] = _MAPPED if needs_profile else MappedIdEvent
        self._decode: Callable[[bytes], Decoded] = _decode_event if needs_profile else _decode_id
        if mapping:
            self._decode = partial(mapping.decode, kind=self._kind)
        self._any_shape = [path for name in ANY_SHAPE for path in mapping.paths(name)]
        if mapping.unwrap:
            self._any_shape += [f"{mapping.unwrap}.{path}" for path in self._any_shape]
        self._typed = MappedDecoder(mapping) if mapping else OwnDecoder()
        self._hint = mapping.hint(
            'an event looks like {"profile": {…}}, unless --field says otherwise'
        )
        self._unlearned = 0

    def decode(self, content: bytes, key_ids: KeyIds | None = None) -> Decoded:
        decode = self._decode
        if key_ids:
            decode = partial(self.mapping.decode, kind=self._kind, key_ids=key_ids)
        event = checked(content, decode, self._hint)
        if type(event) is Rejection and event.kind in ("InvalidEvent", "NotJson"):
            # Nothing in these fields rejects an event, not even a value that can't be read.
            paths = [one for one in self._any_shape if one.split(".")[-1].encode() in content]
            with suppress(ValueError):
                whole = with_nulls(content.removeprefix(codecs.BOM_UTF8)) if paths else content
                if (mended := reduce(_readable, paths, whole)) != whole:
                    return checked(mended, decode, self._hint)
        return event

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
