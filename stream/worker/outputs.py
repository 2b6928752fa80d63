"""From fetched records to the predictions and dead letters that they yield."""

from collections.abc import Sequence
from typing import Any

from aiokafka import TopicPartition

from needrate.scoring.events import MAX_PREDICTION_BYTES, PredictionEvent, Rejection, encode
from needrate.scoring.mapping import SKIPPED
from needrate.scoring.score import Deployed, RawEvent, Result, Scorer
from needrate.stream.kafka.private.fetcher import Gap, Records, Unreadable
from needrate.stream.kafka.producer import Headers, ProducerRecord, TopicRecords, now_ms

from .dead_letters import dead_letter
from .metrics import Metrics
from .settings import WorkerSettings

TRACE_HEADERS = ("traceparent", "tracestate")
_LONGEST_TRACE_HEADER = 1024


def addressed(
    records: Sequence[Any], results: Sequence[Result | None], name: str, scored_ms: int
) -> tuple[list[ProducerRecord], list[tuple[Any, Rejection]]]:
    """Each prediction as a CloudEvent under its record's key, and each record that was rejected."""
    shared: Headers = [
        ("ce_specversion", b"1.0"),
        ("ce_source", f"/needrate/{name}".encode()),
        ("ce_type", b"needrate.prediction"),
        ("content-type", b"application/json"),
    ]
    predictions, rejected = [], []
    for record, result in zip(records, results, strict=True):
        if type(result) is not PredictionEvent:
            if isinstance(result, Rejection):
                rejected.append((record, result))
        elif len(value := encode(result)) > MAX_PREDICTION_BYTES:
            rejected.append((record, _too_large(value)))
        else:
            headers = [*shared, ("ce_id", result.event_id.encode())]
            if record.headers:
                headers += _traces(record.headers)
            predictions.append(ProducerRecord(record.key, value, headers, scored_ms))
    return predictions, rejected


class Packer:
    def __init__(self, settings: WorkerSettings, metrics: Metrics) -> None:
        self._settings = settings
        self._metrics = metrics
        self._scorer = Scorer(settings.reasons, settings.mapping, metrics.observe)

    def parcels(self, records: Records, deployed: Deployed) -> list[TopicRecords]:
        events: Records = {}
        letters: dict[TopicPartition, list[ProducerRecord]] = {}
        raw_events: list[RawEvent] = []
        for source, fetched in records.items():
            events[source] = kept = [record for record in fetched if record.value is not None]
            letters[source] = [] if len(kept) == len(fetched) else self._empty(source, fetched)
            place = f"{source.topic}:{source.partition}"
            raw_events += [RawEvent(one.value, place, one.offset, one.key) for one in kept]
        results = self._scorer.score(raw_events, deployed)
        shadows = self._scorer.shadow(raw_events, results, deployed)
        self._metrics.events.inc(len(raw_events))

        topics, scored_ms, start = self._settings.topics, now_ms(), 0
        parcels = []
        for source, fetched in events.items():
            own, start = slice(start, start + len(fetched)), start + len(fetched)
            predictions, rejected = addressed(fetched, results[own], deployed.name, scored_ms)
            self._metrics.predictions.inc(len(predictions))
            for record, rejection in rejected:
                if rejection is SKIPPED:
                    self._metrics.skipped.labels("only").inc()
                else:
                    letters[source].append(self._rejected(source, record, rejection))
            parcels.append(TopicRecords(source, topics.output_topic, predictions))
            parcels.append(TopicRecords(source, topics.dead_letters, letters[source]))
            if shadows:
                predictions, _ = addressed(fetched, shadows[own], deployed.name, scored_ms)
                parcels.append(TopicRecords(source, topics.shadow, predictions))
        return [parcel for parcel in parcels if parcel.records]

    def _empty(self, source: TopicPartition, fetched: list[Any]) -> list[ProducerRecord]:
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

    def _rejected(
        self, source: TopicPartition, record: Any, rejection: Rejection
    ) -> ProducerRecord:
        self._metrics.reject(rejection, f"{source.topic}:{source.partition}:{record.offset}")
        return dead_letter(source, record, rejection)


def _traces(headers: Headers) -> Headers:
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
