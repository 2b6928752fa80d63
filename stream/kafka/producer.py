"""The one writer: sends records in order, and returns once the broker has acknowledged all."""

import asyncio
import logging
import random
import secrets
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import starmap
from typing import Any, Self

from aiokafka import AIOKafkaProducer, TopicPartition
from aiokafka.errors import (
    KafkaError,
    MessageSizeTooLargeError,
    OutOfOrderSequenceNumber,
    ProducerFenced,
    RecordListTooLargeError,
    UnknownProducerId,
)

from needrate.common.errors import NeedrateError
from needrate.common.troubles import Troubles

from .connection import ACKNOWLEDGE_SECONDS, KafkaBlocked, close, explain, is_passing
from .destinations import Destinations
from .kafka_settings import METADATA_SECONDS, Kafka
from .partitioning import partitions_for
from .private.aiokafka_fixes import MOST_BATCH_BYTES, InvalidRecord
from .private.record_batch import RecordBatch
from .record_format import ProducerRecord, encode_headers

log = logging.getLogger(__name__)

RECORDS_PER_PRODUCER = 1 << 30
"""At 2³¹ records, aiokafka's sequence number turns negative where Kafka expects 0."""

_BATCH_BYTES = 900_000
_RETRY_SECONDS = 0.5
_REQUEST_SECONDS = 15
_LOOK_SECONDS = 3
_SLOW_SECONDS = 10
_FAILURES = (KafkaError, NeedrateError, OSError)
_PRODUCER_OUT_OF_STEP = (OutOfOrderSequenceNumber, UnknownProducerId, ProducerFenced)


def now_ms() -> int:
    return time.time_ns() // 1_000_000


def new_record(
    key: bytes | None, value: bytes | None, *headers: tuple[str, bytes]
) -> ProducerRecord:
    return ProducerRecord(key, value, encode_headers(headers), now_ms())


@dataclass(frozen=True)
class TopicRecords:
    """What one input partition's records, or else some requests, produced for one topic."""

    source: TopicPartition | None
    topic: str
    records: list[ProducerRecord]
    instead: "Instead | None" = None
    """Without this, a record that the topic refuses is tried until the topic is mended."""


Instead = Callable[[ProducerRecord, str], Sequence[TopicRecords]]
"""What to write in place of a record that its topic refuses, for this reason."""
Recode = Callable[[Sequence[TopicRecords]], Awaitable[None]]
"""Changes records in place, before they are first sent."""


@dataclass
class _Queue:
    records: list[ProducerRecord] = field(default_factory=list)
    sent: int = 0
    most: int | None = None
    """Records in a batch, while looking for the one that a topic refuses."""


@dataclass
class Delivery:
    writes: list[TopicRecords]
    unsorted: list[TopicRecords]
    is_patient: bool = True
    no_topic: KafkaBlocked | None = None
    queues: dict[TopicPartition, _Queue] = field(default_factory=lambda: defaultdict(_Queue))
    began: float = field(default_factory=time.monotonic)

    @property
    def topics(self) -> set[str]:
        return {each.topic for each in self.writes}

    @property
    def is_slow(self) -> bool:
        return time.monotonic() > self.began + _SLOW_SECONDS

    def complaint(self, cause: object) -> str:
        topics = " and ".join(f'"{topic}"' for topic in sorted(self.topics))
        return f"Still waiting for Kafka to accept a write to {topics}: {cause}"

    def add(self, writes: Sequence[TopicRecords]) -> None:
        self.writes += writes
        self.unsorted += writes


class SendAgain(Exception):
    """What was wrong has been dealt with."""


class Producer:
    """A stream uses `deliver`, which waits for Kafka. A command or a request uses `write`."""

    def __init__(
        self, kafka: Kafka, troubles: Troubles | None = None, recode: Recode | None = None
    ) -> None:
        troubles, self._recode = troubles or Troubles(), recode
        self._kafka, self._destinations = kafka, Destinations(kafka, troubles.loss)
        self._trouble = troubles.new("output", "Kafka takes writes again")
        self._producer: Any = None
        self._options: dict[str, Any] = {}
        self._sent = 0
        self._batch_bytes: dict[str, int] = defaultdict(lambda: _BATCH_BYTES)
        self._need_keys: set[str] = set()
        self._turn = asyncio.Lock()
        self._next: tuple[Delivery, asyncio.Task[None]] | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def deliver(self, writes: Sequence[TopicRecords]) -> None:
        """One at a time. Waits for as long as Kafka is away or refuses them, and says why."""
        if writes:
            await self._deliver(Delivery(list(writes), list(writes)))

    async def write(
        self, topic: str, records: list[ProducerRecord], seconds: float = ACKNOWLEDGE_SECONDS
    ) -> None:
        """Raises a NeedrateError at the first failure, or after `seconds`. Kafka may then have
        some of the records. Writes that wait for their turn go together.
        """
        if self._next is None:
            delivery = Delivery([], [], is_patient=False)
            self._next = delivery, asyncio.create_task(self._write_in_turn(delivery, seconds))
        delivery, written = self._next
        delivery.add([TopicRecords(None, topic, records)])
        await asyncio.shield(written)

    async def close(self) -> None:
        producer, self._producer = self._producer, None
        self._destinations.close()
        if producer is not None:
            await close(producer)

    async def _write_in_turn(self, delivery: Delivery, seconds: float) -> None:
        async with self._turn:
            self._next = None
            try:
                async with asyncio.timeout(delivery.began + seconds - time.monotonic()):
                    await self._send_through(self._attempt, delivery)
            except _FAILURES as error:
                await self.close()
                cause = delivery.no_topic if isinstance(error, TimeoutError) else None
                raise cause or explain(error, self._kafka, "Write") from None

    async def _deliver(self, delivery: Delivery) -> None:
        def complaint(error: Exception) -> str:
            log.debug("Sending again after %r", error)
            is_usual = is_passing(error) or isinstance(error, _PRODUCER_OUT_OF_STEP)
            if is_usual and not delivery.is_slow:
                return ""
            return delivery.complaint(explain(error, self._kafka, "Write"))

        if self._recode:
            await self._recode(delivery.writes)
        attempt = partial(self._send_through, self._watched, delivery)
        await self._trouble.retry(attempt, _FAILURES, complaint, _RETRY_SECONDS)

    async def _send_through(
        self, attempt: Callable[[Delivery], Awaitable[None]], delivery: Delivery
    ) -> None:
        """After a failed batch, an idempotent producer's sequence numbers are out of step."""
        while True:
            try:
                return await attempt(delivery)
            except SendAgain:
                await self.close()
            except _FAILURES:
                await self.close()
                raise

    async def _watched(self, delivery: Delivery) -> None:
        """aiokafka retries in silence and without end, even if the topic is gone."""
        attempt = asyncio.create_task(self._attempt(delivery))
        try:
            while not (await asyncio.wait([attempt], timeout=_LOOK_SECONDS))[0]:
                cause = "Kafka does not answer"
                with suppress(NeedrateError, TimeoutError):
                    async with asyncio.timeout(_LOOK_SECONDS):
                        if await self._destinations.have_changed(delivery.topics):
                            raise SendAgain
                    cause = self._destinations.cause_of_wait(delivery.topics)
                if delivery.is_slow and not attempt.done():
                    self._trouble.begin(delivery.complaint(cause))
            attempt.result()
        finally:
            attempt.cancel()

    async def _attempt(self, delivery: Delivery) -> None:
        await self._connect(delivery)
        await self._sort(delivery)
        await self._send_all(delivery)

    async def _connect(self, delivery: Delivery) -> None:
        if self._producer and self._sent <= RECORDS_PER_PRODUCER:
            return
        await self.close()
        sources = {each.source.topic for each in delivery.writes if each.source}
        for name in await self._destinations.prepare(delivery.topics, sources):
            delivery.no_topic = KafkaBlocked(f'Kafka has no topic "{name}"; create it')
            if delivery.is_patient:  # A command leaves it to the broker, which may create it.
                raise delivery.no_topic
        self._sent = 0
        self._producer = AIOKafkaProducer(
            **self._kafka.client_options() | self._options,
            enable_idempotence=True,
            request_timeout_ms=_REQUEST_SECONDS * 1000,
            metadata_max_age_ms=METADATA_SECONDS * 1000,
        )
        await self._producer.start()

    async def _send_all(self, delivery: Delivery) -> None:
        sends = starmap(self._send, [(delivery, *each) for each in delivery.queues.items()])
        for outcome in await asyncio.gather(*sends, return_exceptions=True):
            if isinstance(outcome, BaseException):
                raise outcome

    async def _sort(self, delivery: Delivery) -> None:
        for to, records in (await self._sorted(delivery.unsorted)).items():
            queue = delivery.queues[to]
            queue.records[queue.sent : queue.sent] = records
        delivery.unsorted = []

    async def _sorted(
        self, writes: Sequence[TopicRecords]
    ) -> dict[TopicPartition, list[ProducerRecord]]:
        """Keep the input's partition number if both topics have as many; else go by the key."""
        topics = {each.topic for each in writes}
        topics |= {each.source.topic for each in writes if each.source}
        sizes = {topic: len(await self._producer.partitions_for(topic)) for topic in topics}
        queues: dict[tuple[str, int], list[ProducerRecord]] = defaultdict(list)
        for each in writes:
            size, source = sizes[each.topic], each.source
            home = source.partition if source else 0
            if source and size == sizes[source.topic] and home < size:
                queues[each.topic, home] += each.records
                continue
            hashed = partitions_for([record.key or b"" for record in each.records], size)
            for record, number in zip(each.records, hashed, strict=True):
                if record.key is None:
                    number = home % size if source else random.randrange(size)
                queues[each.topic, number].append(record)
        return {TopicPartition(*to): queue for to, queue in queues.items()}

    async def _send(self, delivery: Delivery, to: TopicPartition, queue: _Queue) -> None:
        topic = to.topic
        for record in queue.records if topic in self._need_keys else ():
            if record.key is None:
                record.key = secrets.token_hex(16).encode()
        while rest := queue.records[queue.sent :][: queue.most]:
            batch = RecordBatch(rest, self._batch_bytes[topic], bool(self._options))
            # A topic that was made again may have fewer partitions.
            number = to.partition % len(await self._producer.partitions_for(topic))
            try:
                if batch.size() > MOST_BATCH_BYTES:
                    raise MessageSizeTooLargeError
                await (await self._producer.send_batch(batch, topic, partition=number))
            except (MessageSizeTooLargeError, RecordListTooLargeError, InvalidRecord) as error:
                self._narrow(delivery, topic, queue, batch, error)
                raise SendAgain from None
            self._sent += batch.record_count()
            queue.sent += batch.record_count()

    def _narrow(
        self, delivery: Delivery, topic: str, queue: _Queue, batch: RecordBatch, error: KafkaError
    ) -> None:
        """One step toward the record that the topic refuses, which then makes way for another."""
        count, is_invalid = batch.record_count(), isinstance(error, InvalidRecord)
        refused = queue.records[queue.sent : queue.sent + count]
        if is_invalid and any(record.key is None for record in refused):
            log.warning('"%s" is compacted, so records that have no key get a random one', topic)
            self._need_keys.add(topic)
        elif count > 1 and is_invalid:
            queue.most = count // 2
        elif count > 1:
            self._batch_bytes[topic] = batch.size() // 2
        else:
            cause = "as invalid" if is_invalid else f"for its {batch.size():,} bytes"
            cause = f'the topic "{topic}" refuses a record {cause}'
            write = next(w for w in delivery.writes if any(r is refused[0] for r in w.records))
            if write.instead is None:
                raise NeedrateError(f"{cause}; raise its max.message.bytes, or check its settings")
            del queue.records[queue.sent]
            queue.most = None
            delivery.add(write.instead(refused[0], cause))
