"""Decodes JSON within the limits on an event's size and depth."""

import codecs
import re
from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import TypeVar

import msgspec
import numpy as np

from needrate.events.types import MAX_DEPTH, MAX_EVENT_BYTES, Rejection

T = TypeVar("T")

NEEDS_REGISTRY = (
    "it looks like Avro, Protobuf or JSON Schema, with a schema's id in {}; set"
    " NEEDRATE_SCHEMA_REGISTRY"
)

_STRING_OR_NONFINITE = re.compile(rb'("(?:[^"\\]|\\.)*+"?)|NaN|-?Infinity', re.DOTALL)
_STRING_OR_BRACKET = re.compile(rb'"(?:[^"\\]|\\.)*+"?|([][{}])', re.DOTALL)


def over_limits(content: bytes) -> Rejection | None:
    if len(content) > MAX_EVENT_BYTES:
        return Rejection(
            "EventTooLarge", f"the event has {len(content)} bytes; the limit is {MAX_EVENT_BYTES}"
        )
    if content.count(b"{") + content.count(b"[") > MAX_DEPTH and _depth(content) > MAX_DEPTH:
        return Rejection("EventTooDeep", f"the event nests more than {MAX_DEPTH} levels deep")
    return None


def checked(content: bytes, decode: Callable[[bytes], T], example: str) -> T | Rejection:
    if rejection := over_limits(content):
        return rejection
    try:
        return decode(content.removeprefix(codecs.BOM_UTF8))
    except msgspec.ValidationError as error:
        return Rejection("InvalidEvent", f"{error}; {example}")
    except ValueError as error:
        if (mended := with_nulls(content)) != content:
            return checked(mended, decode, example)
        return Rejection(
            "NotJson", framing_hint(content) or f"the event is not JSON in UTF-8: {error}"
        )


def with_nulls(content: bytes) -> bytes:
    """Python's `json` writes NaN and Infinity, which JSON does not have. They mean unknown.

    This is slow, so it is for content that has failed to decode.

    >>> with_nulls(b'[NaN, -Infinity, "NaN"]')
    b'[null, null, "NaN"]'
    """
    if b"NaN" not in content and b"Infinity" not in content:
        return content
    return _STRING_OR_NONFINITE.sub(lambda match: match[1] or b"null", content)


def framing_hint(content: bytes) -> str:
    if len(content) < 5 or content[0]:
        return ""
    return NEEDS_REGISTRY.format(f"its first bytes ({int.from_bytes(content[1:5])})")


def _depth(content: bytes) -> int:
    brackets = filter(None, _STRING_OR_BRACKET.findall(content))
    return max(accumulate(1 if bracket in b"[{" else -1 for bracket in brackets), default=0)


def maybe_over_limits(contents: Sequence[bytes]) -> list[int]:
    """The positions of those that need `over_limits`. All others are surely within the limits."""
    lengths = np.fromiter(map(len, contents), np.intp, len(contents))
    # "[" and "{" differ in one bit.
    openings = np.flatnonzero(np.frombuffer(b"".join(contents), np.uint8) | 0x20 == ord("{"))
    counts = np.diff(np.searchsorted(openings, np.cumsum(lengths)), prepend=0)
    return np.flatnonzero((lengths > MAX_EVENT_BYTES) | (counts > MAX_DEPTH)).tolist()
