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
from needrate.stream.kafka.connection import opened
from needrate.stream.kafka.consumer import Consumer, Lags
from needrate.stream.kafka.records import Records
from needrate.stream.kafka.settings import Kafka

from .settings import MonitorSettings
from .updates import FeedbackChanges, UpdateChanges

log = logging.getLogger(__name__)

_SECONDS_BETWEEN_WARNINGS = 10

Retry = Callable[[Callable[[], Any]], Awaitable[Any]]
"""Runs something on a thread, until Redis answers it."""


def offset_field(source: TopicPartition) -> str:
    return f"offset:{source.topic}:{source.partition}"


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

    def write(self, records: Records, offsets: dict[str, int]) -> None:
        """`offsets` are those from which the records were fetched."""
        for source, fetched in records.items():
            reader, store = self._by_topic[source.topic]
            changes = reader.read(fetched)
            changes.counts["over_the_cap"] = store.add(changes.facts)["over_the_cap"]
            field = offset_field(source)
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
        self, registry: Registry, kafka: Kafka, settings: MonitorSettings, retry: Retry
    ) -> None:
        assert settings.remembering
        self._kafka, self._retry = kafka, retry
        self._writer = StoreWriter(registry, settings)
        own = settings.remembering.topics
        self.topics = [settings.topics.feedback_topic, own.customer_topic, own.product_topic]
        self.lags: Lags = {}

    async def run(self) -> None:
        writer = self._writer
        async with opened(Consumer(self._kafka), self._kafka) as consumer:
            consumer.subscribe(self.topics)
            log.info("Remembering from %s", ", ".join(self.topics))
            positions: dict[TopicPartition, int | None] = {}
            while True:
                await self._retry(writer.follow_model)
                offsets = await self._retry(writer.progress.read)
                if positions.keys() != (assigned := consumer.assignment()):
                    positions = {}
                stored = {source: offsets.get(offset_field(source)) for source in assigned}
                await _seek(consumer, dict(stored.items() - positions.items()))
                positions = stored
                records = await consumer.fetch()
                self.lags = consumer.lags
                if records and consumer.assignment() == assigned:
                    await self._retry(partial(writer.write, records, offsets))
                    positions |= {source: got[-1].offset + 1 for source, got in records.items()}


async def _seek(consumer: Consumer, offsets: dict[TopicPartition, int | None]) -> None:
    for source, offset in offsets.items():
        if offset is not None:
            consumer.seek(source, offset)
    if unread := [source for source, offset in offsets.items() if offset is None]:
        await consumer.seek_to_beginning(*unread)
