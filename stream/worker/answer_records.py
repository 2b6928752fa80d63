"""Answers as Kafka records. Those of predictions are CloudEvents, in binary mode."""

from collections.abc import Iterable

from aiokafka.record.util import decode_varint

from needrate.events.types import MAX_PREDICTION_BYTES, Rejection
from needrate.scoring.batch import Message
from needrate.stream.kafka.fetched import SCHEMA_HEADERS, VISIT_TIME_HEADER
from needrate.stream.kafka.producer import now_ms
from needrate.stream.kafka.record_format import (
    Headers,
    ProducerRecord,
    encode_headers,
    sized,
    varint,
)

from .metrics import Metrics

JSON_TYPE = b"application/json"
TRACE_HEADERS = ("traceparent", "tracestate")
_CARRIED_ON = (*TRACE_HEADERS, SCHEMA_HEADERS[0])
_LONGEST_TRACE_HEADER = 1024


def prediction_records(messages: Iterable[Message], name: str) -> list[ProducerRecord]:
    """Of the messages that were answered. One whose answer is too large is rejected here."""
    shared = [
        ("ce_specversion", b"1.0"),
        ("ce_source", f"/needrate/{name}".encode()),
        ("ce_type", b"needrate.prediction"),
        ("content-type", JSON_TYPE),
    ]
    between = sized(VISIT_TIME_HEADER.encode())
    empty = encode_headers([*shared, ("ce_id", b""), (VISIT_TIME_HEADER, b"")])
    before_id = empty.removesuffix(sized(b"") + between + sized(b""))
    scored_ms = now_ms()
    records = []
    for message in messages:
        if message.rejection is not None:
            continue
        if len(message.output) > MAX_PREDICTION_BYTES:
            message.rejection = _too_large(message.output)
            continue
        # Not its event_id, which a shop may reuse, and which a new topic's records repeat.
        event_id = (message.record_id or message.origin).encode()
        if message.arm == "shadow":
            event_id += b":shadow"
        time = b"%d" % (message.timestamp or scored_ms)
        if message.headers and (traces := _traces(message.headers)):
            headers = encode_headers(
                [*shared, ("ce_id", event_id), (VISIT_TIME_HEADER, time), *traces]
            )
        else:
            headers = b"".join(
                (before_id, varint(len(event_id)), event_id, between, varint(len(time)), time)
            )
        records.append(ProducerRecord(message.key, message.output, headers, scored_ms))
    return records


def shadow_records(messages: Iterable[Message], name: str) -> list[ProducerRecord]:
    twins = [served.shadow for served in messages if served.shadow and served.rejection is None]
    return prediction_records(twins, name)


def id_of(prediction: ProducerRecord) -> str:
    rest = prediction.headers.partition(sized(b"ce_id"))[2]
    size, start = decode_varint(bytearray(rest))
    return rest[start : start + size].decode()


def _traces(headers: Headers) -> Headers:
    return [
        (name.lower(), value)
        for name, value in dict(headers).items()
        if name.lower() in _CARRIED_ON and value and len(value) <= _LONGEST_TRACE_HEADER
    ]


def _too_large(value: bytes) -> Rejection:
    return Rejection(
        "PredictionTooLarge",
        f"its prediction has {len(value)} bytes, and the limit is {MAX_PREDICTION_BYTES}; lower"
        " its `top`, or --reasons",
    )


def enriched_records(messages: Iterable[Message], metrics: Metrics) -> list[ProducerRecord]:
    """Of the attributes that events were scored with. `collect` reads them."""
    records, scored_ms = [], now_ms()
    for message in messages:
        if len(message.enriched) > MAX_PREDICTION_BYTES:
            metrics.dropped.inc(message.rejection is None)
        elif message.enriched and message.rejection is None:
            headers = encode_headers(
                [(VISIT_TIME_HEADER, b"%d" % (message.timestamp or scored_ms))]
            )
            records.append(ProducerRecord(message.key, message.enriched, headers, scored_ms))
    return records
