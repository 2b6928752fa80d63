"""Keeps two model names from sharing a topic by accident."""

import asyncio
from collections.abc import Mapping

from needrate.common.errors import NeedrateError
from needrate.common.troubles import Troubles
from needrate.registry.redis_client import RedisUnavailable
from needrate.registry.registry import Registry
from needrate.stream.kafka.kafka_settings import (
    CUSTOMER_TOPIC,
    FEEDBACK_TOPIC,
    INPUT_TOPIC,
    PRODUCT_TOPIC,
    Kafka,
)
from needrate.stream.kafka.topics import describe

from .claims import TopicTaken, claim

_DEFAULTS = {
    INPUT_TOPIC: "--input-topic",
    FEEDBACK_TOPIC: "--feedback-topic",
    CUSTOMER_TOPIC: "--customer-topic",
    PRODUCT_TOPIC: "--product-topic",
}
_SECONDS_BETWEEN_CLAIMS = 10


class Ownership:
    """`written` are never shared, and are given with their options. Of the topics that a shop
    `feeds`, it may share those that it has named itself.
    """

    def __init__(
        self,
        kafka: Kafka,
        registry: Registry,
        written: Mapping[str, str],
        feeds: list[str],
        troubles: Troubles,
    ) -> None:
        self._kafka, self._registry, self._trouble = kafka, registry, troubles.new("joins")
        self._options = {
            **written,
            **{name: _DEFAULTS[name] for name in feeds if name in _DEFAULTS},
        }

    async def claim(self, take_over: bool = False) -> None:
        """Raises TopicTaken. While Redis is away, nothing is known against it."""
        if not self._options:
            return
        found = await describe(self._kafka, self._options)
        topics = {
            name: (found[name].id, option)
            for name, option in self._options.items()
            if found[name].partitions
        }
        try:
            await asyncio.to_thread(claim, self._registry, topics, take_over)
        except RedisUnavailable:
            return

    async def keep_claiming(self) -> None:
        """A wipe of Redis ends a claim, and so does a topic that is made again."""
        while True:
            await asyncio.sleep(_SECONDS_BETWEEN_CLAIMS)
            try:
                await self.claim()
                self._trouble.end()
            except TopicTaken as error:
                self._trouble.begin(str(error))
            except NeedrateError:  # That is reported by those who need the server more.
                continue
