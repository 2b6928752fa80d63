"""`POST /predict`: the stream's answer, for a page that can't wait for a topic."""

import asyncio
import secrets
from collections import deque
from collections.abc import Callable
from itertools import count

from aiohttp import web

from needrate.events.decoding.mapping_check import MappingCheck
from needrate.scoring.batch import Deployed, Message, Recall
from needrate.scoring.pipeline import Pipeline
from needrate.stream.http.access import Refused
from needrate.stream.kafka.producer import now_ms
from needrate.stream.kafka.record_format import Headers, ProducerRecord, encode_headers

from .answer_records import TRACE_HEADERS, enriched_records, prediction_records, shadow_records
from .bodies import events_of, no_model, refused
from .metrics import Metrics
from .worker_settings import WorkerSettings
from .write_queue import WriteQueue

_EVENTS_A_TURN = 16
_PAUSE_SECONDS = 0.002
_MOST_PAUSES = 100
_MOST_ANSWER_BYTES = 16 << 20


class Requests:
    """Requests that arrive together are scored together, which costs hardly more than one.

    A long list joins in a few events at a time, so that it does not hold up other requests.
    """

    def __init__(
        self,
        settings: WorkerSettings,
        metrics: Metrics,
        writes: WriteQueue,
        deployed: Callable[[], Deployed | None],
        check: MappingCheck,
        recall: Recall | None = None,
        is_stale: Callable[[], bool] = lambda: False,
    ) -> None:
        self._topics, self._metrics, self._writes = settings.topics, metrics, writes
        self._pipeline = Pipeline(
            settings.options, settings.mapping, metrics.observe, recall, is_stale=is_stale
        )
        self._deployed, self._check = deployed, check
        self._place, self._numbers = f"http:{secrets.token_hex(6)}", count()
        self._waiting: deque[tuple[list[Message], asyncio.Future[None]]] = deque()
        self._has_work = asyncio.Event()

    async def keep_scoring(self) -> None:
        """The one task that scores requests, so a turn of the loop has at most one slice."""
        while await self._has_work.wait():
            self._has_work.clear()
            waiting, self._waiting, deployed = self._waiting, deque(), self._deployed()
            assert deployed
            messages, done = [message for sent, _ in waiting for message in sent], 0
            async for part in self._pipeline.stream(messages, deployed):
                done += len(part)
                while waiting and len(waiting[0][0]) <= done:
                    sent, scored = waiting.popleft()
                    done -= len(sent)
                    if not scored.cancelled():
                        scored.set_result(None)
                if waiting:
                    await self._let_requests_in()

    async def _let_requests_in(self) -> None:
        """The loop accepts one connection a turn, and a probe may be queued behind many."""
        for _ in range(_MOST_PAUSES):
            arrived = len(self._waiting)
            await asyncio.sleep(_PAUSE_SECONDS)
            if len(self._waiting) == arrived:
                return

    async def predict(self, request: web.Request) -> web.Response:
        try:
            response = await self._answer(request)
        except Refused as error:
            response = error.response
        self._metrics.requests.labels(response.status).inc()
        return response

    async def _answer(self, request: web.Request) -> web.Response:
        contents, is_list = await events_of(request)
        arrived_ms = now_ms()
        if (deployed := self._deployed()) is None:
            raise no_model()
        self._check.see(contents)
        self._metrics.health.note_events(len(contents))
        traces: Headers = [
            (name, request.headers[name].encode(errors="replace"))
            for name in TRACE_HEADERS
            if name in request.headers
        ]
        messages = [
            Message(content, self._place, next(self._numbers), None, traces, timestamp=arrived_ms)
            for content in contents
        ]
        predictions: list[ProducerRecord] = []
        shadows: list[ProducerRecord] = []
        for start in range(0, len(messages), _EVENTS_A_TURN):
            await self._score(some := messages[start : start + _EVENTS_A_TURN])
            predictions += prediction_records(some, deployed.name)
            shadows += shadow_records(some, deployed.name)
            self._metrics.note_trials(some, deployed)
            for number, message in enumerate(some, start):
                if message.rejection:
                    self._metrics.log_failure(message.rejection, message.origin)
                    raise refused(message.rejection, number, is_list)
            if sum(len(record.value or b"") for record in predictions) > _MOST_ANSWER_BYTES:
                raise Refused(413, "AnswerTooLarge", "the answer is over 16 MiB; send fewer events")
        topics, headers = self._topics, encode_headers(traces)
        whole = [message for message in messages if not message.degraded]
        profiles = [ProducerRecord(each.key, each.content, headers, arrived_ms) for each in whole]
        self._writes.add(
            {
                topics.http_profiles: profiles,
                topics.output_topic: predictions,
                topics.shadow: shadows,
                topics.enriched: enriched_records(whole, self._metrics),
            }
        )
        body = b",".join([message.answer for message in messages])
        return web.Response(
            body=b"[%b]" % body if is_list else body, content_type="application/json"
        )

    async def _score(self, messages: list[Message]) -> None:
        self._waiting.append((messages, scored := asyncio.get_running_loop().create_future()))
        self._has_work.set()
        await scored
        for message in messages:
            if message.event and message.event.customer_id:
                message.key = message.event.customer_id.encode()
                if message.shadow:
                    message.shadow.key = message.key
