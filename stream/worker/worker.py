"""The worker: waits for a model and for Kafka, then scores until it is told to stop."""

import asyncio
import logging
from collections.abc import AsyncGenerator
from contextlib import AsyncExitStack

from aiohttp import web
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from needrate.registry.cache import Cache
from needrate.registry.presence import Process, keep_announcing
from needrate.registry.store import Registry
from needrate.registry.watching import Watcher
from needrate.store.customers import CustomerStore
from needrate.store.following import CatalogueFollower
from needrate.store.recalling import Recaller
from needrate.stream.kafka.availability import KafkaWatch
from needrate.stream.kafka.consumer import Lags
from needrate.stream.kafka.private.faust_app import FetchApp
from needrate.stream.kafka.producer import Producer, TopicRecords
from needrate.stream.kafka.records import Handled, Records
from needrate.stream.kafka.topics import prepare_group, prepare_topics
from needrate.stream.service import first_to_end, run_until_signalled
from needrate.stream.web import NOT_PRIVATE, Http, listening, refusal

from .bodies import MOST_BODY_BYTES
from .feedback import FeedbackRequests
from .metrics import Metrics
from .outputs import RecordScorer
from .requests import Requests
from .scheduling import Scheduler
from .settings import WorkerSettings
from .write_queue import WriteQueue

log = logging.getLogger(__name__)


class Worker:
    def __init__(
        self, registry: Registry, cache: Cache, settings: WorkerSettings, http: Http | None
    ) -> None:
        self._registry, self._settings, self._http = registry, settings, http
        self._metrics = Metrics()
        catalogue = recall = None
        if settings.remember:
            catalogue = CatalogueFollower(registry, cache.catalogue_path)
            recall = Recaller(CustomerStore(registry), settings.redis_wait)
        self._watcher = Watcher(registry, cache, self._metrics.reload_failures.inc, catalogue)
        self._kafka = KafkaWatch(settings.kafka)
        self._scorer = RecordScorer(settings, self._metrics, recall)
        self._producer = Producer(settings.kafka)
        self._writes = WriteQueue(settings.kafka, self._metrics.dropped.inc)
        self._requests = Requests(
            settings,
            self._metrics,
            self._writes,
            lambda: self._watcher.deployed,
            self._scorer.check,
            recall,
        )
        self._feedback = FeedbackRequests(settings, self._metrics, lambda: self._watcher.deployed)
        self._is_exposed = bool(settings.remember and http and not http.is_private)
        self._scheduler = Scheduler()
        self._app: FetchApp | None = None
        self._metrics.up.labels("kafka").set_function(lambda: bool(self._kafka.answers))
        self._metrics.up.labels("redis").set_function(lambda: self._watcher.redis_answers)

    def serve(self) -> None:
        run_until_signalled(self._serve(), self._settings.kafka)

    async def _serve(self) -> None:
        async with AsyncExitStack() as stack:
            stack.push_async_callback(self._finish)
            # It outlives the routes, so that requests that are under way get their answers.
            scoring = asyncio.create_task(self._requests.keep_scoring())
            stack.callback(scoring.cancel)
            if self._http:
                address = await stack.enter_async_context(listening(self._routes(), self._http))
                log.info("Listening on %s", address)
            if self._is_exposed:
                log.warning("/predict is refused: %s", NOT_PRIVATE)
            announcing = keep_announcing(self._registry, self._describe)
            await first_to_end(
                self._watcher.run(), self._consume(), announcing, asyncio.shield(scoring)
            )

    async def _consume(self) -> None:
        settings = self._settings
        await self._kafka.insist(self._prepare)
        self._writes.open()
        while self._watcher.deployed is None:
            await asyncio.sleep(0.05)
        topics = [settings.topics.input_topic]
        self._app = FetchApp(
            settings.kafka, settings.group, topics, self._score, self._producer.deliver
        )
        await first_to_end(self._app.run(), self._kafka.keep_probing())

    async def _prepare(self) -> None:
        settings, topics = self._settings, self._settings.topics
        outputs = [topics.output_topic, topics.dead_letters, topics.shadow]
        if self._http:
            outputs.append(topics.http_profiles)
        if settings.remember:
            outputs.append(topics.enriched)
        await prepare_topics(settings.kafka, [topics.input_topic], "--input-topic", outputs)
        await prepare_group(settings.kafka, settings.group, [topics.input_topic], settings.start)

    async def _finish(self) -> None:
        flushing = asyncio.gather(self._writes.close(), self._feedback.close())
        if self._app:
            await self._app.finish()
        await self._producer.close()
        await flushing

    async def _score(self, records: Records) -> AsyncGenerator[Handled[TopicRecords]]:
        assert self._watcher.deployed
        scheduler = self._scheduler
        for handled in self._scorer.score(records, self._watcher.deployed, scheduler.slice_seconds):
            yield handled
            # With no backlog, a rest would only add to the next events' latency.
            if any(self._lags().values()):
                await scheduler.give_way()

    def _describe(self) -> Process:
        live = self._watcher.deployed
        return Process(
            role="worker",
            lag=sum(filter(None, self._lags().values())),
            version=live.version if live else None,
            candidate=live.rollout.candidate.version if live and live.rollout else None,
            drift=self._metrics.drifts(live),
        )

    def _routes(self) -> web.Application:
        app = web.Application(client_max_size=MOST_BODY_BYTES)
        app.router.add_post("/predict", self._predict)
        app.router.add_post("/feedback", self._take_feedback)
        app.router.add_get("/healthz", self._health)
        app.router.add_get("/readyz", self._readiness)
        app.router.add_get("/readyz/stream", self._stream_readiness)
        app.router.add_get("/metrics", self._exposition)
        return app

    async def _predict(self, request: web.Request) -> web.Response:
        if self._is_exposed:
            self._metrics.requests.labels(403).inc()
            return refusal(403, "Forbidden", NOT_PRIVATE)
        self._scheduler.note_request()
        return await self._requests.predict(request)

    async def _take_feedback(self, request: web.Request) -> web.Response:
        self._scheduler.note_request()
        return await self._feedback.take(request)

    async def _health(self, _: web.Request) -> web.Response:
        """An answer shows that this loop runs. The consumer has a loop of its own."""
        stuck = self._app and not await self._app.responds()
        return _verdict("the consumer's thread is stuck" if stuck else None)

    async def _readiness(self, _: web.Request) -> web.Response:
        return _verdict(None if self._watcher.deployed else "no model is loaded")

    async def _stream_readiness(self, request: web.Request) -> web.Response:
        if self._watcher.deployed and not (self._app and self._app.joined and self._kafka.answers):
            return _verdict("the consumer group is not joined")
        return await self._readiness(request)

    async def _exposition(self, _: web.Request) -> web.Response:
        body = self._metrics.exposition(self._watcher.deployed, self._lags())
        return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_PLAIN_0_0_4})

    def _lags(self) -> Lags:
        return self._app.lags if self._app else {}


def _verdict(problem: str | None) -> web.Response:
    return web.Response(text=f"{problem or 'ok'}\n", status=503 if problem else 200)
