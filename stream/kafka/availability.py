"""Waits for Kafka, and reports its outages."""

import asyncio
from collections.abc import Awaitable, Callable

from needrate.common.errors import NeedrateError
from needrate.common.troubles import Troubles, trying_again

from .connection import KafkaBlocked, KafkaUnavailable, admin
from .kafka_settings import Kafka

_PROBE_SECONDS = 2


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
