"""`POST /predict`: the stream's answer, for a page that can't wait for a topic."""

import asyncio
import codecs
import secrets
from collections.abc import Callable
from itertools import count
from typing import Any

import msgspec
from aiohttp import web

from needrate.scoring.events import PredictionEvent, Rejection
from needrate.scoring.score import Deployed, RawEvent, Result, Scorer
from needrate.stream.kafka.producer import Headers, ProducerRecord, now_ms
from needrate.stream.web import refusal

from .metrics import Metrics
from .outputs import TRACE_HEADERS, addressed
from .settings import WorkerSettings
from .write_queue import WriteQueue

MOST_BODY_BYTES = 1 << 20
MOST_EVENTS = 1000

_EVENTS_A_TURN = 16
_MOST_ANSWER_BYTES = 16 << 20
_STATUSES = {"EventTooLarge": 413, "PredictionTooLarge": 413, "ScoringFailed": 500}

_decode_list = msgspec.json.Decoder(list[msgspec.Raw]).decode

_Scored = tuple[list[Result], list[Result | None]]
"""What was served, and what a candidate in shadow said."""


class _Asked(msgspec.Struct, gc=False):
    """An event of a request, as the record that it would have been."""

    key: bytes | None
    headers: Headers


class _Refused(Exception):
    def __init__(self, status: int, kind: str, message: str) -> None:
        self.response = refusal(status, kind, message)


class Requests:
    """Requests that arrive together are scored together, which costs hardly more than one."""

    def __init__(
        self,
        settings: WorkerSettings,
        metrics: Metrics,
        spool: WriteQueue,
        deployed: Callable[[], Deployed | None],
    ) -> None:
        self._topics, self._metrics, self._spool = settings.topics, metrics, spool
        self._scorer = Scorer(settings.reasons, settings.mapping, metrics.observe)
        self._deployed = deployed
        self._place, self._numbers = f"http:{secrets.token_hex(6)}", count()
        self._waiting: list[tuple[list[RawEvent], asyncio.Future[_Scored]]] = []

    async def predict(self, request: web.Request) -> web.Response:
        try:
            response = await self._answer(request)
        except _Refused as refused:
            response = refused.response
        self._metrics.requests.labels(response.status).inc()
        return response

    async def _answer(self, request: web.Request) -> web.Response:
        contents, is_list = await _events_of(request)
        if (deployed := self._deployed()) is None:
            raise _Refused(503, "NoModel", "no model is loaded yet; publish one")
        traces: Headers = [
            (name, request.headers[name].encode(errors="replace"))
            for name in TRACE_HEADERS
            if name in request.headers
        ]
        profiles: list[ProducerRecord] = []
        predictions: list[ProducerRecord] = []
        shadows: list[ProducerRecord] = []
        for start in range(0, len(contents), _EVENTS_A_TURN):
            some = contents[start : start + _EVENTS_A_TURN]
            served, in_shadow = await self._score(some)
            asked, scored_ms = [_Asked(_key(result), traces) for result in served], now_ms()
            written, rejected = addressed(asked, served, deployed.name, scored_ms)
            for record, rejection in rejected[:1]:
                number = start + [one is record for one in asked].index(True)
                raise _refused(rejection, f"event {number}: " if is_list else "")
            predictions += written
            if sum(len(one.value or b"") for one in predictions) > _MOST_ANSWER_BYTES:
                raise _Refused(
                    413, "AnswerTooLarge", "the answer is over 16 MiB; send fewer events"
                )
            for record, content in zip(asked, some, strict=True):
                profiles.append(ProducerRecord(record.key, content, traces, scored_ms))
            if in_shadow:
                shadows += addressed(asked, in_shadow, deployed.name, scored_ms)[0]
        topics = self._topics
        self._spool.add(
            {
                topics.http_profiles: profiles,
                topics.output_topic: predictions,
                topics.shadow: shadows,
            }
        )
        body = b",".join([prediction.value or b"" for prediction in predictions])
        return web.Response(
            body=b"[%b]" % body if is_list else body, content_type="application/json"
        )

    def _score(self, contents: list[bytes]) -> asyncio.Future[_Scored]:
        loop = asyncio.get_running_loop()
        if not self._waiting:
            loop.call_soon(self._score_waiting)
        events = [RawEvent(content, self._place, next(self._numbers)) for content in contents]
        self._waiting.append((events, scored := loop.create_future()))
        return scored

    def _score_waiting(self) -> None:
        waiting, self._waiting, deployed = self._waiting, [], self._deployed()
        assert deployed
        events = [event for own, _ in waiting for event in own]
        results = self._scorer.score(events, deployed)
        shadows, start = self._scorer.shadow(events, results, deployed), 0
        for own, scored in waiting:
            part, start = slice(start, start + len(own)), start + len(own)
            if not scored.cancelled():
                scored.set_result((results[part], shadows[part]))


async def _events_of(request: web.Request) -> tuple[list[bytes], bool]:
    """And whether they came as a list."""
    try:
        body = (await request.read()).removeprefix(codecs.BOM_UTF8)
    except web.HTTPRequestEntityTooLarge:
        raise _Refused(413, "BodyTooLarge", f"the body is over {MOST_BODY_BYTES} bytes") from None
    except (web.RequestPayloadError, ConnectionError):
        raise _Refused(400, "NotJson", "the body is cut short or wrongly compressed") from None
    if not body.lstrip().startswith(b"["):
        return [body], False
    try:
        events = _decode_list(body)
    except (ValueError, RecursionError) as error:
        raise _Refused(400, "NotJson", f"the body is not a JSON list: {error}") from None
    if len(events) > MOST_EVENTS:
        raise _Refused(413, "TooManyEvents", f"send at most {MOST_EVENTS} events in one list")
    return list(map(bytes, events)), True


def _key(result: Any) -> bytes | None:
    has_key = isinstance(result, PredictionEvent) and result.customer_id
    return result.customer_id.encode() if has_key else None


def _refused(rejection: Rejection, place: str) -> _Refused:
    return _Refused(_STATUSES.get(rejection.kind, 400), rejection.kind, place + rejection.message)
