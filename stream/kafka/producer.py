"""Writes records to Kafka, in order, and returns only once the broker has acknowledged all."""

import asyncio
import logging
import random
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import starmap
from typing import Any

from aiokafka import AIOKafkaProducer, TopicPartition
from aiokafka.errors import (
    KafkaError,
    MessageSizeTooLargeError,
    OutOfOrderSequenceNumber,
    ProducerFenced,
    RecordListTooLargeError,
    UnknownProducerId,
)

from needrate.models import NeedrateError

from .connection import close, is_passing
from .partitioning import partitions_for
from .private.record_batch import RecordBatch
from .record_format import ProducerRecord
from .settings import METADATA_SECONDS, Kafka

log = logging.getLogger(__name__)

RECORDS_PER_PRODUCER = 1 << 30
"""At 2³¹ records, aiokafka's sequence number turns negative where Kafka expects 0."""

_BATCH_BYTES = 900_000
_RETRY_SECONDS = 0.5
_REQUEST_SECONDS = 15
_SLOW_SECONDS = 10
_PRODUCER_OUT_OF_STEP = (OutOfOrderSequenceNumber, UnknownProducerId, ProducerFenced)


def now_ms() -> int:
    return time.time_ns() // 1_000_000


@dataclass(frozen=True)
class TopicRecords:
    """What one input partition's records, or else some requests, produced for one topic."""

    source: TopicPartition | None
    topic: str
    records: list[ProducerRecord]


class Producer:
    """Takes one delivery at a time."""

    def __init__(self, kafka: Kafka) -> None:
        self._kafka = kafka
        self._producer: Any = None
        self._sent = 0
        self._batch_bytes: dict[str, int] = defaultdict(lambda: _BATCH_BYTES)

    async def deliver(self, writes: Sequence[TopicRecords]) -> None:
        """Waits for as long as the broker is away. Raises NeedrateError if it refuses for good."""
        if not writes:
            return
        topics = " and ".join(sorted({f'"{each.topic}"' for each in writes}))
        reminder = asyncio.get_running_loop().call_later(
            _SLOW_SECONDS, log.warning, "Still waiting for Kafka to accept a write to %s", topics
        )
        try:
            await self._deliver(writes)
        except KafkaError as error:
            raise NeedrateError(
                f"Kafka refused a write to {topics} ({error}). Nothing past it is committed; mend"
                " the topic's settings or access rights, and start again"
            ) from None
        finally:
            reminder.cancel()

    async def _deliver(self, writes: Sequence[TopicRecords]) -> None:
        queues = None
        while True:
            try:
                if self._producer is None or self._sent > RECORDS_PER_PRODUCER:
                    await self._connect()
                if queues is None:
                    queues = await self._sort(writes)
                sends = starmap(self._send, queues.items())
                outcomes = await asyncio.gather(*sends, return_exceptions=True)
                for outcome in outcomes:
                    if isinstance(outcome, BaseException):
                        raise outcome
                if all(outcomes):
                    return
            except KafkaError as error:
                if not is_passing(error) and not isinstance(error, _PRODUCER_OUT_OF_STEP):
                    raise
                log.debug("Sending again after %r", error)
                await asyncio.sleep(_RETRY_SECONDS)
            # After a failed batch, an idempotent producer's sequence numbers are out of step.
            await self.close()

    async def close(self) -> None:
        producer, self._producer = self._producer, None
        if producer is not None:
            await close(producer)

    async def _connect(self) -> None:
        await self.close()
        self._sent = 0
        self._producer = AIOKafkaProducer(
            **self._kafka.client_options(),
            enable_idempotence=True,
            request_timeout_ms=_REQUEST_SECONDS * 1000,
            metadata_max_age_ms=METADATA_SECONDS * 1000,
        )
        await self._producer.start()

    async def _sort(
        self, writes: Sequence[TopicRecords]
    ) -> dict[TopicPartition, list[ProducerRecord]]:
        """Keep the input's partition number if both topics have as many; else go by the key."""
        topics = {each.topic for each in writes}
        topics |= {each.source.topic for each in writes if each.source}
        sizes = {topic: len(await self._producer.partitions_for(topic)) for topic in topics}
        queues: dict[tuple[str, int], list[ProducerRecord]] = defaultdict(list)
        for each in writes:
            size, source = sizes[each.topic], each.source
            home = source.partition if source else random.randrange(size)
            if source and size == sizes[source.topic] and home < size:
                queues[each.topic, home] += each.records
                continue
            hashed = partitions_for([record.key or b"" for record in each.records], size)
            for record, number in zip(each.records, hashed, strict=True):
                queues[each.topic, home % size if record.key is None else number].append(record)
        return {TopicPartition(*to): queue for to, queue in queues.items()}

    async def _send(self, to: TopicPartition, queue: list[ProducerRecord]) -> bool:
        """Empties `queue` as the broker acknowledges it, so that a retry sends only the rest.

        Gives False if a batch was too large for the topic, and a smaller one is worth trying.
        """
        while queue:
            batch = RecordBatch(queue, self._batch_bytes[to.topic])
            count = batch.record_count()
            try:
                await (await self._producer.send_batch(batch, to.topic, partition=to.partition))
            except (MessageSizeTooLargeError, RecordListTooLargeError):
                if count > 1:
                    self._batch_bytes[to.topic] = batch.size() // 2
                elif queue[0].if_too_large:
                    queue[0] = queue[0].if_too_large
                else:
                    raise
                return False
            self._sent += count
            del queue[:count]
        return True
