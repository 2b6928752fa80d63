"""From bytes to profile events, or to the reason why not."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import msgspec

from .events import ANY_SHAPE, MappedEvent, ProfileEvent, Rejection, to_json
from .keys import KeyIds
from .limits import checked
from .mapping import FieldMapping
from .typed_decoding import Decoded, MappedDecoder, OwnDecoder

_EVENTS_WORTH_TYPES = 16
_EVENTS_BETWEEN_LESSONS = 100

_MAPPED = MappedEvent[dict[str, Any]]
_decode_event = msgspec.json.Decoder(ProfileEvent[dict[str, Any]]).decode
_decode_fields = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


def _decode_own(content: bytes) -> Decoded:
    try:
        return _decode_event(content)
    except (msgspec.ValidationError, UnicodeDecodeError):
        if not any(b'"%b"' % name.encode() in content for name in ANY_SHAPE):
            raise
    # Nothing in these fields rejects an event, not even a number or text that can't be read.
    fields = _decode_fields(content)
    for name in fields.keys() & ANY_SHAPE:
        try:
            msgspec.json.decode(fields[name])
        except ValueError:
            fields[name] = msgspec.Raw(b"false")
    return _decode_event(to_json(fields))


class ProfileDecoder:
    """The plain way decodes profiles into dicts. A typed decoder is several times as fast, once
    it has learned what the stream holds. What that one refuses is decoded the plain way.
    """

    def __init__(self, mapping: FieldMapping) -> None:
        self.mapping = mapping
        self._decode: Callable[[bytes], Decoded] = _decode_own
        if mapping:
            self._decode = partial(mapping.decode, kind=_MAPPED)
        self._typed = MappedDecoder(mapping) if mapping else OwnDecoder()
        self._hint = mapping.hint(
            'an event looks like {"profile": {…}}, unless --field says otherwise'
        )
        self._unlearned = 0

    def decode(self, content: bytes, key_ids: KeyIds | None = None) -> Decoded:
        if key_ids:
            keyed = partial(self.mapping.decode, kind=_MAPPED, key_ids=key_ids)
            return checked(content, keyed, self._hint)
        return checked(content, self._decode, self._hint)

    def decode_all(
        self, contents: Sequence[bytes], key_ids: Sequence[KeyIds] = ()
    ) -> list[Decoded]:
        """The profiles are all dicts, or all structs of one type.

        `key_ids` has one entry for each event, if the mapping has key paths.
        """
        each_ids: Sequence[KeyIds | None] = key_ids or [None] * len(contents)
        if len(contents) < _EVENTS_WORTH_TYPES:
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
