"""A consumer group's committed offsets, and where a new group starts."""

import asyncio
import logging
from collections.abc import Sequence
from contextlib import suppress

from aiokafka import AIOKafkaClient, AIOKafkaConsumer, OffsetAndMetadata, TopicPartition
from aiokafka.errors import (
    CommitFailedError,
    GroupAuthorizationFailedError,
    KafkaError,
    UnknownTopicOrPartitionError,
    for_code,
)
from aiokafka.protocol.commit import OffsetFetchRequest

from .connection import ACKNOWLEDGE_SECONDS, explain, lacks_right, opened
from .kafka_settings import Kafka, Start
from .topics import describe

log = logging.getLogger(__name__)

Offsets = dict[TopicPartition, OffsetAndMetadata]

_COORDINATOR_TRIES = 15
_GROUP_COORDINATOR = 0
_MARK = "topic-id:"


class _PlainClient(AIOKafkaClient):  # type: ignore[misc]
    """Sends any request. It starts and stops under the names that the other clients use."""

    start, stop = AIOKafkaClient.bootstrap, AIOKafkaClient.close


def marked(offset: int, topic_id: str) -> OffsetAndMetadata:
    """An offset means nothing in a topic that has since been made again, so it says whose it is."""
    return OffsetAndMetadata(offset, topic_id and _MARK + topic_id)


def fits(committed: OffsetAndMetadata, topic_id: str) -> bool:
    return not (topic_id and committed.metadata.startswith(_MARK)) or (
        committed.metadata == _MARK + topic_id
    )


async def committed_offsets(kafka: Kafka, group: str) -> Offsets:
    """aiokafka's own calls take a coordinator that is still loading to mean "none"."""
    client = _PlainClient(**kafka.client_options(), request_timeout_ms=ACKNOWLEDGE_SECONDS * 1000)
    async with opened(client, kafka):
        for patience in range(_COORDINATOR_TRIES, -1, -1):
            try:
                coordinator = await client.coordinator_lookup(_GROUP_COORDINATOR, group)
                response = await client.send(coordinator, OffsetFetchRequest(group, None))
                if response.error_code:
                    raise for_code(response.error_code)(f'the group "{group}"')
                break
            except GroupAuthorizationFailedError:
                raise lacks_right("Read", "group", group) from None
            except KafkaError as error:
                if not error.retriable or not patience:
                    raise
                await asyncio.sleep(0.2)
    return {
        TopicPartition(topic, partition): OffsetAndMetadata(offset, metadata or "")
        for topic, partitions in response.topics
        for partition, offset, metadata, _ in partitions
        if offset >= 0
    }


async def prepare_group(kafka: Kafka, group: str, topics: Sequence[str], start: Start) -> None:
    """Say how large a new group's backlog is, or from `latest`, commit offsets that skip it.

    After this, a partition with no offset is always read from its start. So one that is added
    later, or whose offset the broker fails to give, is replayed and never skipped.
    """
    if any(source.topic in topics for source in await committed_offsets(kafka, group)):
        return
    found = await describe(kafka, topics)
    if not all(topic.partitions for topic in found.values()):  # It was created a moment ago.
        raise explain(UnknownTopicOrPartitionError(), kafka)
    partitions = [TopicPartition(t, n) for t in topics for n in range(found[t].partitions)]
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
