"""Which model name a topic belongs to. Two on one topic would mix their shops."""

from collections.abc import Mapping

from needrate.common.errors import NeedrateError
from needrate.registry.documents import TOPICS_KEY
from needrate.registry.redis_client import RedisRefused, for_any_key, translated_errors
from needrate.registry.registry import Registry

from .heartbeats import running

_CLAIM = """
for at = 3, #ARGV do
  local owner = redis.call('HGET', KEYS[1], ARGV[at])
  if owner and owner ~= ARGV[1] and ARGV[2] == '' then return 0 end
end
for at = 3, #ARGV do redis.call('HSET', KEYS[1], ARGV[at], ARGV[1]) end
return 1
"""


class TopicTaken(NeedrateError):
    pass


def claim(registry: Registry, topics: Mapping[str, tuple[str, str]], take_over: bool) -> None:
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
            claim(registry, topics, take_over=False)
