"""How far in event time all monitors of a group have read, so that none expires another's work."""

import asyncio
from collections.abc import Collection, Sequence
from contextlib import suppress

from aiokafka import TopicPartition
from aiokafka.errors import KafkaError

from needrate.common.errors import NeedrateError
from needrate.stream.kafka.connection import opened
from needrate.stream.kafka.consumer import Consumer
from needrate.stream.kafka.groups import committed_offsets
from needrate.stream.kafka.kafka_settings import Kafka
from needrate.stream.kafka.topics import describe

_LOOK_SECONDS = 30


class GroupProgress:
    """A monitor notes its own progress, and where every partition ends. Once the group has
    committed those ends, no monitor is behind that progress.
    """

    def __init__(self, kafka: Kafka, group: str, topics: Sequence[str]) -> None:
        self._kafka, self._group, self._topics = kafka, group, topics
        self._partitions: set[TopicPartition] = set()
        self._read_ms = self._shared_ms = 0
        self._noted: tuple[int, dict[TopicPartition, int]] | None = None

    def shared(self, read_ms: int, assigned: Collection[TopicPartition]) -> int:
        """`read_ms` is how far this monitor has read the partitions that are assigned to it."""
        self._read_ms = read_ms
        is_alone = self._partitions and self._partitions.issubset(assigned)
        return read_ms if is_alone else min(read_ms, self._shared_ms)

    async def keep_looking(self) -> None:
        while True:
            with suppress(NeedrateError, KafkaError, TimeoutError):  # KafkaWatch reports these.
                async with asyncio.timeout(_LOOK_SECONDS):
                    await self.look()
            await asyncio.sleep(_LOOK_SECONDS)

    async def look(self) -> None:
        found, read_ms = await describe(self._kafka, self._topics), self._read_ms
        partitions = [TopicPartition(t, n) for t in found for n in range(found[t].partitions)]
        self._partitions = set(partitions)
        async with opened(Consumer(self._kafka), self._kafka) as consumer:
            consumer.assign(partitions)
            starts = await consumer.beginning_offsets(partitions)
            ends = await consumer.end_offsets(partitions)
        committed = await committed_offsets(self._kafka, self._group)
        unread = {
            partition: end
            for partition, end in ends.items()
            if max(starts[partition], committed.get(partition, (0,))[0]) < end
        }
        if self._noted and not any(
            committed.get(partition, (0,))[0] < self._noted[1].get(partition, 0)
            for partition in unread
        ):
            self._shared_ms, self._noted = self._noted[0], None
        self._noted = self._noted or (read_ms, unread)
