"""What a consumer hands over, and when it happened."""

from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from aiokafka import TopicPartition
from msgspec import Struct

from .record_format import Headers

T = TypeVar("T")

SCHEMA_HEADERS = "__key_schema_id", "__value_schema_id"

Records = dict[TopicPartition, list[Any]]
"""Each has an `offset` and a `value`. All but a Gap have a `key`, `headers` and `timestamp`."""

VISIT_TIME_HEADER = "needrate_visit_time"
"""The profile event's timestamp, as text. What a worker writes is dated when it scored."""
CLOCK_MS = 1000
"""How far apart well-kept clocks may be."""


class Gap(Struct):
    """Offsets up to this one hold nothing to read. Retention deleted `lost` of them unread."""

    offset: int
    lost: int = 0
    value: None = None


class Unreadable(Struct):
    """What could be saved of a record, or a batch of them, that can't be decoded."""

    offset: int
    problem: str
    key: bytes | None = None
    saved: bytes | None = None
    value: None = None
    headers: Headers = ()


class Transcoded(Struct, gc=False):
    """A record whose key or value named a schema, and is now JSON. A string key is its text."""

    offset: int
    key: bytes | None
    value: bytes | None
    headers: Headers
    timestamp: int
    original: Any


@dataclass(frozen=True)
class Handled(Generic[T]):
    """What some records yielded, and the offsets to commit once that has been delivered."""

    results: list[T]
    ends: dict[TopicPartition, int]


def milliseconds(timestamp: int) -> int:
    """Producers also give Kafka seconds, microseconds or nanoseconds, or -1 for no time.

    >>> {milliseconds(1_900_000_000 * 1000**n) for n in range(4)}, milliseconds(-1)
    ({1900000000000}, 0)
    """
    while timestamp >= 10**14:
        timestamp //= 1000
    return max(timestamp * 1000 if timestamp < 10**11 else timestamp, 0)


def offset_field(source: TopicPartition, topic_id: str) -> str:
    """The name under which Redis keeps how far a partition has been read."""
    return ":".join(filter(None, ["offset", source.topic, str(source.partition), topic_id]))


def visit_ms(record: Any) -> int:
    """Of a prediction or an enriched record. 0 if the visit had no time, or an impossible one."""
    if (stated := dict(record.headers).get(VISIT_TIME_HEADER)) is None:
        return int(record.timestamp)
    visited = milliseconds(int(stated[:20])) if stated.isdigit() else 0
    return visited if visited <= record.timestamp + CLOCK_MS else 0
