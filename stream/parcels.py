"""From fetched records to the predictions and dead letters that they yield."""

import time
from typing import Any

from aiokafka import TopicPartition

from needrate.scoring.events import MAX_PREDICTION_BYTES, Rejection, encode
from needrate.scoring.score import Deployed, RawEvent, score

from .letters import dead_letter
from .metrics import Metrics
from .outbox import Headers, Outgoing, Parcel
from .records import Gap, Records, Unreadable
from .settings import WorkerSettings

_TRACE_HEADERS = ("traceparent", "tracestate")
_LONGEST_TRACE_HEADER = 1024


def cloud_event_headers(name: str) -> Headers:
    """For CloudEvents' binary mode: all but `ce_id`."""
    return [
        ("ce_specversion", b"1.0"),
        ("ce_source", f"/needrate/{name}".encode()),
        ("ce_type", b"needrate.prediction"),
        ("content-type", b"application/json"),
    ]


class Packer:
    def __init__(self, settings: WorkerSettings, metrics: Metrics) -> None:
        self._settings = settings
        self._metrics = metrics

    def parcels(self, records: Records, deployed: Deployed) -> list[Parcel]:
        events: Records = {}
        letters: dict[TopicPartition, list[Outgoing]] = {}
        for source, fetched in records.items():
            events[source] = [record for record in fetched if record.value is not None]
            letters[source] = []
            if len(events[source]) < len(fetched):
                letters[source] = self._without_values(source, fetched)
        raw_events = [
            RawEvent(record.value, f"{topic}:{partition}:{record.offset}", record.key)
            for (topic, partition), fetched in events.items()
            for record in fetched
        ]
        results = iter(score(raw_events, deployed, self._settings.reasons, self._metrics.observe))

        topics, now_ms = self._settings.topics, int(time.time() * 1000)
        shared = cloud_event_headers(deployed.name)
        parcels = []
        for source, fetched in events.items():
            predictions = []
            for record, result in zip(fetched, results, strict=False):
                if isinstance(result, Rejection):
                    letters[source].append(self._rejected(source, record, result))
                elif len(value := encode(result)) > MAX_PREDICTION_BYTES:
                    letters[source].append(self._rejected(source, record, _too_large(value)))
                else:
                    headers = [*shared, ("ce_id", result.event_id.encode())]
                    if record.headers:
                        headers += _traces(record.headers)
                    predictions.append(Outgoing(record.key, value, headers))
            self._metrics.predictions.inc(len(predictions))
            parcels.append(Parcel(source, topics.output_topic, predictions, now_ms))
            parcels.append(Parcel(source, topics.dead_letters, letters[source], now_ms))
        self._metrics.events.inc(len(raw_events))
        return [parcel for parcel in parcels if parcel.records]

    def _without_values(self, source: TopicPartition, fetched: list[Any]) -> list[Outgoing]:
        letters = []
        for record in fetched:
            if isinstance(record, Unreadable):
                rejection = Rejection("UnreadableRecord", record.problem)
                letters.append(self._rejected(source, record, rejection))
                self._metrics.events.inc()
            elif isinstance(record, Gap):
                self._metrics.lost.inc(record.lost)
            elif record.value is None:
                self._metrics.skipped.labels("tombstone").inc()
        return letters

    def _rejected(self, source: TopicPartition, record: Any, rejection: Rejection) -> Outgoing:
        self._metrics.reject(rejection, f"{source.topic}:{source.partition}:{record.offset}")
        return dead_letter(source, record, rejection)


def _traces(headers: Headers) -> Headers:
    return [
        (name.lower(), value)
        for name, value in dict(headers).items()
        if name.lower() in _TRACE_HEADERS and value and len(value) <= _LONGEST_TRACE_HEADER
    ]


def _too_large(value: bytes) -> Rejection:
    return Rejection(
        "PredictionTooLarge",
        f"its prediction has {len(value)} bytes, and the limit is {MAX_PREDICTION_BYTES}; lower"
        " its `top`, or --reasons",
    )
