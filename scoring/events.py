"""The events that go in and come out, and what makes one valid."""

import codecs
import re
from itertools import accumulate
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from needrate.models.answers import Prediction

MAX_EVENT_BYTES = 256 * 1024
MAX_PREDICTION_BYTES = 512 * 1024
MAX_DEPTH = 32
MAX_PRODUCTS = 10_000
MAX_TOP = 100

Id = str | int | float


class ProfileEvent(Struct, gc=False):
    profile: dict[str, Any]
    event_id: Id | None = None
    customer_id: Id | None = None
    product: Id | None = None
    products: Annotated[list[Id], Meta(max_length=MAX_PRODUCTS)] | None = None
    top: Annotated[int, Meta(ge=1, le=MAX_TOP)] | None = None


class PredictionEvent(Struct, gc=False):
    event_id: str
    customer_id: str | None
    model: str
    version: int | None
    digest: str
    arm: Literal["live"]
    rollout: str | None
    unknown: list[str]
    predictions: list[Prediction]


class Rejection(Struct, frozen=True):
    """Why an event has no prediction. `kind` is one of a few fixed names."""

    kind: str
    message: str


encode = msgspec.json.Encoder().encode

_decode = msgspec.json.Decoder(ProfileEvent).decode
_STRING_OR_BRACKET = re.compile(rb'"(?:[^"\\]|\\.)*+"?|([][{}])', re.DOTALL)


def decode(content: bytes) -> ProfileEvent | Rejection:
    if len(content) > MAX_EVENT_BYTES:
        return Rejection(
            "EventTooLarge", f"the event has {len(content)} bytes; the limit is {MAX_EVENT_BYTES}"
        )
    if content.count(b"{") + content.count(b"[") > MAX_DEPTH and _depth(content) > MAX_DEPTH:
        return Rejection("EventTooDeep", f"the event nests more than {MAX_DEPTH} levels deep")
    try:
        return _decode(content.removeprefix(codecs.BOM_UTF8))
    except msgspec.ValidationError as error:
        return Rejection("InvalidEvent", f'{error}; an event looks like {{"profile": {{…}}}}')
    except ValueError as error:
        return Rejection("NotJson", f"the event is not JSON in UTF-8: {error}")


def _depth(content: bytes) -> int:
    brackets = filter(None, _STRING_OR_BRACKET.findall(content))
    return max(accumulate(1 if bracket in b"[{" else -1 for bracket in brackets), default=0)
