"""From bytes to valid events, or to the reason why not."""

import codecs
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from itertools import accumulate
from typing import Any, TypeVar

import msgspec
import numpy as np

from .events import MAX_DEPTH, MAX_EVENT_BYTES, ProfileEvent, Rejection, ReshapedEvent
from .mapping import FieldMapping
from .vocabulary import Vocabulary

T = TypeVar("T")
Decoded = ProfileEvent[Any] | Rejection

_STRING_OR_BRACKET = re.compile(rb'"(?:[^"\\]|\\.)*+"?|([][{}])', re.DOTALL)
_EVENTS_WORTH_A_STRUCT = 100

_decode_profile_event = msgspec.json.Decoder(ProfileEvent[dict[str, Any]]).decode


def checked(content: bytes, decode: Callable[[bytes], T], example: str) -> T | Rejection:
    if len(content) > MAX_EVENT_BYTES:
        return Rejection(
            "EventTooLarge", f"the event has {len(content)} bytes; the limit is {MAX_EVENT_BYTES}"
        )
    if content.count(b"{") + content.count(b"[") > MAX_DEPTH and _depth(content) > MAX_DEPTH:
        return Rejection("EventTooDeep", f"the event nests more than {MAX_DEPTH} levels deep")
    try:
        return decode(content.removeprefix(codecs.BOM_UTF8))
    except msgspec.ValidationError as error:
        return Rejection("InvalidEvent", f"{error}; {example}")
    except ValueError as error:
        return Rejection("NotJson", f"the event is not JSON in UTF-8: {error}")


def _depth(content: bytes) -> int:
    brackets = filter(None, _STRING_OR_BRACKET.findall(content))
    return max(accumulate(1 if bracket in b"[{" else -1 for bracket in brackets), default=0)


def _surely_within_limits(contents: Sequence[bytes]) -> bool:
    lengths = np.fromiter(map(len, contents), np.intp, len(contents))
    # "[" and "{" differ in one bit.
    openings = np.flatnonzero(np.frombuffer(b"".join(contents), np.uint8) | 0x20 == ord("{"))
    counts = np.diff(np.searchsorted(openings, np.cumsum(lengths)), prepend=0)
    return bool(lengths.max() <= MAX_EVENT_BYTES and counts.max() <= MAX_DEPTH)


class ProfileDecoder:
    """The quick way only ever says yes: what it refuses is decoded the plain way."""

    def __init__(self, mapping: FieldMapping) -> None:
        self._mapping = mapping
        self._decode: Callable[[bytes], Decoded] = _decode_profile_event
        if mapping:
            self._decode = partial(mapping.decode, kind=ReshapedEvent)
        self._hint = mapping.hint(
            'an event looks like {"profile": {…}}, unless --field says otherwise'
        )
        self._vocabulary = Vocabulary()
        self._decode_quickly: Callable[[bytes], ProfileEvent[Any]] | None = None

    def decode(self, content: bytes) -> Decoded:
        return checked(content, self._decode, self._hint)

    def decode_all(self, contents: Sequence[bytes]) -> list[Decoded]:
        """The profiles are all dicts, or all structs of one type."""
        if self._mapping or len(contents) < _EVENTS_WORTH_A_STRUCT:
            return list(map(self.decode, contents))
        if events := self._all_quickly(contents):
            return events
        events = list(map(self.decode, contents))
        struct: Any = self._vocabulary.learn([e.profile for e in events if type(e) is ProfileEvent])
        self._decode_quickly = struct and msgspec.json.Decoder(ProfileEvent[struct]).decode
        return events

    def _all_quickly(self, contents: Sequence[bytes]) -> list[Decoded] | None:
        if (decode := self._decode_quickly) is None:
            return None
        if _surely_within_limits(contents):
            with suppress(ValueError):
                return list(map(decode, contents))
        events = []
        for content in contents:
            event: Decoded = checked(content, decode, "")
            if type(event) is Rejection and type(event := self.decode(content)) is ProfileEvent:
                return None
            events.append(event)
        return events
