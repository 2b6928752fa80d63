"""The events in a request's body: one, or a list."""

import codecs

import msgspec
from aiohttp import web

from needrate.events.decoding.limits import with_nulls
from needrate.events.types import Rejection
from needrate.stream.http.access import Refused
from needrate.stream.http.slow_clients import read_body

MOST_EVENTS = 1000

_STATUSES = {"EventTooLarge": 413, "PredictionTooLarge": 413, "ScoringFailed": 500}

_decode_list = msgspec.json.Decoder(list[msgspec.Raw]).decode


def no_model() -> Refused:
    return Refused(503, "NoModel", "no model is loaded yet; publish one")


def refused(rejection: Rejection, number: int, is_list: bool) -> Refused:
    message = f"event {number}: {rejection.message}" if is_list else rejection.message
    return Refused(_STATUSES.get(rejection.kind, 400), rejection.kind, message)


async def events_of(request: web.Request) -> tuple[list[bytes], bool]:
    """And whether they came as a list."""
    body = (await read_body(request)).removeprefix(codecs.BOM_UTF8)
    if not body.lstrip().startswith(b"["):
        return [body], False
    try:
        events = _split(body)
    except (ValueError, RecursionError) as error:
        raise Refused(400, "NotJson", f"the body is not a JSON list: {error}") from None
    if len(events) > MOST_EVENTS:
        raise Refused(413, "TooManyEvents", f"send at most {MOST_EVENTS} events in one list")
    return list(map(bytes, events)), True


def _split(body: bytes) -> list[msgspec.Raw]:
    try:
        return _decode_list(body)
    except ValueError:
        return _decode_list(with_nulls(body))
