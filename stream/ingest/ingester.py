"""Keeps the store current from the feedback, customer and product topics.

It joins no consumer group, and Redis holds the offsets:

1. If Redis may have lost anything, restore what the ledger has.
2. Read the offsets from Redis, and seek wherever they are not what this monitor left.
3. Fetch, and add the facts to the store. Adding one twice changes nothing.
4. Write any tombstones of customers to the ledger.
5. Advance each offset, unless another monitor or an older copy of Redis has moved it.

So a rating never waits behind a backlog of predictions, or for a rebalance.
"""

import asyncio
import logging
import math
import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from aiokafka import TopicPartition

from needrate.common.errors import NeedrateError
from needrate.registry.registry import Registry
from needrate.store.completeness import Completeness, Part, State, StoreLost, Witness, highest
from needrate.store.customers import CustomerStore
from needrate.store.products import LONGEST_WAIT, Sweeper
from needrate.store.progress import Progress
from needrate.stream.health.eviction import primaries
from needrate.stream.health.probes import Health
from needrate.stream.kafka.availability import KafkaWatch, keep_watching
from needrate.stream.kafka.connection import opened
from needrate.stream.kafka.consumer import Consumer
from needrate.stream.kafka.fetched import offset_field
from needrate.stream.kafka.kafka_settings import Kafka
from needrate.stream.monitor.monitor_settings import MonitorSettings
from needrate.stream.service import first_to_end

from .ledger import Ledger
from .store_writer import StoreWriter

log = logging.getLogger(__name__)

_SECONDS_BETWEEN_LOOKS = 2
_SECONDS_BETWEEN_SWEEPS = 3600

Retry = Callable[[Callable[[], Any]], Awaitable[Any]]
"""Runs something on a thread, until Redis answers it."""


class Ingester:
    def __init__(
        self,
        registry: Registry,
        kafka: Kafka,
        settings: MonitorSettings,
        retry: Retry,
        health: Health,
    ) -> None:
        assert settings.remembering
        self._registry, self._kafka, self._retry = registry, kafka, retry
        self._writer, self._progress = StoreWriter(registry, settings), Progress(registry)
        updates, expiry = settings.remembering.topics, settings.remembering.expiry
        self._topics: dict[Part, str] = {
            "ratings": settings.topics.feedback_topic,
            "customers": updates.customer_topic,
            "products": updates.product_topic,
        }
        self.topics = list(self._topics.values())
        self._customers, self._ledger = (
            CustomerStore(registry, expiry),
            Ledger(kafka, registry.name),
        )
        self._completeness, self._witness = Completeness(registry), Witness(registry.name)
        self._sweeping_wait = min(expiry, LONGEST_WAIT)
        self._in_ledger: dict[Part, int] = {}
        self._servers: set[str] | None = None
        self._looked = -math.inf
        self._caught_up: set[TopicPartition] = set()
        self._health, self._watch = health, KafkaWatch(kafka, health.troubles)
        self._stalled = health.troubles.new("input", "Kafka has updates to give again")
        self._lost = health.troubles.new("store", "The store is whole again")

    async def run(self) -> None:
        await first_to_end(self._watch.insist(self._read), self._keep_sweeping())

    async def _read(self) -> None:
        consumer = Consumer(self._kafka, self._health.troubles, update_topics=self.topics[1:])
        self._health.other_reader = consumer
        async with opened(consumer, self._kafka):
            consumer.subscribe(self.topics)
            await consumer.identify()
            await self._restore(consumer)
            log.info("Remembering from %s", ", ".join(self.topics))
            await first_to_end(self._follow(consumer), keep_watching(consumer, self._stalled))

    async def _follow(self, consumer: Consumer) -> None:
        layout: tuple[set[TopicPartition], int] | None = None
        positions: dict[TopicPartition, int | None] = {}
        while True:
            await self._retry(self._writer.follow_model)
            state = await self._checked_state(consumer)
            offsets = await self._retry(self._progress.read)
            if layout != (current := (consumer.assignment(), consumer.epoch)):
                positions, layout = {}, current
            ids = dict(consumer.topic_ids)
            fields = {at: offset_field(at, ids[at.topic]) for at in current[0] if at.topic in ids}
            stored = {source: offsets.get(field) for source, field in fields.items()}
            await consumer.start_at(dict(stored.items() - positions.items()))
            positions, records = stored, await consumer.fetch()
            self._watch.note_answer()
            if consumer.assignment() != stored.keys():
                layout = None
                continue
            if records:
                await asyncio.to_thread(self._writer.look, records, fields)
            for source, fetched in records.items():
                write = partial(self._writer.write, source, fetched, fields[source])
                counts, tombstones = await self._retry(write)
                await self._ledger.write(tombstones, {})
                positions[source] = end = fetched[-1].offset + 1
                move = fields[source], offsets.get(fields[source]), end, counts
                await self._retry(partial(self._progress.advance, *move))
            if "topics" not in state.has and self._has_caught_up(consumer):
                await self._retry(partial(self._completeness.note, has={"topics": 1}))

    def _has_caught_up(self, consumer: Consumer) -> bool:
        self._caught_up |= {source for source, lag in consumer.lags.items() if lag == 0}
        assigned = consumer.assignment()
        return assigned <= self._caught_up and {at.topic for at in assigned} == {*self.topics}

    async def _checked_state(self, consumer: Consumer) -> State:
        state: State = await self._retry(self._completeness.read)
        if await self._retry(self._has_failed_over) or not state.topics:
            state = await self._restore(consumer)
        if (known := highest(self._in_ledger, state.has)) != self._in_ledger:
            await self._ledger.write({}, known)
            self._in_ledger = known
        try:
            self._witness.check(state)
            self._lost.end()
        except StoreLost as error:
            self._lost.begin(str(error))
        return state

    def _has_failed_over(self) -> bool:
        """Or restarted. A cluster's customers are on other shards than their offsets."""
        if time.monotonic() < self._looked + _SECONDS_BETWEEN_LOOKS:
            return False
        servers = {str(server.get("run_id")) for server in primaries(self._registry)}
        has_changed = self._servers not in (None, servers)
        if has_changed and len(servers) > 1:
            log.warning("A shard of Redis has a new primary, so customers' topics are read again")
            self._progress.start_over([self._topics["ratings"], self._topics["customers"]])
        self._servers, self._looked = servers, time.monotonic()
        return has_changed

    async def _restore(self, consumer: Consumer) -> State:
        """Redis and the ledger each get what only the other has."""
        await self._ledger.prepare()
        entries, held = await self._ledger.read(), self._customers.tombstones
        await self._retry(partial(self._customers.restore, entries.tombstones))
        unwritten = (await self._retry(held.read_all)).items() - entries.tombstones.items()
        await self._ledger.write(dict(unwritten), {})
        had = self._in_ledger = entries.had
        if "topics" in had and "topics" not in (await self._retry(self._completeness.read)).has:
            had = highest(had, dict.fromkeys(await self._cut_short(consumer), 1))
        self._caught_up.clear()
        note = partial(self._completeness.note, had=had, topics=self._topics)
        state: State = await self._retry(note)
        return state

    async def _cut_short(self, consumer: Consumer) -> list[Part]:
        """The parts that a replay can't make whole, since retention has deleted records."""
        found = await consumer.metadata.describe(self.topics)
        partitions = [TopicPartition(t, n) for t in found for n in range(found[t].partitions)]
        starts = await consumer.beginning_offsets(partitions)
        cut = {source.topic for source, start in starts.items() if start}
        return [part for part, topic in self._topics.items() if topic in cut]

    async def _keep_sweeping(self) -> None:
        sweeper = Sweeper(self._registry, self._sweeping_wait)
        while True:
            try:
                if count := await asyncio.to_thread(sweeper.sweep):
                    log.info("Deleted the records of withdrawn products: %d", count)
            except NeedrateError as error:
                log.warning("The records of withdrawn products stay for now: %s", error)
            await asyncio.sleep(min(self._sweeping_wait.total_seconds(), _SECONDS_BETWEEN_SWEEPS))
