"""Dead letters: the original record, with the headers that Kafka Connect's tools know."""

from typing import Any

from aiokafka import TopicPartition

from needrate.scoring.batch import Message
from needrate.scoring.events import Rejection
from needrate.stream.kafka.producer import now_ms
from needrate.stream.kafka.record_format import Headers, ProducerRecord, encode_headers

UNREADABLE = "UnreadableRecord"

_PREFIX = "__connect.errors."


def dead_letter(source: TopicPartition, message: Message, rejection: Rejection) -> ProducerRecord:
    def headers(text: str) -> Headers:
        cause = {
            "topic": source.topic,
            "partition": source.partition,
            "offset": message.number,
            "exception.class.name": rejection.kind,
            "exception.message": text,
        }
        return [(_PREFIX + name, str(value).encode()) for name, value in cause.items()]

    value = (message.content or None) if rejection.kind == UNREADABLE else message.content
    too_large = f"{rejection.message} (too large for this topic; read it at its offset)"
    return ProducerRecord(
        message.key,
        value,
        encode_headers([*message.headers, *headers(rejection.message)]),
        now_ms(),
        if_too_large=ProducerRecord(
            b"%d" % message.number, b"", encode_headers(headers(too_large)), now_ms()
        ),
    )


def origin_of(place: TopicPartition, letter: Any) -> tuple[TopicPartition, int]:
    """Where a dead letter's record first was; if it does not say, where it is now."""
    headers = dict(letter.headers)
    try:
        topic, partition, offset = (headers[_PREFIX + n] for n in ("topic", "partition", "offset"))
        return TopicPartition(topic.decode(), abs(int(partition))), int(offset)
    except (KeyError, AttributeError, TypeError, ValueError):
        return place, letter.offset
