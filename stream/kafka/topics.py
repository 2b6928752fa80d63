"""Checks and creates topics, and sets a new consumer group's starting place."""

import asyncio
import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from aiokafka import AIOKafkaClient, AIOKafkaConsumer, TopicPartition
from aiokafka.admin import NewTopic
from aiokafka.errors import (
    CommitFailedError,
    KafkaError,
    TopicAlreadyExistsError,
    UnknownTopicOrPartitionError,
    for_code,
)
from aiokafka.protocol.commit import OffsetFetchRequest

from needrate.models.errors import NeedrateError, suggest

from .connection import ACKNOWLEDGE_SECONDS, admin, opened
from .settings import Kafka, Start

log = logging.getLogger(__name__)

_COORDINATOR_TRIES = 15
_GROUP_COORDINATOR = 0


class _PlainClient(AIOKafkaClient):  # type: ignore[misc]
    """Sends any request. It starts and stops under the names that the other clients use."""

    start, stop = AIOKafkaClient.bootstrap, AIOKafkaClient.close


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


async def prepare_topics(
    kafka: Kafka, models: Sequence[str], flag: str, others: Sequence[str]
) -> None:
    """Create whichever of `others` are missing, shaped like the first of `models` that exists."""
    async with admin(kafka) as client:
        existing = await shapes(client)
        shape = require(next(filter(existing.get, models), models[0]), existing, flag)
        for topic in others:
            if topic not in existing:
                await create(client, topic, shape)
                log.info('Created the topic "%s" with %d partitions', topic, shape.partitions)


async def prepare_group(kafka: Kafka, group: str, topics: Sequence[str], start: Start) -> None:
    """Say how large a new group's backlog is, or from `latest`, commit offsets that skip it.

    After this, a partition with no offset is always read from its start. So one that is added
    later, or whose offset the broker fails to give, is replayed and never skipped.
    """
    async with opened(_PlainClient(**kafka.client_options()), kafka) as client:
        if await _has_offsets(client, group, topics):
            return
    async with admin(kafka) as client:
        existing = await shapes(client)
        if not existing.keys() >= set(topics):  # It was created a moment ago.
            raise UnknownTopicOrPartitionError
    partitions = [TopicPartition(t, n) for t in topics for n in range(existing[t].partitions)]
    consumer = AIOKafkaConsumer(**kafka.client_options(), group_id=group, enable_auto_commit=False)
    async with opened(consumer, kafka), asyncio.timeout(ACKNOWLEDGE_SECONDS):
        consumer.assign(partitions)
        ends = await consumer.end_offsets(partitions)
        backlog = sum(ends.values()) - sum((await consumer.beginning_offsets(partitions)).values())
        if start == "latest":
            with suppress(CommitFailedError):  # Another worker has just started the group.
                await consumer.commit(ends)
        action = "skips" if start == "latest" else "starts with"
        log.info('The new group "%s" %s a backlog of %s events', group, action, f"{backlog:,}")


async def _has_offsets(client: Any, group: str, topics: Sequence[str]) -> bool:
    """aiokafka's own calls take a coordinator that is still loading to mean "none"."""
    for patience in range(_COORDINATOR_TRIES, -1, -1):
        try:
            coordinator = await client.coordinator_lookup(_GROUP_COORDINATOR, group)
            response = await client.send(coordinator, OffsetFetchRequest(group, None))
            if response.error_code:
                raise for_code(response.error_code)(f'the group "{group}"')
            break
        except KafkaError as error:
            if not error.retriable or not patience:
                raise
            await asyncio.sleep(0.2)
    return any(topic in topics and offsets for topic, offsets in response.topics)
