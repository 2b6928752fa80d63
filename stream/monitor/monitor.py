"""The Faust app that reads predictions and ratings. Offsets are committed after Redis has them."""

import asyncio
import logging
from collections.abc import AsyncGenerator, Callable
from functools import partial

from aiokafka import TopicPartition

from needrate.registry.connection import RedisUnavailable
from needrate.registry.presence import Process, keep_announcing
from needrate.registry.store import Registry
from needrate.stream.kafka.availability import KafkaWatch
from needrate.stream.kafka.connection import admin
from needrate.stream.kafka.private.faust_app import FetchApp
from needrate.stream.kafka.records import Handled, Records
from needrate.stream.kafka.settings import Kafka
from needrate.stream.kafka.topics import prepare_group, prepare_topics
from needrate.stream.service import first_to_end, run_until_signalled

from .counting import Fetched
from .remembering import Rememberer
from .settings import MonitorSettings
from .tracking import Tracker

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.5


class Monitor:
    def __init__(
        self, registry: Registry, kafka: Kafka, group: str, settings: MonitorSettings
    ) -> None:
        self._registry, self._kafka, self._group = registry, kafka, group
        self._topics = topics = settings.topics
        self._sources = [topics.output_topic, topics.shadow, topics.feedback_topic]
        self._tracker = Tracker(registry, settings)
        self._rememberer = (
            Rememberer(registry, kafka, settings, self._retry_redis)
            if settings.remembering
            else None
        )
        self._app: FetchApp | None = None
        self._times: dict[TopicPartition, int] = {}
        self._redis_answers = True

    def run(self) -> None:
        run_until_signalled(self._run(), self._kafka)

    async def _run(self) -> None:
        try:
            await first_to_end(
                self._consume(),
                self._keep_checking_rollout(),
                keep_announcing(self._registry, self._describe),
            )
        finally:
            if self._app:
                await self._app.finish()

    async def _consume(self) -> None:
        watch = KafkaWatch(self._kafka)
        await watch.insist(self._prepare)
        if not await self._retry_redis(self._registry.deployment):
            log.warning('No version of "%s" is live; waiting for one', self._registry.name)
            while not await self._retry_redis(self._registry.deployment):
                await asyncio.sleep(_POLL_SECONDS)
        self._app = FetchApp(self._kafka, self._group, self._sources, self._label, self._count)
        remembering = [watch.insist(self._rememberer.run)] if self._rememberer else []
        await first_to_end(self._app.run(), watch.keep_probing(), *remembering)

    async def _prepare(self) -> None:
        models = [self._topics.output_topic, self._topics.input_topic]
        topics = {*self._sources, *(self._rememberer.topics if self._rememberer else ())}
        await prepare_topics(self._kafka, models, "--output-topic", sorted(topics))
        await prepare_group(self._kafka, self._group, self._sources, "earliest")
        async with admin(self._kafka) as client:
            committed = await client.list_consumer_group_offsets(self._group)
        self._tracker.counted = {source: place.offset for source, place in committed.items()}

    async def _label(self, records: Records) -> AsyncGenerator[Handled[Fetched]]:
        assert self._app
        kept = {
            source: [record for record in fetched if record.value is not None]
            for source, fetched in records.items()
        }
        self._times |= {
            source: fetched[-1].timestamp for source, fetched in kept.items() if fetched
        }
        behind = [self._times.get(source, 0) for source, lag in self._app.lags.items() if lag != 0]
        progress_ms = min(behind, default=max(self._times.values(), default=0))
        fetches = [
            Fetched(source, kept[source], range(got[0].offset, got[-1].offset + 1), progress_ms)
            for source, got in records.items()
        ]
        yield Handled(fetches, {one.source: one.offsets.stop for one in fetches})

    async def _count(self, fetches: list[Fetched]) -> None:
        await self._retry_redis(partial(self._tracker.count, fetches))

    async def _keep_checking_rollout(self) -> None:
        while True:
            await self._retry_redis(self._tracker.check_rollout)
            await asyncio.sleep(_POLL_SECONDS)

    async def _retry_redis(self, attempt: Callable[[], object]) -> object:
        """Repeat `attempt` until Redis answers."""
        while True:
            try:
                result = await asyncio.to_thread(attempt)
            except RedisUnavailable as error:
                if self._redis_answers:
                    log.warning("%s; trying again", error)
                self._redis_answers = False
                await asyncio.sleep(_POLL_SECONDS)
            else:
                if not self._redis_answers:
                    log.info("Redis answers")
                self._redis_answers = True
                return result

    def _describe(self) -> Process:
        readers = filter(None, [self._app, self._rememberer])
        lags = [lag for reader in readers for lag in reader.lags.values()]
        return Process(role="monitor", lag=sum(filter(None, lags)))
