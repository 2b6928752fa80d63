"""Dead letters: the original record, with the headers that Kafka Connect's tools know."""

import zlib
from typing import Any

from aiokafka import TopicPartition

from needrate.scoring.batch import Message
from needrate.stream.kafka.producer import TopicRecords, now_ms
from needrate.stream.kafka.record_format import Headers, ProducerRecord, encode_headers

UNREADABLE = "UnreadableRecord"

_PREFIX = "__connect.errors."
_RECORD_ID = "needrate.record.id"
_LONGEST_MESSAGE = 2000


def dead_letters(source: TopicPartition, topic: str, messages: list[Message]) -> TopicRecords:
    """One that its topic refuses keeps only the headers that say where to find it."""
    records = [_letter(source, message) for message in messages]

    def without_content(refused: ProducerRecord, _: str) -> list[TopicRecords]:
        message = messages[next(at for at, letter in enumerate(records) if letter is refused)]
        headers = _cause(source, message, " (too large for this topic; read it at its offset)")
        record = ProducerRecord(b"%d" % message.number, b"", encode_headers(headers), now_ms())
        return [TopicRecords(source, topic, [record])]

    return TopicRecords(source, topic, records, without_content)


def _letter(source: TopicPartition, message: Message) -> ProducerRecord:
    assert message.rejection
    value = (message.content or None) if message.rejection.kind == UNREADABLE else message.content
    headers = encode_headers([*message.headers, *_cause(source, message)])
    return ProducerRecord(message.key, value, headers, now_ms())


def _cause(source: TopicPartition, message: Message, remark: str = "") -> Headers:
    assert message.rejection
    cause = {
        "topic": source.topic,
        "partition": source.partition,
        "offset": message.number,
        "exception.class.name": message.rejection.kind,
        "exception.message": message.rejection.message[:_LONGEST_MESSAGE] + remark,
    }
    headers = {_PREFIX + name: value for name, value in cause.items()}
    headers[_RECORD_ID] = message.record_id
    return [(name, str(value).encode(errors="replace")) for name, value in headers.items()]


def record_id_of(source: TopicPartition, letter: Any) -> str:
    """Give it the letter at its first place. If it names no id, its content must tell it apart."""
    if named := dict(letter.headers).get(_RECORD_ID):
        return str(named.decode(errors="replace"))
    checksum = zlib.crc32((letter.key or b"") + (letter.value or b""))
    return f"{source.topic}:{source.partition}:{letter.offset}:{checksum:08x}"


def origin_of(place: TopicPartition, letter: Any) -> tuple[TopicPartition, int]:
    """Where a dead letter's record first was; if it does not say, where it is now."""
    headers = dict(letter.headers)
    try:
        topic, partition, offset = (headers[_PREFIX + n] for n in ("topic", "partition", "offset"))
        return TopicPartition(topic.decode(), abs(int(partition))), int(offset)
    except (KeyError, AttributeError, TypeError, ValueError):
        return place, letter.offset
