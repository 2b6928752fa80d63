"""Waits for Kafka, and reports its outages and stalls."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

from aiokafka import TopicPartition
from aiokafka.errors import IllegalStateError, KafkaError

from needrate.common.errors import NeedrateError
from needrate.common.troubles import Trouble, Troubles, trying_again

from .connection import KafkaBlocked, KafkaUnavailable, admin, lacks_right
from .consumer import Consumer
from .kafka_settings import Kafka

_PROBE_SECONDS = 2

_LOOK_SECONDS = 2
_PATIENCE_SECONDS = 15


class KafkaWatch:
    """aiokafka rides out an outage by itself, but reports it a hundred times a second. This
    reports its start and its end.
    """

    def __init__(self, kafka: Kafka, troubles: Troubles) -> None:
        self._kafka, self._trouble = kafka, troubles.new("kafka", "Kafka answers")
        self.answers = False

    async def insist(
        self, attempt: Callable[[], Awaitable[None]], patience: type[Exception] = KafkaUnavailable
    ) -> None:
        """Try until Kafka is there and allows it."""
        await self._trouble.retry(attempt, (KafkaUnavailable, KafkaBlocked, patience), self._failed)
        self.answers = True

    def _failed(self, error: Exception) -> str:
        self.answers = isinstance(error, KafkaBlocked)
        return trying_again(error)

    async def keep_probing(self) -> None:
        """It also finds out if Kafka comes to refuse the login. aiokafka only logs that."""
        await self.insist(self._probe, NeedrateError)

    async def _probe(self) -> None:
        while True:
            answered = False
            try:
                async with admin(self._kafka) as client:
                    while True:
                        await client.describe_cluster()
                        answered = True
                        self.note_answer()
                        await asyncio.sleep(_PROBE_SECONDS)
            except KafkaUnavailable:
                # One broker that goes is no outage, so a fresh client gets a try first.
                if not answered:
                    raise

    def note_answer(self) -> None:
        self.answers = True
        self._trouble.end()


async def keep_watching(consumer: Consumer, trouble: Trouble) -> None:
    """Tells a consumer that is stalled from one that has nothing to read. Both get no records.

    It also keeps the lags true while the consumer's owner is too busy to fetch.
    """
    held: dict[tuple[TopicPartition, int], float] = {}
    while True:
        await asyncio.sleep(_LOOK_SECONDS)
        # An outage of Kafka is reported elsewhere, and a rebalance may come at any await.
        with suppress(NeedrateError, KafkaError, IllegalStateError, TimeoutError):
            async with asyncio.timeout(2 * _LOOK_SECONDS):
                cause = await _topic_fault(consumer) or await _stall(consumer, held)
            trouble.begin(cause) if cause else trouble.end()


async def _topic_fault(consumer: Consumer) -> str:
    for name, topic in (await consumer.metadata.describe(consumer.topic_names())).items():
        if topic.is_hidden:
            return str(lacks_right("Read", "topic", name))
        if not topic.partitions:
            return f'The topic "{name}" has been deleted; create it again'
        if parts := topic.leaderless:
            return f'Partition {parts[0]} of "{name}" has no leader; bring its brokers back'
    return ""


async def _stall(consumer: Consumer, held: dict[tuple[TopicPartition, int], float]) -> str:
    """`held` has since when an open transaction has held each partition at an offset."""
    ends = await consumer.end_offsets(list(consumer.assignment()))
    lags = {source: max(end - await consumer.position(source), 0) for source, end in ends.items()}
    consumer.lags, now = dict(lags), time.monotonic()
    since = {
        place: held.get(place, now)
        for place in ends.items()
        if (consumer.highwater(place[0]) or 0) > place[1]
    }
    held.clear()
    held |= since
    for (source, _), began in held.items():
        if now > began + _PATIENCE_SECONDS:
            return (
                f'An open transaction holds up partition {source.partition} of "{source.topic}";'
                " end its producer, or abort it with kafka-transactions.sh"
            )
    if any(lags.values()) and now > (consumer.empty_since or now) + _PATIENCE_SECONDS:
        return "Records are waiting, but Kafka sends none; check the brokers' logs and quotas"
    return ""
