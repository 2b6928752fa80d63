"""Checks and creates topics, and sets a new consumer group's starting place."""

import logging
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.admin import NewTopic
from aiokafka.errors import CommitFailedError, TopicAlreadyExistsError, for_code

from needrate.models.errors import NeedrateError, suggest

from .connection import admin, opened
from .settings import Kafka, WorkerSettings

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Shape:
    partitions: int
    replicas: int


async def shapes(client: Any) -> dict[str, Shape]:
    """Asks for all topics, because asking for one by name makes some brokers create it."""
    return {
        topic["topic"]: Shape(len(topic["partitions"]), len(topic["partitions"][0]["replicas"]))
        for topic in await client.describe_topics()
        if topic["partitions"] and not topic["is_internal"]
    }


def require(topic: str, existing: dict[str, Shape], flag: str) -> Shape:
    if topic not in existing:
        hint = f" ({suggest(topic, sorted(existing))})" if existing else ""
        raise NeedrateError(f'Kafka has no topic "{topic}"; create it, or set {flag}{hint}')
    return existing[topic]


async def create(client: Any, topic: str, shape: Shape) -> None:
    response = await client.create_topics([NewTopic(topic, shape.partitions, shape.replicas)])
    _, code, reason = response.topic_errors[0]
    if code and for_code(code).retriable:
        raise for_code(code)(reason)
    if code and code != TopicAlreadyExistsError.errno:
        raise NeedrateError(f'can\'t create the topic "{topic}" ({reason}); create it by hand')


async def prepare_topics(settings: WorkerSettings) -> Shape:
    """Create the topics that a worker writes to, shaped like its input. Gives that shape."""
    topics = settings.topics
    async with admin(settings.kafka) as client:
        existing = await shapes(client)
        shape = require(topics.input_topic, existing, "--input-topic")
        for topic in (topics.output_topic, topics.dead_letters):
            if topic not in existing:
                await create(client, topic, shape)
                log.info('Created the topic "%s" with %d partitions', topic, shape.partitions)
    return shape


async def prepare_group(kafka: Kafka, group: str, topic: str, shape: Shape, latest: bool) -> None:
    """Say how large a new group's backlog is, or with `latest` commit offsets that skip it.

    After this, a partition with no offset is always read from its start. So one that is added
    later, or whose offset the broker fails to give, is replayed and never skipped.
    """
    partitions = [TopicPartition(topic, number) for number in range(shape.partitions)]
    consumer = AIOKafkaConsumer(**kafka.client_options(), group_id=group, enable_auto_commit=False)
    async with opened(consumer, kafka):
        consumer.assign(partitions)
        if any([await consumer.committed(partition) is not None for partition in partitions]):
            return
        ends = await consumer.end_offsets(partitions)
        backlog = sum(ends.values()) - sum((await consumer.beginning_offsets(partitions)).values())
        if latest:
            with suppress(CommitFailedError):  # Another worker has just started the group.
                await consumer.commit(ends)
        action = "skips" if latest else "starts with"
        log.info('The new group "%s" %s a backlog of %s events', group, action, f"{backlog:,}")
