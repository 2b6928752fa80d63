"""Which model name a topic belongs to. Two on one topic would mix their shops."""

import asyncio
from collections.abc import Mapping

from needrate.common.errors import NeedrateError
from needrate.common.troubles import Troubles
from needrate.registry.documents import TOPICS_KEY
from needrate.registry.redis_client import (
    RedisRefused,
    RedisUnavailable,
    for_any_key,
    translated_errors,
)
from needrate.registry.registry import Registry
from needrate.stream.kafka.kafka_settings import (
    CUSTOMER_TOPIC,
    FEEDBACK_TOPIC,
    INPUT_TOPIC,
    PRODUCT_TOPIC,
    Kafka,
)
from needrate.stream.kafka.topics import describe

from .heartbeats import running

_DEFAULTS = {
    INPUT_TOPIC: "--input-topic",
    FEEDBACK_TOPIC: "--feedback-topic",
    CUSTOMER_TOPIC: "--customer-topic",
    PRODUCT_TOPIC: "--product-topic",
}
_SECONDS_BETWEEN_CLAIMS = 10

_CLAIM = """
for at = 3, #ARGV do
  local owner = redis.call('HGET', KEYS[1], ARGV[at])
  if owner and owner ~= ARGV[1] and ARGV[2] == '' then return 0 end
end
for at = 3, #ARGV do redis.call('HSET', KEYS[1], ARGV[at], ARGV[1]) end
return 1
"""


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
            await asyncio.to_thread(_claim, self._registry, topics, take_over)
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


class TopicTaken(NeedrateError):
    pass


def _claim(registry: Registry, topics: Mapping[str, tuple[str, str]], take_over: bool) -> None:
    """`topics` has each one's id in Kafka, and its option. Raises TopicTaken."""
    if not topics:
        return
    fields = {topic: f"{topic}:{topic_id}" for topic, (topic_id, _) in topics.items()}
    with translated_errors(registry.client):
        shards = for_any_key(registry.client)
        owners = dict(zip(topics, shards.hmget(TOPICS_KEY, list(fields.values())), strict=True))
    taken = {
        topic: owner.decode()
        for topic, owner in owners.items()
        if owner and owner.decode() != registry.name
    }
    for topic, owner in taken.items():
        is_running = bool(running(registry.sibling(owner)))
        if is_running or not take_over:
            options = sorted({topics[name][1] for name in taken})
            raise TopicTaken(
                f'the topic "{topic}" belongs to the model "{owner}", and "{registry.name}" would'
                f" mix with it; give it topics of its own with {', '.join(options)}. To replace"
                f' "{owner}", stop its workers and monitors, and add --take-over'
            )
    if taken or not all(owners.values()):
        try:
            with translated_errors(registry.client):
                arguments = registry.name, "yes" * bool(taken), *fields.values()
                is_claimed = shards.eval(_CLAIM, 1, TOPICS_KEY, *arguments)
        except RedisRefused:  # A worker may be allowed only to read. Its monitor claims for it.
            return
        if not is_claimed:
            _claim(registry, topics, take_over=False)
