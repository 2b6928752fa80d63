"""Reads what a topic holds now, once through, without joining a group."""

import time
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from datetime import datetime

from aiokafka import TopicPartition

from .connection import KafkaUnavailable, opened
from .consumer import Consumer
from .fetched import Gap, Records, Unreadable, milliseconds, offset_field
from .kafka_settings import Kafka
from .topics import require

_SILENCE_SECONDS = 15

Places = dict[TopicPartition, int]


@dataclass
class Bookmark:
    """How far a topic has been read. A scan starts there, and moves it on."""

    offsets: dict[str, int]
    warnings: list[str] = field(default_factory=list)

    def move(self, topic: str, topic_id: str, oldest: Places, ends: Places) -> Places:
        """Gives where it was, or else the oldest offsets that are left."""
        fields = {part: offset_field(part, topic_id) for part in ends}
        read = {part: self.offsets.get(name, 0) for part, name in fields.items()}
        if self.offsets and self.offsets.keys().isdisjoint(fields.values()):
            self.warnings.append(
                f'"{topic}" is a new topic, so its forerunner\'s last records may be lost'
            )
        if lost := sum(max(oldest[part] - read[part], 0) for part in ends):
            self.warnings.append(
                f'retention deleted {lost:,} records of "{topic}" before they were collected'
            )
        self.offsets |= {fields[part]: end for part, end in ends.items()}
        return {part: min(max(read[part], oldest[part]), ends[part]) for part in ends}


async def scan(
    kafka: Kafka,
    topic: str,
    flag: str,
    since: datetime | None = None,
    bookmark: Bookmark | None = None,
) -> AsyncIterator[Records]:
    """Yields records that have a value, or are Unreadable. The option `flag` names the topic.

    Kafka's own search by time would skip records whose time is in another unit, or missing.
    """
    shape = await require(kafka, topic, flag)
    partitions = [TopicPartition(topic, number) for number in range(shape.partitions)]
    since_ms = max(int(since.timestamp() * 1000), 0) if since else 0
    async with opened(Consumer(kafka), kafka) as consumer:
        consumer.assign(partitions)
        ends = await consumer.end_offsets(partitions)
        starts = await consumer.beginning_offsets(partitions)
        await consumer.identify()
        if bookmark:
            starts = bookmark.move(topic, shape.id, starts, ends)
        for partition, start in starts.items():
            consumer.seek(partition, start)
        unread = {partition for partition in partitions if starts[partition] < ends[partition]}
        heard = time.monotonic()
        while unread:
            fetched = await consumer.fetch()
            if fetched:
                unread -= {
                    part for part, got in fetched.items() if got[-1].offset + 1 >= ends[part]
                }
                yield {
                    part: [
                        record
                        for record in got
                        if not isinstance(record, Gap) and record.offset < ends[part]
                        if isinstance(record, Unreadable)
                        or (
                            record.value is not None
                            and (milliseconds(record.timestamp) or since_ms) >= since_ms
                        )
                    ]
                    for part, got in fetched.items()
                }
                heard = time.monotonic()
            elif consumer.epoch or time.monotonic() > heard + _SILENCE_SECONDS:
                raise KafkaUnavailable(f'Kafka stopped sending "{topic}"; run this again')
