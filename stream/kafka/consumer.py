"""A consumer that reads only committed records, and never skips any silently."""

import asyncio
import math
import time
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.errors import (
    IllegalStateError,
    KafkaError,
    KafkaTimeoutError,
    NoOffsetForPartitionError,
    OffsetOutOfRangeError,
)

from needrate.common.errors import NeedrateError
from needrate.common.troubles import NOTICE_SECONDS, Troubles
from needrate.stream.schemas.client import RegistryUnavailable

from .destinations import remade
from .fetched import Gap, Records
from .kafka_settings import METADATA_SECONDS, Kafka
from .metadata import Metadata
from .private.fetcher import as_stored

if TYPE_CHECKING:
    from .transcoding import Transcoder

_FETCH_RECORDS = 3500
_FETCH_BYTES = 8 << 20
_IDENTIFY_SECONDS = 1
_LULL_SECONDS = 0.2

Lags = dict[TopicPartition, int | None]
"""How many offsets remain in each partition, as of the broker's last answer, if any."""


def transcoder_for(kafka: Kafka, update_topics: Collection[str] = ()) -> "Transcoder | None":
    if kafka.schemas is None:
        return None
    from .transcoding import Transcoder  # Its libraries are an extra.

    return Transcoder(kafka.schemas, update_topics)


class Consumer(AIOKafkaConsumer):  # type: ignore[misc]
    def __init__(
        self,
        kafka: Kafka,
        troubles: Troubles | None = None,
        *,
        update_topics: Collection[str] = (),
        **options: Any,
    ) -> None:
        """A record on `update_topics` changes only the fields that it has."""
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
        self.epoch = 0
        """It rises whenever positions stop being valid: its owner must then set them again."""
        self.topic_ids: dict[str, str] = {}
        """Those that the positions are in."""
        self.empty_since: float | None = None
        """Since when fetches have brought nothing."""
        self.metadata = Metadata(kafka)
        self._is_patient, troubles = bool(troubles), troubles or Troubles()
        self._loss, self._transcoder = troubles.loss, transcoder_for(kafka, update_topics)
        self._no_schemas = troubles.new("schemas", "The Schema Registry answers")
        self._identified = self._last_records = -math.inf
        self._rewinding: dict[TopicPartition, asyncio.Task[None]] = {}

    async def stop(self) -> None:
        self.metadata.close()
        await super().stop()

    async def fetch(self) -> Records:
        """Waits up to a second. A partition with no usable offset is read from its start."""
        epoch, records = self.epoch, await self._fetch()
        self.empty_since = None if records else self.empty_since or time.monotonic()
        # A topic can be made again within any lull, and these records be from the new one.
        is_after_lull = records and time.monotonic() > self._last_records + _LULL_SECONDS
        if is_after_lull or time.monotonic() > self._identified + _IDENTIFY_SECONDS:
            with suppress(NeedrateError, TimeoutError):  # A later look will put this right.
                await asyncio.wait_for(self.identify(), _IDENTIFY_SECONDS)
            self._identified = time.monotonic()
        if records:
            self._last_records = time.monotonic()
        if records and self._transcoder:
            records = await self._transcoded(self._transcoder, records, epoch)
        return records if self.epoch == epoch else {}

    async def _transcoded(self, transcoder: "Transcoder", records: Records, epoch: int) -> Records:
        try:
            records = await transcoder.transcode(records)
        except RegistryUnavailable as error:
            if not self._is_patient:
                raise
            self._no_schemas.begin(f"{error}; trying again")
            if self.epoch == epoch:
                await self.start_at({source: got[0].offset for source, got in records.items()})
            await asyncio.sleep(_IDENTIFY_SECONDS)
            return {}
        self._no_schemas.end()
        return records

    async def identify(self) -> None:
        """An offset in a deleted topic would skip the first records of its successor."""
        for name, topic in (await self.metadata.describe(self.topic_names())).items():
            if topic.partitions and self.topic_ids.setdefault(name, topic.id) != topic.id:
                self.topic_ids = self.topic_ids | {name: topic.id}
                self.epoch += 1
                self._loss.begin(remade(name), NOTICE_SECONDS, occasion=topic.id)

    def topic_names(self) -> set[str]:
        return {*self.subscription(), *(source.topic for source in self.assignment())}

    async def start_at(self, offsets: Mapping[TopicPartition, int | None]) -> None:
        """None is a partition's start."""
        for source in self.assignment() & offsets.keys():
            if (offset := offsets[source]) is None:
                self._rewind_soon(source)
            else:
                self.seek(source, offset)
        await asyncio.sleep(0)  # So that each rewind has begun.

    async def _fetch(self) -> Records:
        self.resume(*self.paused())
        try:
            records: Records = await self.getmany(timeout_ms=1000, max_records=_FETCH_RECORDS)
        except NoOffsetForPartitionError as error:
            self._rewind_soon(error.args[0])
            return {}
        except OffsetOutOfRangeError as error:
            with suppress(
                IllegalStateError, KafkaTimeoutError, NeedrateError
            ):  # It will be raised again.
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

    def _rewind_soon(self, partition: TopicPartition) -> None:
        """Not awaited: each partition would wait behind the others' long polls."""

        async def rewind() -> None:
            try:
                # It has moved to another worker, or else the rewind goes on in the background.
                with suppress(IllegalStateError, KafkaError, TimeoutError):
                    await self.seek_to_beginning(partition)
            finally:
                if self._rewinding.get(partition) is asyncio.current_task():
                    del self._rewinding[partition]

        self._rewinding[partition] = asyncio.create_task(rewind())

    async def _resume(self, partition: TopicPartition, wanted: int) -> Records:
        epoch = self.epoch
        oldest = (await self.beginning_offsets([partition]))[partition]
        await self.identify()
        if self.epoch != epoch:
            return {}
        self.seek(partition, oldest)
        place = f'partition {partition.partition} of "{partition.topic}"'
        if wanted >= oldest:
            self._loss.begin(
                f"Kafka has lost records: {place} ends before offset {wanted}, so it is read from"
                " its start. Check its replication, and unclean.leader.election.enable",
                NOTICE_SECONDS,
            )
            return {}
        self._loss.begin(
            f"Retention deleted offsets {wanted} to {oldest - 1} of {place} before they were read;"
            " keep the topic longer, or run more workers",
            NOTICE_SECONDS,
        )
        return {partition: [Gap(oldest - 1, lost=oldest - wanted)]}
