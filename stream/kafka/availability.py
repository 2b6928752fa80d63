"""Waits for Kafka, and reports its outages."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

from .connection import KafkaUnavailable, admin
from .settings import Kafka

log = logging.getLogger(__name__)

_PROBE_SECONDS = 2


class KafkaWatch:
    """aiokafka rides out an outage by itself, but reports it a hundred times a second. This
    reports its start and its end.
    """

    def __init__(self, kafka: Kafka) -> None:
        self._kafka = kafka
        self.answers: bool | None = None

    async def insist(self, attempt: Callable[[], Awaitable[None]]) -> None:
        """Try until Kafka is there."""
        while True:
            try:
                await attempt()
            except KafkaUnavailable as error:
                self._note(error)
                await asyncio.sleep(1)
            else:
                return self._note(None)

    async def keep_probing(self) -> None:
        """Raises NeedrateError if Kafka comes to refuse the login. aiokafka only logs that."""
        await self.insist(self._probe)

    async def _probe(self) -> None:
        while True:
            answered = False
            try:
                async with admin(self._kafka) as client:
                    while True:
                        await client.describe_cluster()
                        answered = True
                        self._note(None)
                        await asyncio.sleep(_PROBE_SECONDS)
            except KafkaUnavailable:
                # One broker that goes is no outage, so a fresh client gets a try first.
                if not answered:
                    raise

    def _note(self, trouble: KafkaUnavailable | None) -> None:
        if trouble and self.answers is not False:
            log.warning("%s; trying again", trouble)
        elif self.answers is False and not trouble:
            log.info("Kafka answers")
        self.answers = trouble is None
