"""The worker: waits for a model and for Kafka, then scores until it is told to stop."""

import asyncio
import logging
import time
from collections.abc import AsyncGenerator
from contextlib import AsyncExitStack, suppress
from typing import Literal

from aiohttp import web
from aiohttp.typedefs import Handler
from aiokafka import TopicPartition
from prometheus_client import Counter

from needrate.registry.cache import Cache
from needrate.registry.registry import Registry
from needrate.registry.shared_models import SharedModels
from needrate.registry.watcher import Watcher
from needrate.scoring.pipeline import StoreUnread
from needrate.store.catalogue_follower import CatalogueFollower
from needrate.store.customers import CustomerStore
from needrate.store.recaller import Recaller
from needrate.stream.health.eviction import EvictionWatch
from needrate.stream.health.heartbeats import Process, keep_announcing
from needrate.stream.health.ownership import Ownership
from needrate.stream.http.access import NEEDS_TOKEN, Refused
from needrate.stream.http.server import Http, listening
from needrate.stream.ingest.ledger import Ledger
from needrate.stream.kafka.availability import KafkaWatch
from needrate.stream.kafka.destinations import Destinations
from needrate.stream.kafka.fetched import Handled, Records
from needrate.stream.kafka.groups import prepare_group
from needrate.stream.kafka.private.faust_app import FetchApp
from needrate.stream.kafka.producer import Producer, TopicRecords
from needrate.stream.kafka.topics import prepare_topics
from needrate.stream.kafka.transactions import Transactions
from needrate.stream.service import first_to_end, run_until_signalled

from .feedback_route import FeedbackRequests
from .metrics import Metrics
from .openapi import openapi
from .outputs import RecordScorer, ids_in
from .posting import PostedTopic
from .predict_route import Requests
from .scheduling import Scheduler
from .siblings import add_probes_of_all, answering_siblings
from .store_gate import StoreGate
from .supervisor import Seat
from .update_routes import UpdateRequests
from .worker_settings import WorkerSettings, recoder
from .write_queue import WriteQueue, outbox_for

log = logging.getLogger(__name__)

_HOLD_SECONDS = 20
"""A consumer that does not fetch for long loses its group, so a fetch that waits is given back."""


class Worker:
    def __init__(
        self,
        registry: Registry,
        cache: Cache,
        settings: WorkerSettings,
        http: Http | None,
        seat: Seat | None = None,
    ) -> None:
        self._registry, self._settings, self._http, self._seat = registry, settings, http, seat
        self._metrics = Metrics(registry.name)
        self._health = health = self._metrics.health
        troubles, catalogue, recall = health.troubles, None, None
        self._gate: StoreGate | None = None
        if settings.remember:
            ledger = Ledger(settings.kafka, registry.name)
            catalogue = CatalogueFollower(
                registry,
                cache.catalogue_path,
                troubles,
                lambda: asyncio.run(ledger.read_if_any()).had,
            )
            store = CustomerStore(registry, witness=catalogue.witness)
            recall = Recaller(store, settings.redis_wait, troubles)
            self._gate = StoreGate(store, catalogue, troubles)
        on_refusal = self._metrics.reload_failures.inc
        shared = SharedModels(seat.folder) if seat else None
        self._watcher = Watcher(registry, cache, on_refusal, catalogue, troubles, shared)
        self._kafka = KafkaWatch(settings.kafka, troubles)
        self._scorer = RecordScorer(
            settings, self._metrics, self._gate.recall if self._gate else None
        )
        kafka, recode = settings.kafka, recoder(settings, troubles)
        self._producer, for_requests = (Producer(kafka, troubles, recode) for _ in range(2))
        outbox = outbox_for(cache.path.parent, registry.name, settings)
        self._writes = WriteQueue(for_requests, outbox, self._metrics.dropped.inc, troubles)
        self._transactions = (
            Transactions(kafka, settings.group, troubles, recode) if settings.exactly_once else None
        )
        self._requests = Requests(
            settings,
            self._metrics,
            self._writes,
            lambda: self._watcher.deployed,
            self._scorer.check,
            recall,
            lambda: bool(catalogue and catalogue.is_stale),
        )
        self._feedback = FeedbackRequests(settings, self._metrics, lambda: self._watcher.deployed)
        self._updates = {
            "/products": self._update_requests("product", settings.update_topics.product_topic),
            "/customers": self._update_requests("customer", settings.update_topics.customer_topic),
        }
        self._scheduler = Scheduler()
        self._is_stopping = False
        self._eviction = EvictionWatch(registry, settings.remember, troubles)
        topics = settings.topics
        written = {topics.output_topic: "--output-topic"}
        written |= {topics.enriched: "--input-topic"} if settings.writes_enriched else {}
        feeds = [topics.input_topic, *([topics.feedback_topic] if http and http.token else [])]
        self._ownership = Ownership(kafka, registry, written, feeds, troubles)
        health.up.labels("kafka").set_function(lambda: self._kafka.answers)
        health.up.labels("redis").set_function(lambda: self._watcher.redis_answers)

    def _update_requests(self, owner: Literal["customer", "product"], topic: str) -> UpdateRequests:
        settings, troubles = self._settings, self._health.troubles
        ownership = Ownership(settings.kafka, self._registry, {}, [topic], troubles)
        posted = PostedTopic(settings, topic, ownership.claim)
        return UpdateRequests(owner, posted, self._metrics.updates, lambda: self._watcher.deployed)

    def serve(self) -> None:
        run_until_signalled(self._serve(), self._settings.kafka)

    async def _serve(self) -> None:
        async with AsyncExitStack() as stack:
            stack.push_async_callback(self._finish)
            if self._settings.remember:
                await self._eviction.refuse()
            # It outlives the routes, so that requests that are under way get their answers.
            scoring = asyncio.create_task(self._requests.keep_scoring())
            stack.callback(scoring.cancel)
            listens = [self._keep_listening(self._http, stack)] if self._http else []
            announcing = keep_announcing(self._registry, self._describe, self._health.troubles)
            watching = self._eviction.keep_watching(), self._ownership.keep_claiming()
            await first_to_end(
                *listens,
                self._watcher.run(),
                self._consume(),
                announcing,
                asyncio.shield(scoring),
                *watching,
            )

    async def _keep_listening(self, http: Http, stack: AsyncExitStack) -> None:
        if seat := self._seat:
            while not (seat.opens_port or self._watcher.deployed):
                await asyncio.sleep(0.05)
            await stack.enter_async_context(
                answering_siblings(self._probes(web.Application()), seat)
            )
        address = await stack.enter_async_context(
            listening(self._routes(), http, seat.listener if seat else None)
        )
        if not seat:
            log.info("Listening on %s", address)
        if self._settings.remember and not http.token:
            log.warning("/predict and /feedback are refused: %s", NEEDS_TOKEN)
        await asyncio.Future()

    async def _consume(self) -> None:
        await self._kafka.insist(self._prepare)
        await first_to_end(self._writes.keep_sending(), self._keep_scoring())

    async def _keep_scoring(self) -> None:
        settings = self._settings
        while self._watcher.deployed is None:
            await asyncio.sleep(0.05)
        topics = [settings.topics.input_topic]
        steps = self._score, self._producer.deliver
        app = FetchApp(
            settings.kafka,
            settings.group,
            topics,
            *steps,
            self._health.troubles,
            self._transactions,
        )
        self._health.app = app
        if settings.exactly_once:
            log.info("Exactly once: outputs and offsets commit together")
        outputs = Destinations(settings.kafka, self._health.troubles.loss)
        watching = [self._kafka.keep_probing(), outputs.keep_watching(self._outputs())]
        if self._gate:
            watching.append(self._gate.keep_watching())
        await first_to_end(app.run(), *watching)

    def _outputs(self) -> list[str]:
        settings, topics = self._settings, self._settings.topics
        outputs = [topics.output_topic, topics.dead_letters, topics.shadow]
        if self._http:
            outputs.append(topics.http_profiles)
        if settings.writes_enriched:
            outputs.append(topics.enriched)
        return outputs

    async def _prepare(self) -> None:
        settings, inputs = self._settings, [self._settings.topics.input_topic]
        await prepare_topics(settings.kafka, inputs, "--input-topic", self._outputs())
        await self._ownership.claim(settings.take_over)
        await prepare_group(settings.kafka, settings.group, inputs, settings.start)

    async def _finish(self) -> None:
        self._is_stopping = True
        updating = (updates.close() for updates in self._updates.values())
        flushing = asyncio.gather(*updating, self._writes.close(), self._feedback.close())
        if self._health.app:
            await self._health.app.finish()
        await (self._transactions or self._producer).close()
        await flushing

    async def _score(self, records: Records) -> AsyncGenerator[Handled[TopicRecords]]:
        """What it does not yield is fetched again."""
        assert self._health.app and self._health.app.reader
        record_ids, scheduler = ids_in(self._health.app.reader.topic_ids), self._scheduler
        deadline = time.monotonic() + _HOLD_SECONDS
        while await self._wait_for_store(deadline):
            deployed = self._watcher.deployed
            assert deployed
            ends: dict[TopicPartition, int] = {}
            with suppress(StoreUnread):
                async for handled in self._scorer.score(
                    records, deployed, record_ids, scheduler.slice_seconds
                ):
                    yield handled
                    ends |= handled.ends
                    # With no backlog, a rest would only add to the next events' latency.
                    if any(self._health.lags().values()):
                        await scheduler.give_way()
                return
            records = {
                source: [record for record in fetched if record.offset >= ends.get(source, 0)]
                for source, fetched in records.items()
            }

    async def _wait_for_store(self, deadline: float) -> bool:
        """False if the fetch is to be given back."""
        assert self._health.app
        while self._gate and self._gate.cause_of_wait():
            if self._is_stopping or not self._health.app.joined or time.monotonic() > deadline:
                return False
            await asyncio.sleep(0.01)
        return True

    def _describe(self) -> Process:
        live, topics = self._watcher.deployed, self._settings.topics
        return self._health.heartbeat(
            topics={"input": topics.input_topic, "output": topics.output_topic},
            group=self._settings.group,
            repeats=self._settings.options.repeats,
            version=live.version if live else None,
            candidate=live.rollout.candidate.version if live and live.rollout else None,
            drift=self._metrics.drifts(live),
        )

    def _routes(self) -> web.Application:
        app = web.Application()
        predict: Handler = self._requests.predict
        if self._settings.remember:
            predict = self._only_with_token(predict, self._metrics.requests)
        feedback = self._only_with_token(self._feedback.take, self._metrics.feedback)
        app.router.add_post("/predict", self._timed(predict))
        app.router.add_post("/feedback", self._timed(feedback))
        identify = self._only_with_token(self._feedback.identify, self._metrics.feedback)
        app.router.add_post("/identify", self._timed(identify))
        for path, updates in self._updates.items():
            take = self._only_with_token(updates.take, self._metrics.updates)
            app.router.add_post(path, self._timed(take))
        app.router.add_get("/openapi.json", self._openapi)
        if not self._seat:
            return self._probes(app)
        add_probes_of_all(app, self._seat)
        return app

    def _probes(self, app: web.Application) -> web.Application:
        self._health.add_routes(
            app, self._unready, lambda: self._metrics.show(self._watcher.deployed)
        )
        return app

    async def _openapi(self, _: web.Request) -> web.Response:
        has_token = bool(self._http and self._http.token)
        return web.json_response(openapi(self._settings.remember, has_token))

    def _unready(self) -> str:
        if self._watcher.deployed:
            return self._writes.refusal
        return self._health.troubles.current().get("store", "no model is loaded")

    def _timed(self, handle: Handler) -> Handler:
        async def timed(request: web.Request) -> web.StreamResponse:
            self._scheduler.note_request()
            with self._metrics.http_seconds.labels(request.path).time():
                return await handle(request)

        return timed

    def _only_with_token(self, handle: Handler, statuses: Counter) -> Handler:
        """If there is a token, `listening` checks it."""

        async def forbid(_: web.Request) -> web.StreamResponse:
            statuses.labels(403).inc()
            raise Refused(403, "Forbidden", NEEDS_TOKEN)

        return handle if self._http and self._http.token else forbid
