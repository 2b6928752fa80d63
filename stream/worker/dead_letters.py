"""Dead letters: the original record, with the headers that Kafka Connect's tools know."""

from typing import Any

from aiokafka import TopicPartition

from needrate.scoring.events import Rejection
from needrate.stream.kafka.private.fetcher import Unreadable
from needrate.stream.kafka.producer import Headers, ProducerRecord, now_ms

_PREFIX = "__connect.errors."


def dead_letter(source: TopicPartition, record: Any, rejection: Rejection) -> ProducerRecord:
    def headers(message: str) -> Headers:
        cause = {
            "topic": source.topic,
            "partition": source.partition,
            "offset": record.offset,
            "exception.class.name": rejection.kind,
            "exception.message": message,
        }
        return [(_PREFIX + name, str(text).encode()) for name, text in cause.items()]

    value, own = (
        (record.saved, []) if isinstance(record, Unreadable) else (record.value, record.headers)
    )
    too_large = f"{rejection.message} (too large for this topic; read it at its offset)"
    return ProducerRecord(
        record.key,
        value,
        [*own, *headers(rejection.message)],
        now_ms(),
        if_too_large=ProducerRecord(b"%d" % record.offset, b"", headers(too_large), now_ms()),
    )


def origin_of(place: TopicPartition, letter: Any) -> tuple[TopicPartition, int]:
    """Where a dead letter's record first was; if it does not say, where it is now."""
    headers = dict(letter.headers)
    try:
        topic, partition, offset = (headers[_PREFIX + n] for n in ("topic", "partition", "offset"))
        return TopicPartition(topic.decode(), abs(int(partition))), int(offset)
    except (KeyError, AttributeError, TypeError, ValueError):
        return place, letter.offset
