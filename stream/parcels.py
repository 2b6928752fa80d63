"""From fetched records to the predictions and dead letters that they yield."""

import time
from typing import Any

from aiokafka import TopicPartition

from needrate.scoring.events import Rejection, encode
from needrate.scoring.score import Deployed, RawEvent, score

from .outbox import Headers, Outgoing, Parcel
from .settings import WorkerSettings

Records = dict[TopicPartition, list[Any]]

_ERROR_HEADER = "__connect.errors."


def parcels_for(records: Records, deployed: Deployed, settings: WorkerSettings) -> list[Parcel]:
    events = {
        source: [record for record in fetched if record.value is not None]
        for source, fetched in records.items()
    }
    raw_events = [
        RawEvent(record.value, f"{topic}:{partition}:{record.offset}", record.key)
        for (topic, partition), fetched in events.items()
        for record in fetched
    ]
    results = iter(score(raw_events, deployed, settings.reasons))
    now_ms = int(time.time() * 1000)
    parcels = []
    for source, fetched in events.items():
        predictions, dead_letters = [], []
        for record, result in zip(fetched, results, strict=False):
            if isinstance(result, Rejection):
                dead_letters.append(_dead_letter(source, record, result))
            else:
                predictions.append(Outgoing(record.key, encode(result), []))
        parcels.append(Parcel(source, settings.topics.output_topic, predictions, now_ms))
        parcels.append(Parcel(source, settings.topics.dead_letters, dead_letters, now_ms))
    return [parcel for parcel in parcels if parcel.records]


def _dead_letter(source: TopicPartition, record: Any, rejection: Rejection) -> Outgoing:
    """The original record, with the headers that Kafka Connect's tools know."""
    cause = {
        "topic": source.topic,
        "partition": source.partition,
        "offset": record.offset,
        "exception.class.name": rejection.kind,
        "exception.message": rejection.message,
    }
    added: Headers = [(_ERROR_HEADER + name, str(text).encode()) for name, text in cause.items()]
    return Outgoing(record.key, record.value, [*record.headers, *added])
