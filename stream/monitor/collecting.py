"""Reads ratings and profiles from Kafka, for the table that `needrate collect` writes."""

from collections import Counter
from collections.abc import AsyncIterator, Collection, Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from itertools import repeat
from typing import Any

import msgspec

from needrate.models import Model
from needrate.registry.store import Registry
from needrate.rollout.join import Order
from needrate.scoring.decoding.decoder import ProfileDecoder
from needrate.scoring.decoding.keys import TEXT_KEY_HEADER, KeyIds, read_key
from needrate.scoring.decoding.mapping import FIELDS, SKIPPED, FieldMapping
from needrate.scoring.decoding.mapping_check import MappingCheck
from needrate.scoring.events import EnrichedEvent, ProfileEvent, Rejection
from needrate.store.customers import CustomerStore
from needrate.store.products import ProductStore
from needrate.stream.kafka.connection import lacks_right
from needrate.stream.kafka.producer import now_ms
from needrate.stream.kafka.records import Unreadable, milliseconds
from needrate.stream.kafka.scanning import Bookmark, scan
from needrate.stream.kafka.settings import Kafka, Topics
from needrate.stream.kafka.topics import describe

from .ratings import NOT_A_RATING, Feedback, FeedbackReader, Purchase, customer_of, is_rating
from .training_table import Collected, TableBuilder

_REASONS = {
    "NoCustomer": "with no customer id",
    "UnknownRating": "not on the model's scale",
    "Skipped": "skipped by --only",
}

_decode_enriched = msgspec.json.Decoder(EnrichedEvent).decode


class Collector:
    def __init__(
        self, model: Model, kafka: Kafka, topics: Topics, mapping: FieldMapping, registry: Registry
    ) -> None:
        self._mapping = replace(mapping, only_where_present=True)
        self._model, self._kafka, self._topics = model, kafka, topics
        self._customers, self._stored = CustomerStore(registry), ProductStore(registry).records
        self._forgotten: dict[str, int] = {}
        self._unread = Counter[str]()
        self._examples: dict[str, str] = {}
        """By the kind of record, why the first that could not be read was rejected."""
        self.check = MappingCheck(mapping, FIELDS)

    async def collect(self, since: datetime | None, bookmark: Bookmark | None = None) -> Collected:
        """Ratings behind a `bookmark` are never read again, so those with no visit are kept too."""
        ratings, rejected = await self._ratings(since, bookmark)
        table = TableBuilder(self._model, ratings, self._mapping, self._stored)
        optional = await describe(self._kafka, [self._topics.http_profiles, self._topics.enriched])
        existing = [name for name, topic in optional.items() if topic.partitions]
        hidden = [lacks_right("Read", "topic", n) for n, one in optional.items() if one.is_hidden]
        async for customer, order, event in self._profiles(existing):
            if order[0] > self._forgotten.get(customer, -1):
                table.add_visit(customer, order, event)
        if self._topics.enriched in existing:
            async for order, enriched in self._enriched():
                if order[0] > self._forgotten.get(enriched.customer_id, -1):
                    table.add_enriched(order, enriched)
        collected = table.build(needs_visits=not bookmark)
        notes = [*collected.notes, *(f"Visits may be missing: {error}" for error in hidden)]
        notes += [
            f"{kind} that can't be read: {self._unread[kind]:,}. For example: {example:.300}"
            for kind, example in self._examples.items()
        ]
        return replace(collected, left_out=rejected + collected.left_out, notes=notes)

    async def _ratings(
        self, since: datetime | None, bookmark: Bookmark | None
    ) -> tuple[list[Feedback], Counter[str]]:
        """The valid ones, and how many of the others there are for each reason."""
        mapping = replace(self._mapping, has_purchases=not self._topics.input_has_ratings)
        reader = FeedbackReader(self._model.document.ratings, mapping, self._topics, self.check)
        valid, rejected = [], Counter[str]()
        async for records in scan(
            self._kafka, self._topics.feedback_topic, "--feedback-topic", since, bookmark
        ):
            fetched = [one for part in records.values() for one in part]
            self.check.see(record.value for record in fetched if record.value)
            for rating in map(reader.read, fetched):
                if isinstance(rating, Feedback):
                    rating.time = min(rating.time or now_ms(), now_ms())
                    valid.append(rating)
                elif isinstance(rating, Purchase):
                    rejected["purchases, which have no rating"] += 1
                elif rating is not NOT_A_RATING:
                    rejected[_REASONS.get(rating.kind, "malformed")] += 1
                    if rating.kind not in _REASONS:
                        self._note_unread("Ratings", rating.message)
        self._forgotten = self._customers.forgotten(list({one.customer for one in valid}))
        kept = [one for one in valid if one.time > self._forgotten.get(one.customer, 0)]
        rejected["by customers who were forgotten"] = len(valid) - len(kept)
        return kept, +rejected

    async def _enriched(self) -> AsyncIterator[tuple[Order, EnrichedEvent]]:
        async for fetched in scan(self._kafka, self._topics.enriched, "--input-topic"):
            for source, records in fetched.items():
                for record in records:
                    with suppress(ValueError, TypeError):  # Another program shares the topic.
                        event = _decode_enriched(record.value)
                        yield (record.timestamp, record.offset, str(source)), event

    async def _profiles(
        self, existing: Collection[str]
    ) -> AsyncIterator[tuple[str, Order, ProfileEvent[Any]]]:
        """Those that have a customer id, each after that id and its place in time."""
        optional = {self._topics.http_profiles}.intersection(existing)
        decoder = ProfileDecoder(self._mapping)
        for topic in (self._topics.input_topic, *optional):
            async for fetched in scan(self._kafka, topic, "--input-topic"):
                for source, all_records in fetched.items():
                    records = [record for record in all_records if record.value is not None]
                    for record in all_records:
                        if isinstance(record, Unreadable):
                            self._note_unread("Visits", record.problem)
                    if topic == self._topics.feedback_topic:  # A flat rating passes for a profile.
                        records = [r for r in records if not is_rating(r.value, self._mapping)]
                    else:
                        self.check.see(record.value for record in records)
                    for customer, record, event in self._visits(decoder, topic, records):
                        order = milliseconds(record.timestamp), record.offset, str(source)
                        yield customer, order, event

    def _visits(
        self, decoder: ProfileDecoder, topic: str, records: list[Any]
    ) -> Iterator[tuple[str, Any, ProfileEvent[Any]]]:
        mapping, key_ids = self._mapping, list[KeyIds]()
        if paths := mapping.key_paths:
            # A worker wrote every key on its own topic, as text.
            own = [TEXT_KEY_HEADER] if topic == self._topics.http_profiles else None
            key_ids = [read_key(paths, record.key, own or record.headers) for record in records]
        events = decoder.decode_all([record.value for record in records], key_ids)
        for record, event, ids in zip(records, events, key_ids or repeat({}), strict=False):
            if isinstance(event, ProfileEvent) and (
                customer := customer_of(event.customer_id, record.key, ids, mapping, self.check)
            ):
                yield customer, record, event
            elif isinstance(event, Rejection) and event.kind != SKIPPED.kind:
                self._note_unread("Visits", event.message)

    def _note_unread(self, kind: str, why: str) -> None:
        self._unread[kind] += 1
        self._examples.setdefault(kind, why)
