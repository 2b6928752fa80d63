"""A consumer that reads only committed records, and never skips any silently."""

import asyncio
import logging
from contextlib import suppress
from typing import Any

from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.errors import (
    IllegalStateError,
    KafkaTimeoutError,
    NoOffsetForPartitionError,
    OffsetOutOfRangeError,
)

from .private.fetcher import as_stored
from .records import Gap, Records
from .settings import METADATA_SECONDS, Kafka

log = logging.getLogger(__name__)

_FETCH_RECORDS = 3500
_FETCH_BYTES = 8 << 20

Lags = dict[TopicPartition, int | None]
"""How many offsets remain in each partition, as of the broker's last answer, if any."""


class Consumer(AIOKafkaConsumer):  # type: ignore[misc]
    def __init__(self, kafka: Kafka, **options: Any) -> None:
        super().__init__(
            **kafka.client_options(),
            enable_auto_commit=False,
            auto_offset_reset="none",
            isolation_level="read_committed",
            metadata_max_age_ms=METADATA_SECONDS * 1000,
            fetch_max_bytes=_FETCH_BYTES,
            value_deserializer=as_stored,
            **options,
        )
        self.lags: Lags = {}
        self.revokes = 0
        """Whoever listens for rebalances counts them here."""
        self._rewinding: dict[TopicPartition, asyncio.Task[None]] = {}

    async def fetch(self) -> Records:
        """Waits up to a second. A partition with no usable offset is read from its start."""
        self.resume(*self.paused())
        try:
            records: Records = await self.getmany(timeout_ms=1000, max_records=_FETCH_RECORDS)
        except NoOffsetForPartitionError as error:
            # Not awaited: each partition would wait behind the others' long polls.
            if (partition := error.args[0]) not in self._rewinding:
                self._rewinding[partition] = asyncio.create_task(self._rewind(partition))
            return {}
        except OffsetOutOfRangeError as error:
            with suppress(IllegalStateError, KafkaTimeoutError):  # It will be raised again.
                return await self._resume(*error.args[0].popitem())
            return {}
        self.lags = {partition: await self._lag(partition) for partition in self.assignment()}
        if records and not any(self.lags.values()):
            # A fetch sent now would return the very next record, and hold up all that follow it.
            self.pause(*self.assignment())
        return records

    async def _lag(self, partition: TopicPartition) -> int | None:
        """Never yields to the loop, where a rebalance could overtake the records just fetched."""
        end = self.last_stable_offset(partition)
        if end is None or partition in self._rewinding:
            return None
        return max(end - await self.position(partition), 0)

    async def _rewind(self, partition: TopicPartition) -> None:
        try:
            with suppress(IllegalStateError):  # It has moved to another worker.
                await self.seek_to_beginning(partition)
        finally:
            del self._rewinding[partition]

    async def _resume(self, partition: TopicPartition, wanted: int) -> Records:
        revokes = self.revokes
        oldest = (await self.beginning_offsets([partition]))[partition]
        if self.revokes != revokes:
            return {}
        self.seek(partition, oldest)
        place = f'partition {partition.partition} of "{partition.topic}"'
        if wanted >= oldest:
            log.warning("%s ends before offset %d, so it is read from its start", place, wanted)
            return {}
        log.error(
            "Retention deleted offsets %d to %d of %s before they were read; keep the topic"
            " longer, or run more workers",
            *(wanted, oldest - 1, place),
        )
        return {partition: [Gap(oldest - 1, lost=oldest - wanted)]}
