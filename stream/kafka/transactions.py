"""Exactly-once output: what a partition's events produced commits together with their offset.

aiokafka can't tie a transaction to a group's generation, so each input partition has a
transactional id of its own. Whoever writes for a partition does this, in this order:

1. Takes its id. That fences every earlier holder, and settles their last transaction.
2. Reads its committed offset, which nobody else can now move.
3. Commits the outputs of the events from that offset on, with no gap.

After any failure it starts again at 1, if the partition is still its own. The offset then tells
whether the failed transaction was committed, must be repeated, or was overtaken by another worker.
"""

import asyncio
from collections.abc import Callable, Collection, Sequence

from aiokafka import OffsetAndMetadata, TopicPartition
from aiokafka.errors import KafkaError

from needrate.common.troubles import Troubles

from .connection import KafkaUnavailable
from .groups import Offsets, committed_offsets
from .kafka_settings import Kafka
from .producer import RECORDS_PER_PRODUCER, Delivery, Producer, Recode, TopicRecords

_TRANSACTION_SECONDS = 30
_OPEN_SECONDS = 12
_HEARTBEATS_SECONDS = 1.5


class _Overtaken(Exception):
    pass


class _PartitionWriter(Producer):
    is_held: Callable[[], bool]
    committed: OffsetAndMetadata | None
    _end: OffsetAndMetadata

    def __init__(
        self,
        kafka: Kafka,
        troubles: Troubles,
        recode: Recode | None,
        group: str,
        source: TopicPartition,
    ) -> None:
        super().__init__(kafka, troubles, recode)
        self._group, self._source = group, source
        self._options = {
            "transactional_id": f"{group}.{source.topic}.{source.partition}",
            "transaction_timeout_ms": _TRANSACTION_SECONDS * 1000,
        }
        self._has_failed = False

    async def fence_others(self) -> None:
        await self.close()
        self._has_failed = False
        await self._connect(Delivery([], []))

    async def commit(self, writes: list[TopicRecords], end: OffsetAndMetadata) -> bool:
        self._end = end
        try:
            await self._deliver(Delivery(writes, list(writes)))
        except _Overtaken:
            self._trouble.end()
            await self.close()
            return False
        self.committed = end
        return True

    async def _attempt(self, delivery: Delivery) -> None:
        try:
            is_fresh = self._producer is None or self._sent > RECORDS_PER_PRODUCER
            if not is_fresh or await self._resume(delivery):
                await self._transact(delivery)
        except (KafkaError, AssertionError) as error:  # aiokafka asserts a transaction's state.
            self._has_failed = True
            raise error if isinstance(error, KafkaError) else KafkaError(repr(error)) from None

    async def _resume(self, delivery: Delivery) -> bool:
        """Gives False if the delivery turns out to have been committed."""
        if self._has_failed:  # Long enough for a worker that was frozen to hear of a rebalance.
            await asyncio.sleep(_HEARTBEATS_SECONDS)
        if not self.is_held():
            raise _Overtaken
        await self._connect(delivery)
        self._has_failed = False
        found = (await committed_offsets(self._kafka, self._group)).get(self._source)
        if found not in (self.committed, self._end):
            raise _Overtaken
        return bool(found != self._end)

    async def _transact(self, delivery: Delivery) -> None:
        await self._sort(delivery)
        for queue in delivery.queues.values():
            queue.sent = 0
        await self._producer.begin_transaction()
        await self._send_all(delivery)
        await self._producer.send_offsets_to_transaction({self._source: self._end}, self._group)
        await self._producer.commit_transaction()


class Transactions:
    def __init__(
        self, kafka: Kafka, group: str, troubles: Troubles, recode: Recode | None = None
    ) -> None:
        self._kafka, self._group, self._troubles, self._recode = kafka, group, troubles, recode
        self._writers: dict[TopicPartition, _PartitionWriter] = {}
        self._open: set[TopicPartition] = set()

    async def open(
        self, sources: Collection[TopicPartition], is_held: Callable[[], bool]
    ) -> Offsets:
        """Gives the offsets to go on from. `is_held` says if these are still this worker's."""
        await self.close()
        for source in set(sources) - self._writers.keys():
            shared = self._kafka, self._troubles, self._recode, self._group
            self._writers[source] = _PartitionWriter(*shared, source)
        writers = [self._writers[source] for source in sources]
        fences = (asyncio.wait_for(writer.fence_others(), _OPEN_SECONDS) for writer in writers)
        for outcome in await asyncio.gather(*fences, return_exceptions=True):
            if isinstance(outcome, TimeoutError) or type(outcome) is KafkaError:
                raise KafkaUnavailable(
                    "Kafka starts no transaction; check that it has as many brokers as its"
                    " transaction.state.log.replication.factor"
                )
            if outcome:
                raise outcome
        committed = await committed_offsets(self._kafka, self._group)
        for source, writer in zip(sources, writers, strict=True):
            writer.committed, writer.is_held = committed.get(source), is_held
        self._open = set(sources)
        return committed

    async def commit(self, writes: Sequence[TopicRecords], ends: Offsets) -> bool:
        """Gives False if a partition was overtaken. Nothing is written for it until `open`."""

        async def commit(source: TopicPartition) -> None:
            outputs = [each for each in writes if each.source == source]
            if not await self._writers[source].commit(outputs, ends[source]):
                self._open.discard(source)

        await asyncio.gather(*map(commit, self._open.intersection(ends)))
        return self._open >= ends.keys()

    async def close(self) -> None:
        self._open = set()
        await asyncio.gather(*(writer.close() for writer in self._writers.values()))
