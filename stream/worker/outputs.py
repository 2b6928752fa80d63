"""From fetched records, through the pipeline, to the predictions and dead letters to write."""

import time
from collections.abc import AsyncIterator, Callable, Mapping
from itertools import groupby
from operator import attrgetter
from typing import Any

from aiokafka import TopicPartition
from msgspec.structs import replace

from needrate.common.troubles import NOTICE_SECONDS
from needrate.events.decoding.interaction_decoder import OWN_SHAPE_HEADER
from needrate.events.decoding.limits import NEEDS_REGISTRY
from needrate.events.decoding.mapping import SKIPPED
from needrate.events.decoding.mapping_check import (
    ENOUGH_EVENTS,
    PROFILE_FIELDS,
    MappingCheck,
    MappingLog,
)
from needrate.events.decoding.shared_topic import SKIPPED_RATING
from needrate.events.ids import key_text
from needrate.events.types import Rejection
from needrate.recommend.recommender import SLICE_SECONDS
from needrate.scoring.batch import Deployed, Message, Recall
from needrate.scoring.pipeline import Pipeline
from needrate.stream.kafka.fetched import (
    SCHEMA_HEADERS,
    Gap,
    Handled,
    Records,
    Transcoded,
    Unreadable,
)
from needrate.stream.kafka.producer import TopicRecords
from needrate.stream.kafka.record_format import ProducerRecord

from .answer_records import enriched_records, prediction_records, shadow_records
from .dead_letters import UNREADABLE, dead_letters
from .metrics import Metrics
from .worker_settings import WorkerSettings

_TOMBSTONE = Rejection("Skipped", "its value is null")
_GAP = Rejection("Skipped", "no record has this offset")
_SKIPS = {_GAP: None, _TOMBSTONE: "tombstone", SKIPPED: "only", SKIPPED_RATING: "feedback"}

RecordIds = Callable[[TopicPartition, list[Any]], list[str]]


def ids_in(topic_ids: Mapping[str, str]) -> RecordIds:
    """The time tells records apart where topics have no ids, or a log has lost its end."""

    def record_ids(source: TopicPartition, records: list[Any]) -> list[str]:
        place = f"{topic_ids.get(source.topic) or source.topic}:{source.partition}"
        return [f"{place}:{each.offset}:{getattr(each, 'timestamp', 0)}" for each in records]

    return record_ids


class RecordScorer:
    def __init__(
        self,
        settings: WorkerSettings,
        metrics: Metrics,
        recall: Recall | None = None,
        check: MappingCheck | None = None,
    ) -> None:
        self._topics, self._metrics = settings.topics, metrics
        mapping, self._writes_enriched = settings.mapping, settings.writes_enriched
        self._pipeline = Pipeline(
            settings.options,
            mapping,
            metrics.observe,
            recall,
            may_degrade=False,
            shared=settings.shared,
        )
        self._has_schemas = settings.kafka.schemas is not None
        self._has_key_paths = bool(mapping.key_paths)
        self.check = check or MappingLog(mapping, PROFILE_FIELDS)

    async def score(
        self,
        records: Records,
        deployed: Deployed,
        record_ids: RecordIds,
        budget: Callable[[], float] = lambda: SLICE_SECONDS,
    ) -> AsyncIterator[Handled[TopicRecords]]:
        """A slice at a time. Raises StoreUnread if the rest must wait."""
        sources = {f"{source.topic}:{source.partition}": source for source in records}
        messages = [
            Message(
                record.value,
                place,
                record.offset,
                record.key,
                record.headers,
                record_id,
                record.timestamp,
            )
            if record.value is not None
            else self._without_value(record, place, record_id)
            for place, source in sources.items()
            for record, record_id in zip(
                records[source], record_ids(source, records[source]), strict=True
            )
        ]
        for message in messages if self._topics.input_has_ratings else ():
            if OWN_SHAPE_HEADER in message.headers:
                message.rejection = SKIPPED_RATING
        originals = {
            place: {
                record.offset: record.original
                for record in records[source]
                if type(record) is Transcoded
            }
            if self._has_schemas
            else {}
            for place, source in sources.items()
        }
        began = time.perf_counter()
        async for part in self._pipeline.stream(messages, deployed, budget):
            self._check_mapping(part)
            handled = Handled[TopicRecords]([], {})
            for place, group in groupby(part, attrgetter("place")):
                source, from_source = sources[place], list(group)
                if originals[place]:
                    _restore(from_source, originals[place])
                handled.results.extend(self._outputs(source, from_source, deployed))
                handled.ends[source] = from_source[-1].number + 1
            for message in part:  # Freed now, their memory is still in the cache for the next.
                message.event = None
            self._metrics.batch_seconds.observe(time.perf_counter() - began)
            yield handled
            began = time.perf_counter()

    def _check_mapping(self, messages: list[Message]) -> None:
        if self._has_key_paths:
            for message in messages:
                if message.key_misfits and message.key and message.event:
                    self._metrics.unread_keys.inc()
                    self.check.see_misfit(message.key)
        else:
            # After the first events, one of each slice will do, and costs next to nothing.
            for message in messages[: max(ENOUGH_EVENTS - self.check.events, 1)]:
                key, event = message.key, message.event
                if key and event and event.customer_id == key_text(key):
                    self.check.see_text_key(key)
        self.check.see(message.content for message in messages if message.content)

    def _without_value(self, record: Any, place: str, record_id: str) -> Message:
        if isinstance(record, Unreadable):
            cause = Rejection(UNREADABLE, record.problem)
            return Message(
                record.saved or b"",
                place,
                record.offset,
                record.key,
                record.headers,
                record_id,
                rejection=cause,
            )
        if isinstance(record, Gap):
            self._metrics.lost.inc(record.lost)
            return Message(b"", place, record.offset, rejection=_GAP)
        return Message(b"", place, record.offset, rejection=_TOMBSTONE)

    def _outputs(
        self, source: TopicPartition, messages: list[Message], deployed: Deployed
    ) -> list[TopicRecords]:
        metrics, topics = self._metrics, self._topics
        predictions, rejected = prediction_records(messages, deployed.name), []
        events = len(messages)
        for message in messages if len(predictions) < len(messages) else ():
            if (rejection := message.rejection) is None:
                continue
            events -= rejection in (_GAP, _TOMBSTONE)
            if rejection.kind == "NotJson" and SCHEMA_HEADERS[1] in dict(message.headers):
                rejection = message.rejection = Rejection(
                    "NotJson", NEEDS_REGISTRY.format("a header")
                )
            if rejection not in _SKIPS:
                metrics.reject(rejection, message.origin)
                rejected.append(message)
            elif cause := _SKIPS[rejection]:
                metrics.skipped.labels(cause).inc()
        metrics.events.inc(events)
        metrics.predictions.inc(len(predictions))
        metrics.health.note_events(events)

        def as_dead_letter(refused: ProducerRecord, cause: str) -> list[TopicRecords]:
            answered = [message for message in messages if message.rejection is None]
            message = next(m for m, r in zip(answered, predictions, strict=True) if r is refused)
            rejection = Rejection("PredictionRefused", f"{cause}; shorten its key and its ids")
            metrics.reject(rejection, message.origin)
            letter = replace(message, rejection=rejection)
            return [dead_letters(source, topics.dead_letters, [letter])]

        shadows = shadow_records(messages, deployed.name) if deployed.rollout else []
        metrics.note_trials(messages, deployed)
        enriched = enriched_records(messages, metrics) if self._writes_enriched else []
        writes = [
            TopicRecords(source, topics.output_topic, predictions, as_dead_letter),
            dead_letters(source, topics.dead_letters, rejected),
            TopicRecords(source, topics.shadow, shadows, self._drop),
            TopicRecords(source, topics.enriched, enriched, self._drop),
        ]
        return [each for each in writes if each.records]

    def _drop(self, _: ProducerRecord, cause: str) -> list[TopicRecords]:
        """What only rollouts and `collect` read must not hold up predictions."""
        self._metrics.dropped.inc()
        self._metrics.health.troubles.loss.begin(f"A record is dropped: {cause}", NOTICE_SECONDS)
        return []


def _restore(messages: list[Message], originals: dict[int, Any]) -> None:
    """Outputs go under the key as it came, and a dead letter has the value as it came."""
    for message in messages:
        if original := originals.get(message.number):
            message.key, message.content = original.key, original.value
