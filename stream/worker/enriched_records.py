"""Records of the attributes that events were scored with. `collect` reads them."""

from collections.abc import Iterable

from needrate.events.types import MAX_PREDICTION_BYTES
from needrate.scoring.batch import Message
from needrate.stream.kafka.fetched import VISIT_TIME_HEADER
from needrate.stream.kafka.producer import now_ms
from needrate.stream.kafka.record_format import ProducerRecord, encode_headers

from .metrics import Metrics


def enriched_records(messages: Iterable[Message], metrics: Metrics) -> list[ProducerRecord]:
    scored_ms = now_ms()
    answered = [message for message in messages if message.enriched and message.rejection is None]
    records = [
        ProducerRecord(
            message.key, message.enriched, _headers(message.timestamp or scored_ms), scored_ms
        )
        for message in answered
        if len(message.enriched) <= MAX_PREDICTION_BYTES
    ]
    if len(records) < len(answered):
        metrics.dropped.inc(len(answered) - len(records))
    return records


def _headers(visit_time: int) -> bytes:
    return encode_headers([(VISIT_TIME_HEADER, b"%d" % visit_time)])
