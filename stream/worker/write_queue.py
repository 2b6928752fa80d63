"""Holds what requests produced until Kafka takes it, so that no answer waits for Kafka."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import suppress

from needrate.registry.troubles import NOTICE_SECONDS, Troubles
from needrate.stream.kafka.producer import Producer, TopicRecords
from needrate.stream.kafka.record_format import ProducerRecord

log = logging.getLogger(__name__)

MOST_BYTES = 32 << 20

_BYTES_BESIDE_A_VALUE = 500
_GATHER_SECONDS = 0.05
_FLUSH_SECONDS = 3


class WriteQueue:
    def __init__(
        self, producer: Producer, on_drop: Callable[[int], None], troubles: Troubles
    ) -> None:
        self._producer, self._on_drop = producer, on_drop
        self._loss = troubles.new("loss")
        self._waiting: dict[str, list[ProducerRecord]] = defaultdict(list)
        self._bytes = self._records = 0
        """Of what is waiting or on its way."""
        self._is_open = False
        self._sending: asyncio.Task[None] | None = None

    def add(self, by_topic: Mapping[str, list[ProducerRecord]]) -> None:
        """All of a request's records, or none."""
        size, count = _measure(by_topic)
        if self._bytes + size > MOST_BYTES:
            self._drop(count, "Kafka is not taking them fast enough")
            return
        self._bytes, self._records = self._bytes + size, self._records + count
        for topic, records in by_topic.items():
            self._waiting[topic] += records
        self._wake()

    def open(self) -> None:
        """Call this once the topics exist: a write would make some brokers create them."""
        self._is_open = True
        self._wake()

    async def close(self) -> None:
        if self._sending:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._sending, _FLUSH_SECONDS)
        if self._records:
            log.warning("Kafka did not get the last %d records of requests", self._records)
        await self._producer.close()

    def _wake(self) -> None:
        if self._is_open and (self._sending is None or self._sending.done()):
            self._sending = asyncio.create_task(self._send())

    async def _send(self) -> None:
        while self._waiting:
            await asyncio.sleep(_GATHER_SECONDS)
            taken, self._waiting = self._waiting, defaultdict(list)
            size, count = _measure(taken)
            await self._producer.deliver(
                [TopicRecords(None, *each, self._refused) for each in taken.items() if each[1]]
            )
            self._bytes, self._records = self._bytes - size, self._records - count

    def _refused(self, _: ProducerRecord, cause: str) -> list[TopicRecords]:
        self._drop(1, cause)
        return []

    def _drop(self, count: int, cause: str) -> None:
        self._on_drop(count)
        message = f"Requests are answered, but their records are being dropped: {cause}"
        self._loss.begin(message, NOTICE_SECONDS)


def _measure(by_topic: Mapping[str, list[ProducerRecord]]) -> tuple[int, int]:
    sizes = [
        len(record.key or b"") + len(record.value or b"") + _BYTES_BESIDE_A_VALUE
        for records in by_topic.values()
        for record in records
    ]
    return sum(sizes), len(sizes)
