"""The Faust app that reads predictions and ratings. Offsets are committed after Redis has them."""

import asyncio
import logging
from collections.abc import AsyncGenerator, Callable
from contextlib import AsyncExitStack
from functools import partial

from aiohttp import web
from aiokafka import TopicPartition

from needrate.common.errors import NeedrateError
from needrate.common.troubles import Trouble, trying_again
from needrate.registry.redis_client import RedisRefused, RedisUnavailable
from needrate.registry.registry import Registry
from needrate.stream.health.eviction import EvictionWatch
from needrate.stream.health.heartbeats import Process, keep_announcing, running
from needrate.stream.health.ownership import Ownership
from needrate.stream.health.probes import Health
from needrate.stream.http.server import Http, listening
from needrate.stream.ingest.ingester import Ingester
from needrate.stream.kafka.availability import KafkaWatch
from needrate.stream.kafka.fetched import Handled, Records, milliseconds, offset_field
from needrate.stream.kafka.groups import committed_offsets, fits, prepare_group
from needrate.stream.kafka.kafka_settings import Kafka
from needrate.stream.kafka.private.faust_app import FetchApp
from needrate.stream.kafka.topics import describe, prepare_topics, warn_of_short_retention
from needrate.stream.service import first_to_end, run_until_signalled

from .answers import Fetched
from .group_progress import GroupProgress
from .monitor_settings import MonitorSettings
from .status import rating_outcomes
from .tracking import Tracker
from .troubles import expect_monitor

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.5
_STUCK_SECONDS = 10


class Monitor:
    def __init__(
        self,
        registry: Registry,
        kafka: Kafka,
        group: str,
        settings: MonitorSettings,
        http: Http | None = None,
    ) -> None:
        self._registry, self._kafka, self._group, self._http = registry, kafka, group, http
        registry.actor = f"the monitor of {registry.actor}"
        self._topics = topics = settings.topics
        self._window = settings.window
        self._sources = [topics.output_topic, topics.shadow, topics.feedback_topic]
        self._health = health = Health("monitor", registry.name)
        self._tracker = Tracker(registry, settings, health)
        self._unpublished = health.troubles.new("model")
        self._watch = KafkaWatch(kafka, health.troubles)
        self._counting, self._checking, storing = (
            partial(
                self._retry,
                work,
                health.troubles.new("redis", "Redis answers"),
                health.troubles.new("input", f"{work} goes on again"),
            )
            for work in ("Counting", "Judging rollouts", "Writing the store")
        )
        self._ingester = settings.remembering and Ingester(
            registry, kafka, settings, storing, health
        )
        self._progress = GroupProgress(kafka, group, self._sources)
        self._eviction = EvictionWatch(registry, bool(settings.remembering), health.troubles)
        feeds = self._ingester.topics if self._ingester else [topics.feedback_topic]
        written = {topics.output_topic: "--output-topic"}
        self._ownership = Ownership(kafka, registry, written, feeds, health.troubles)
        self._take_over = settings.take_over
        self._times: dict[TopicPartition, int] = {}
        self._ratings = health.gauge("ratings", "What became of all ratings read.", "outcome")
        self._is_live = self._is_expected = self._has_started = self._redis_answers = False
        health.up.labels("kafka").set_function(lambda: self._watch.answers)
        health.up.labels("redis").set_function(lambda: self._redis_answers)

    def run(self) -> None:
        run_until_signalled(self._run(), self._kafka)

    async def _run(self) -> None:
        health = self._health
        async with AsyncExitStack() as stack:
            stack.push_async_callback(self._finish)
            await self._eviction.refuse()
            if self._http:
                health.add_routes(routes := web.Application(), self._unready, lambda: None)
                address = await stack.enter_async_context(listening(routes, self._http))
                log.info("Listening on %s", address)
            announcing = keep_announcing(self._registry, self._describe, health.troubles)
            watching = self._eviction.keep_watching(), self._ownership.keep_claiming()
            await first_to_end(self._consume(), self._keep_checking(), announcing, *watching)

    async def _finish(self) -> None:
        if self._health.app:
            await self._health.app.finish()

    def _describe(self) -> Process:
        topics = {"output": self._topics.output_topic, "feedback": self._topics.feedback_topic}
        return self._health.heartbeat(topics=topics)

    def _unready(self) -> str:
        trouble = self._health.troubles.current().get("redis")
        return trouble or ("" if self._is_live else "no version is live")

    async def _consume(self) -> None:
        await self._watch.insist(self._prepare)
        while not self._is_live:
            await asyncio.sleep(0.05)
        steps = self._label, self._count
        app = FetchApp(self._kafka, self._group, self._sources, *steps, self._health.troubles)
        self._health.app = app
        remembering = [self._ingester.run()] if self._ingester else []
        watching = self._watch.keep_probing(), self._progress.keep_looking()
        await first_to_end(app.run(), *watching, *remembering)

    async def _prepare(self) -> None:
        models = [self._topics.output_topic, self._topics.input_topic]
        topics = {*self._sources, *(self._ingester.topics if self._ingester else ())}
        await prepare_topics(
            self._kafka, models, "--output-topic", sorted(topics), "Read", window=self._window
        )
        await warn_of_short_retention(self._kafka, self._sources, self._window)
        await self._ownership.claim(self._take_over)
        await prepare_group(self._kafka, self._group, self._sources, "earliest")
        found = await describe(self._kafka, self._sources)
        self._tracker.counted = {
            offset_field(source, found[source.topic].id): at.offset
            for source, at in (await committed_offsets(self._kafka, self._group)).items()
            if source.topic in found and fits(at, found[source.topic].id)
        }

    async def _label(self, records: Records) -> AsyncGenerator[Handled[Fetched]]:
        reader = self._health.app and self._health.app.reader
        assert reader
        for source, fetched in records.items():
            times = (
                milliseconds(last.timestamp) for last in fetched[::-1] if last.value is not None
            )
            self._times[source] = next(times, 0) or self._times.get(source, 0)
        behind = [self._times.get(source, 0) for source, lag in reader.lags.items() if lag != 0]
        read_ms = min(behind, default=max(self._times.values(), default=0))
        progress_ms = self._progress.shared(read_ms, reader.lags)
        fetches = [
            Fetched(
                source,
                got,
                range(got[0].offset, got[-1].offset + 1),
                progress_ms,
                reader.topic_ids.get(source.topic, ""),
            )
            for source, got in records.items()
        ]
        yield Handled(fetches, {fetch.source: fetch.offsets.stop for fetch in fetches})

    async def _count(self, fetches: list[Fetched]) -> None:
        await self._counting(partial(self._tracker.count, fetches))

    async def _keep_checking(self) -> None:
        while True:
            await self._checking(self._check)
            await asyncio.sleep(_POLL_SECONDS)

    def _check(self) -> None:
        registry, joins = self._registry, self._tracker.joins
        try:
            self._is_live = bool(registry.deployment())
        except (RedisUnavailable, RedisRefused):
            self._redis_answers = False
            raise
        if self._is_live and not self._is_expected:
            self._is_expected = expect_monitor(registry)
        self._has_started = self._redis_answers = True
        if self._is_live:
            self._unpublished.end()
        else:
            self._unpublished.begin(
                f'No version of "{registry.name}" is live; waiting for `needrate publish`'
            )
        for outcome, count in (outcomes := rating_outcomes(registry)).items():
            self._ratings.labels(outcome).set(count)
        joins.see_workers(running(registry))
        joins.see_totals(outcomes)
        self._tracker.check_rollout()

    async def _retry(
        self, work: str, trouble: Trouble, stuck: Trouble, attempt: Callable[[], object]
    ) -> object:
        """Repeat `attempt` until Redis takes it. Only a wrong login at the start ends the wait."""
        problem = (
            f"{work} has made no progress for {_STUCK_SECONDS} s; check this monitor's CPU and"
            " Redis's SLOWLOG, and restart the monitor if it lasts"
        )

        async def watched() -> object:
            alarm = asyncio.get_running_loop().call_later(_STUCK_SECONDS, stuck.begin, problem)
            try:
                return await asyncio.to_thread(attempt)
            finally:
                alarm.cancel()
                stuck.end()

        return await trouble.retry(watched, NeedrateError, self._failed, _POLL_SECONDS)

    def _failed(self, error: Exception) -> str:
        if not self._has_started and not isinstance(error, RedisUnavailable):
            raise error
        return trying_again(error)
