"""The store's ledger: a compacted topic with what must outlive a wipe of Redis.

That is who was forgotten, by a hash of their id, and which tables had been loaded.
"""

import asyncio
import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import cast

import msgspec
from aiokafka import TopicPartition

from needrate.common.troubles import Troubles
from needrate.events.decoding.paths import TEXT_KEY_HEADER
from needrate.events.types import to_json
from needrate.registry.registry import Registry
from needrate.store.completeness import Part, Parts
from needrate.store.customer_keys import digest_of
from needrate.store.customers import CustomerStore
from needrate.store.facts import Tombstone, partition_source
from needrate.store.tombstones import tombstone_of
from needrate.stream.health.ownership import Ownership
from needrate.stream.kafka.connection import admin, lacks_right, opened
from needrate.stream.kafka.consumer import Consumer
from needrate.stream.kafka.fetched import offset_field
from needrate.stream.kafka.kafka_settings import Kafka
from needrate.stream.kafka.metadata import Topic
from needrate.stream.kafka.producer import Producer, new_record, now_ms
from needrate.stream.kafka.scanning import scan
from needrate.stream.kafka.topics import Shape, create, describe

log = logging.getLogger(__name__)


_FORGOTTEN, _HAD = "forgotten", "had"
_COMPACTED = {"cleanup.policy": "compact"}


@dataclass
class Entries:
    tombstones: dict[str, Tombstone] = field(default_factory=dict)
    had: dict[Part, int] = field(default_factory=dict)


class Ledger:
    def __init__(self, kafka: Kafka, name: str) -> None:
        self._kafka = kafka.model_copy(update={"schemas": None})
        self.topic = f"needrate.{name}.ledger"

    async def prepare(self) -> None:
        found = await self._described()
        if found.is_hidden:
            raise lacks_right("Read and Write", "topic", self.topic)
        if not found.partitions:
            async with admin(self._kafka) as client:
                brokers = len((await client.describe_cluster())["brokers"])
                await create(client, self.topic, Shape(1, min(brokers, 3)), configs=_COMPACTED)
            while not (await self._described()).partitions:
                await asyncio.sleep(0.05)

    async def read_if_any(self) -> Entries:
        found = await self._described()
        if found.is_hidden:
            log.warning('Kafka denies Read on "%s", so Redis is taken to be whole', self.topic)
        return await self.read() if found.partitions else Entries()

    async def read(self) -> Entries:
        entries = Entries()
        async for records in scan(self._kafka, self.topic, "NAME"):
            for record in (record for fetched in records.values() for record in fetched):
                kind, _, name = (record.key or b"").decode(errors="replace").partition(":")
                try:
                    if kind == _FORGOTTEN:
                        held = entries.tombstones.get(name)
                        entries.tombstones[name] = tombstone_of(record.value or b"").joined(held)
                    else:
                        part = cast(Part, msgspec.convert(name, Part))
                        entries.had[part] = max(int(record.value or b""), entries.had.get(part, 0))
                except ValueError as error:
                    log.error(
                        "%s:%d is damaged, and not used: %s", self.topic, record.offset, error
                    )
        return entries

    async def write(self, tombstones: Mapping[str, Tombstone], had: Parts) -> None:
        entries = {f"{_FORGOTTEN}:{digest}": last for digest, last in tombstones.items()}
        values = entries | {f"{_HAD}:{part}": time for part, time in had.items()}
        if records := [new_record(key.encode(), to_json(value)) for key, value in values.items()]:
            async with Producer(self._kafka) as producer:
                await producer.write(self.topic, records)

    async def _described(self) -> Topic:
        return (await describe(self._kafka, [self.topic]))[self.topic]


async def restore(kafka: Kafka, registry: Registry) -> Entries:
    """For a command that reads customers' data, as no monitor may have run since a wipe."""
    entries = await Ledger(kafka, registry.name).read_if_any()
    CustomerStore(registry).restore(entries.tombstones)
    return entries


async def forget_in_kafka(
    kafka: Kafka, registry: Registry, ids: Sequence[str], customer_topic: str, feedback_topic: str
) -> None:
    """So that no replay brings a customer back, under any of their `ids`:

    1. Note how far both topics reach: all of that came before, whatever its timestamps say.
    2. Write that to Redis, and to the ledger.
    3. Write a tombstone to the topic of updates, if there is one.
    """
    await Ownership(kafka, registry, {}, [customer_topic], Troubles()).claim()
    found = await describe(kafka, [customer_topic, feedback_topic])
    partitions = [TopicPartition(name, n) for name in found for n in range(found[name].partitions)]
    async with opened(Consumer(kafka), kafka) as consumer:
        offsets = await consumer.end_offsets(partitions) if partitions else {}
    ends = [
        (partition_source(offset_field(at, found[at.topic].id)), end) for at, end in offsets.items()
    ]
    tombstones = {name: CustomerStore(registry).forget(name, now_ms(), ends) for name in ids}
    ledger = Ledger(kafka, registry.name)
    await ledger.prepare()
    await ledger.write({digest_of(name): last for name, last in tombstones.items()}, {})
    if found[customer_topic].partitions or found[customer_topic].is_hidden:
        records = [new_record(name.encode(), None, TEXT_KEY_HEADER) for name in tombstones]
        for record, tombstone in zip(records, tombstones.values(), strict=True):
            record.timestamp_ms = tombstone.time
        async with Producer(kafka) as producer:
            await producer.write(customer_topic, records)
