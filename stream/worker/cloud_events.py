"""Prediction events as Kafka records, in the binary mode of CloudEvents."""

from collections.abc import Iterable, Sequence

from needrate.scoring.batch import Message
from needrate.scoring.events import MAX_PREDICTION_BYTES, Rejection
from needrate.stream.kafka.producer import Headers, ProducerRecord, now_ms

TRACE_HEADERS = ("traceparent", "tracestate")
_LONGEST_TRACE_HEADER = 1024


def prediction_records(messages: Iterable[Message], name: str) -> list[ProducerRecord]:
    """Of the messages that were answered. One whose answer is too large is rejected here."""
    version, kind = ("ce_specversion", b"1.0"), ("ce_type", b"needrate.prediction")
    source = "ce_source", f"/needrate/{name}".encode()
    content_type, scored_ms = ("content-type", b"application/json"), now_ms()
    records = []
    for message in messages:
        if message.rejection is not None:
            continue
        if len(message.output) > MAX_PREDICTION_BYTES:
            message.rejection = _too_large(message.output)
            continue
        event_id = "ce_id", message.event.event_id.encode()
        headers: Headers = [version, source, kind, content_type, event_id]
        if message.headers:
            headers += _traces(message.headers)
        records.append(ProducerRecord(message.key, message.output, headers, scored_ms))
    return records


def shadow_records(messages: Iterable[Message], name: str) -> list[ProducerRecord]:
    twins = [one.shadow for one in messages if one.shadow and one.rejection is None]
    return prediction_records(twins, name)


def _traces(headers: Sequence[tuple[str, bytes | None]]) -> Headers:
    return [
        (name.lower(), value)
        for name, value in dict(headers).items()
        if name.lower() in TRACE_HEADERS and value and len(value) <= _LONGEST_TRACE_HEADER
    ]


def _too_large(value: bytes) -> Rejection:
    return Rejection(
        "PredictionTooLarge",
        f"its prediction has {len(value)} bytes, and the limit is {MAX_PREDICTION_BYTES}; lower"
        " its `top`, or --reasons",
    )
