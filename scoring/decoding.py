"""From bytes to profile events, or to the reason why not."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import msgspec

from .events import MappedEvent, ProfileEvent, Rejection
from .limits import checked
from .mapping import FieldMapping
from .typed_decoding import Decoded, MappedDecoder, OwnDecoder

_EVENTS_WORTH_TYPES = 16
_EVENTS_BETWEEN_LESSONS = 100

_decode_own = msgspec.json.Decoder(ProfileEvent[dict[str, Any]]).decode


class ProfileDecoder:
    """The plain way decodes profiles into dicts. A typed decoder is several times as fast, once
    it has learned what the stream holds. What that one refuses is decoded the plain way.
    """

    def __init__(self, mapping: FieldMapping) -> None:
        self._decode: Callable[[bytes], Decoded] = _decode_own
        if mapping:
            self._decode = partial(mapping.decode, kind=MappedEvent[dict[str, Any]])
        self._typed = MappedDecoder(mapping) if mapping else OwnDecoder()
        self._hint = mapping.hint(
            'an event looks like {"profile": {…}}, unless --field says otherwise'
        )
        self._unlearned = 0

    def decode(self, content: bytes) -> Decoded:
        return checked(content, self._decode, self._hint)

    def decode_all(self, contents: Sequence[bytes]) -> list[Decoded]:
        """The profiles are all dicts, or all structs of one type."""
        if len(contents) < _EVENTS_WORTH_TYPES:
            return list(map(self.decode, contents))
        events: list[Any] = self._typed.decode_all(contents)
        refused = [at for at, event in enumerate(events) if event is None]
        for at in refused:
            events[at] = self.decode(contents[at])
        if all(type(events[at]) is Rejection for at in refused):
            return events
        self._unlearned += len(contents)
        if self._unlearned >= _EVENTS_BETWEEN_LESSONS:
            self._unlearned = 0
            self._typed.learn([contents[at] for at in refused])
        for at in set(range(len(contents))).difference(refused):
            events[at] = self.decode(contents[at])
        return events
