"""Keeps the store current from the feedback, customer and product topics.

It joins no consumer group, and Redis holds the offsets:

1. Read the offsets from Redis, and seek wherever they are not what this monitor left.
2. Fetch, and add the facts to the store. Adding one twice changes nothing.
3. Advance each offset, unless another monitor or an older copy of Redis has moved it.

So a rating never waits behind a backlog of predictions, or for a rebalance.
"""

import logging
import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from aiokafka import TopicPartition

from needrate.models import NeedrateError
from needrate.registry.connection import RedisUnavailable
from needrate.registry.store import Registry
from needrate.store.customers import CustomerStore
from needrate.store.products import ProductStore
from needrate.store.progress import Progress
from needrate.store.writing import RecordStore
from needrate.stream.kafka.availability import KafkaWatch
from needrate.stream.kafka.connection import opened
from needrate.stream.kafka.consumer import Consumer
from needrate.stream.kafka.records import Records, offset_field
from needrate.stream.kafka.settings import Kafka
from needrate.stream.kafka.stalls import keep_watching
from needrate.stream.service import first_to_end
from needrate.stream.vitals import Vitals

from .settings import MonitorSettings
from .updates import FeedbackChanges, UpdateChanges

log = logging.getLogger(__name__)

_SECONDS_BETWEEN_WARNINGS = 10

Retry = Callable[[Callable[[], Any]], Awaitable[Any]]
"""Runs something on a thread, until Redis answers it."""


class StoreWriter:
    """Reads records by the live model's scale and column names."""

    def __init__(self, registry: Registry, settings: MonitorSettings) -> None:
        assert settings.remembering
        self._registry, self._settings, self._own = registry, settings, settings.remembering
        self._customers = CustomerStore(registry, self._own.expiry)
        self._products, self.progress = ProductStore(registry), Progress(registry)
        self._digest = ""
        self._by_topic: dict[str, tuple[FeedbackChanges | UpdateChanges, RecordStore]] = {}
        self._quiet_until: dict[str, float] = {}

    def write(self, records: Records, offsets: dict[str, int], ids: dict[str, str]) -> None:
        """`offsets` are those from which the records were fetched."""
        for source, fetched in records.items():
            reader, store = self._by_topic[source.topic]
            changes = reader.read(fetched)
            changes.counts["over_the_cap"] = store.add(changes.facts)["over_the_cap"]
            field = offset_field(source, ids[source.topic])
            self.progress.advance(
                field, offsets.get(field), fetched[-1].offset + 1, +changes.counts
            )
            if changes.problem and time.monotonic() > self._quiet_until.get(source.topic, 0):
                self._quiet_until[source.topic] = time.monotonic() + _SECONDS_BETWEEN_WARNINGS
                log.warning("The record at %s:%d:%d is not stored: %s", *source, *changes.problem)

    def follow_model(self) -> None:
        deployment = self._registry.deployment()
        if not deployment or deployment.live.digest == self._digest:
            return
        try:
            document, own = self._registry.load(deployment.live).document, self._own
        except RedisUnavailable:
            raise
        except NeedrateError as error:
            if not self._by_topic:
                raise
            self._digest = deployment.live.digest
            log.error("%s; updates are still read by the version before it", error)
            return
        feedback = FeedbackChanges(document, self._settings)
        customers = UpdateChanges(document, own.customer_mapping, of_products=False)
        products = UpdateChanges(document, own.product_mapping, of_products=True)
        self._digest = deployment.live.digest
        self._by_topic = {
            self._settings.topics.feedback_topic: (feedback, self._customers),
            own.topics.customer_topic: (customers, self._customers),
            own.topics.product_topic: (products, self._products),
        }


class Rememberer:
    def __init__(
        self,
        registry: Registry,
        kafka: Kafka,
        settings: MonitorSettings,
        retry: Retry,
        vitals: Vitals,
    ) -> None:
        assert settings.remembering
        self._kafka, self._retry = kafka, retry
        self._writer = StoreWriter(registry, settings)
        own = settings.remembering.topics
        self.topics = [settings.topics.feedback_topic, own.customer_topic, own.product_topic]
        self._vitals, self._watch = vitals, KafkaWatch(kafka, vitals.troubles)
        self._stalled = vitals.troubles.new("input", "Kafka has updates to give again")

    async def run(self) -> None:
        await self._watch.insist(self._read)

    async def _read(self) -> None:
        consumer = self._vitals.other_reader = Consumer(self._kafka, self._vitals.troubles)
        async with opened(consumer, self._kafka):
            consumer.subscribe(self.topics)
            await consumer.identify()
            log.info("Remembering from %s", ", ".join(self.topics))
            await first_to_end(self._follow(consumer), keep_watching(consumer, self._stalled))

    async def _follow(self, consumer: Consumer) -> None:
        writer = self._writer
        state: tuple[set[TopicPartition], int] | None = None
        positions: dict[TopicPartition, int | None] = {}
        while True:
            await self._retry(writer.follow_model)
            offsets = await self._retry(writer.progress.read)
            if state != (current := (consumer.assignment(), consumer.epoch)):
                positions, state = {}, current
            ids = dict(consumer.topic_ids)
            stored = {
                source: offsets.get(offset_field(source, ids[source.topic]))
                for source in current[0]
                if source.topic in ids
            }
            await consumer.start_at(dict(stored.items() - positions.items()))
            positions, records = stored, await consumer.fetch()
            self._watch.note_answer()
            if consumer.assignment() != stored.keys():
                state = None
            elif records:
                await self._retry(partial(writer.write, records, offsets, ids))
                positions |= {source: got[-1].offset + 1 for source, got in records.items()}
