"""Checks and creates topics."""

import logging
from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

from aiokafka.admin import NewTopic
from aiokafka.errors import TopicAlreadyExistsError, TopicAuthorizationFailedError, for_code

from needrate.models.errors import NeedrateError, suggest

from .connection import KafkaBlocked, admin, lacks_right
from .metadata import Metadata, Topic
from .settings import Kafka

log = logging.getLogger(__name__)

_LIKENESS = 0.9


@dataclass(frozen=True)
class Shape:
    partitions: int
    replicas: int


async def describe(kafka: Kafka, topics: Iterable[str]) -> dict[str, Topic]:
    with closing(Metadata(kafka)) as metadata:
        return await metadata.describe(topics)


async def require(kafka: Kafka, topic: str, flag: str) -> Topic:
    """One that is to be read. `flag` is the option that names it."""
    found = (await describe(kafka, [topic]))[topic]
    if found.is_hidden:
        raise lacks_right("Read", "topic", topic)
    if found.partitions:
        return found
    async with admin(kafka) as client:
        names = sorted(name for name in await client.list_topics() if not name.startswith("__"))
    hint = f" ({suggest(topic, names)})" if names else ""
    raise NeedrateError(f'Kafka has no topic "{topic}"; create it, or set {flag}{hint}')


async def create(client: Any, topic: str, shape: Shape | Topic) -> None:
    response = await client.create_topics([NewTopic(topic, shape.partitions, shape.replicas)])
    _, code, reason = response.topic_errors[0]
    if code and for_code(code).retriable:
        raise for_code(code)(reason)
    if code == TopicAuthorizationFailedError.errno:
        reason = "this user lacks the right Create on it"
    if code and code != TopicAlreadyExistsError.errno:
        raise KafkaBlocked(
            f'the topic "{topic}" is missing, and can\'t be created ({reason}); create it by hand'
        )


async def prepare_topics(
    kafka: Kafka, models: Sequence[str], flag: str, others: Sequence[str], right: str = "Write"
) -> None:
    """Create whichever of `others` are missing, shaped like the first of `models` that exists."""
    found = await describe(kafka, {*models, *others})
    shape = next((found[name] for name in models if found[name].partitions), None)
    shape = shape or await require(kafka, models[0], flag)
    for topic in others:
        if found[topic].is_hidden:
            raise lacks_right(right, "topic", topic)
        if not found[topic].partitions:
            async with admin(kafka) as client:
                strangers = set(await client.list_topics()) - found.keys()
                await create(client, topic, shape)
            log.info('Created the topic "%s" with %d partitions', topic, shape.partitions)
            if not topic.startswith(tuple(f"{name}." for name in found)):
                for meant in get_close_matches(topic, strangers, 1, _LIKENESS):
                    log.warning('"%s" is new and empty; did you mean "%s"?', topic, meant)
