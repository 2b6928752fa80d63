"""Reads what customers did, and their profiles, from Kafka, for `collect` and `retrain`."""

from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Callable, Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from itertools import repeat
from typing import Any, TypeVar

import msgspec
from aiokafka import TopicPartition

from needrate.common.troubles import Troubles
from needrate.events.decoding.decoder import ProfileDecoder
from needrate.events.decoding.interaction_decoder import IGNORED_KIND, OWN_SHAPE_HEADER
from needrate.events.decoding.mapping import FIELDS, SKIPPED, FieldMapping
from needrate.events.decoding.mapping_check import MappingCheck
from needrate.events.decoding.paths import TEXT_KEY_HEADER, KeyIds, read_key
from needrate.events.decoding.scale_watch import OTHER_SCALE
from needrate.events.decoding.shared_topic import SharedTopic
from needrate.events.interactions import Interaction
from needrate.events.logins import Login
from needrate.events.types import EnrichedEvent, ProfileEvent, Rejection
from needrate.models import Model
from needrate.registry.registry import Registry
from needrate.rollout.attribution import Order
from needrate.store.customers import CustomerStore
from needrate.store.products import ProductStore
from needrate.stream.health.ownership import Ownership
from needrate.stream.ingest.ledger import restore
from needrate.stream.interaction_reader import (
    NOT_A_RATING,
    InteractionReader,
    Readings,
    customer_of,
    is_void,
    labels_of,
)
from needrate.stream.kafka.connection import lacks_right
from needrate.stream.kafka.fetched import Records, Unreadable, milliseconds, offset_field, visit_ms
from needrate.stream.kafka.kafka_settings import Kafka, Topics
from needrate.stream.kafka.producer import now_ms
from needrate.stream.kafka.scanning import Bookmark, scan
from needrate.stream.kafka.topics import describe

from .profiles import Profiles
from .table_builder import Collected, TableBuilder

T = TypeVar("T")

_LOOK_BACK = 500
_NO_CHOICE = frozenset({Login.kind, IGNORED_KIND.kind})
_ONLY_FOR_CHOICES = frozenset({"view", "cart", "dislike"})
_REASONS = {
    OTHER_SCALE: "from a sender that uses another scale",
    "NoCustomer": "with no customer id",
    "UnknownRating": "not on the model's scale",
    "Skipped": "skipped by --only",
}


class _Shown(msgspec.Struct):
    product: str | None = None
    explored: bool | None = None


class _Answer(msgspec.Struct):
    customer_id: str
    model: str
    predictions: list[_Shown]
    degraded: bool | None = None


_decode_answer = msgspec.json.Decoder(_Answer).decode
_decode_enriched = msgspec.json.Decoder(EnrichedEvent).decode


class Collector:
    def __init__(
        self, model: Model, kafka: Kafka, topics: Topics, mapping: FieldMapping, registry: Registry
    ) -> None:
        self._mapping = mapping.where_present()
        shared = SharedTopic.for_model(mapping, model.document.attributes_by_column)
        self._shared = shared if topics.input_has_ratings else None
        self._model, self._kafka, self._topics = model, kafka, topics
        self._customers, self._find_products = (
            CustomerStore(registry),
            ProductStore(registry).records,
        )
        self._registry = registry
        self._forgotten: dict[str, int] = {}
        self._unread = Counter[str]()
        self._examples: dict[str, str] = {}
        """By the kind of record, why the first that could not be read was rejected."""
        self._id_decoder = ProfileDecoder(self._mapping, needs_profile=False)
        self._id_visits, self._other_scale = 0, ""
        self.check = MappingCheck(mapping, FIELDS)

    async def collect(
        self,
        since: datetime | None,
        bookmark: Bookmark | None = None,
        known: Collection[str] = (),
    ) -> Collected:
        """Ratings behind a `bookmark` are never read again, so those with no visit are kept too.

        `known` has the fingerprints of events that were collected before.
        """
        feeds = [self._topics.input_topic, self._topics.feedback_topic]
        await Ownership(self._kafka, self._registry, {}, feeds, Troubles()).claim()
        await restore(self._kafka, self._registry)
        events, rejected = await self._interactions(since, bookmark)
        self._forgotten = self._customers.forgotten(list({event.customer for event in events}))
        others = [event for event in events if event.kind != "rating"]
        profiles = Profiles(self._model, self._mapping, others if bookmark else ())
        ratings = [event for event in events if event.kind == "rating"]
        ratings = self._usable(ratings, known, rejected)
        table = TableBuilder(self._model, ratings, self._mapping, self._find_products)
        notes = await self._add_visits(table, profiles)
        collected = table.build(needs_visits=not bookmark)
        notes += [f"warning: {self._other_scale}"] if self._other_scale else []
        notes += [
            f"{kind} that can't be read: {self._unread[kind]:,}. For example: {example:.300}"
            for kind, example in self._examples.items()
        ]
        if not bookmark:
            rejected["purchases, which have no rating"] = len(others)
        return replace(
            collected,
            left_out=rejected + collected.left_out,
            notes=[*collected.notes, *notes],
            activity=[(done, profiles.at(done)) for done in self._usable(others, known, Counter())],
        )

    async def showings(
        self, owners: Mapping[str, str], since: datetime
    ) -> dict[str, list[tuple[float, list[str]]]]:
        """What models chose to show these ids, by the customer that each stands for."""
        topic, shown = self._topics.output_topic, defaultdict(list)
        if not (await describe(self._kafka, [topic]))[topic].partitions:
            return {}
        reading = topic, "--output-topic", _decode_answer, b'"list"', since
        async for _, record, answer in self._decoded(*reading):
            if answer.customer_id in owners and answer.model == self._registry.name:
                chosen = [
                    each.product
                    for each in answer.predictions
                    if each.product and not each.explored
                ]
                shown[owners[answer.customer_id]].append((visit_ms(record) / 1000, chosen))
        return shown

    async def _interactions(
        self, since: datetime | None, bookmark: Bookmark | None
    ) -> tuple[list[Interaction], Counter[str]]:
        """The valid events, and how many of the others there are for each reason."""
        document, rejected = self._model.document, Counter[str]()
        labels, means = labels_of(document.ratings), document.log_columns.kind_means
        reader = InteractionReader(labels, means, self._mapping, self._shared, self.check)
        if bookmark and bookmark.offsets:  # A short run has too few ratings to show their scale.
            reader.read_all(await self._just_before(bookmark))
        passed_over = _NO_CHOICE | (
            frozenset() if bookmark and document.choices else _ONLY_FOR_CHOICES
        )
        decoded: dict[TopicPartition, Readings] = defaultdict(list)
        async for fetched in scan(
            self._kafka, self._topics.feedback_topic, "--feedback-topic", since, bookmark
        ):
            for source, records in fetched.items():
                self.check.see(record.value for record in records if record.value)
                for offset, read in reader.decode(records):
                    if read.kind in passed_over:
                        rejected["of a kind that is not collected"] += 1
                    elif read is not NOT_A_RATING:
                        decoded[source].append((offset, read))
        events = [event for part in reader.on_scale(decoded).values() for _, event in part]
        for event in events:
            if not isinstance(event, Rejection):
                continue
            rejected[_REASONS.get(event.kind, "malformed")] += 1
            if event.kind == OTHER_SCALE:
                self._other_scale = event.message
            elif event.kind not in _REASONS:
                self._note_unread("Ratings", event.message)
        return [event for event in events if isinstance(event, Interaction)], rejected

    async def _just_before(self, bookmark: Bookmark) -> Records:
        topic = self._topics.feedback_topic
        records: Records = defaultdict(list)
        topic_id = (await describe(self._kafka, [topic]))[topic].id
        earlier = Bookmark({name: end - _LOOK_BACK for name, end in bookmark.offsets.items()})
        async for fetched in scan(self._kafka, topic, "--feedback-topic", None, earlier):
            for source, got in fetched.items():
                end = bookmark.offsets.get(offset_field(source, topic_id), 0)
                records[source] += (record for record in got if record.offset < end)
        return records

    def _usable(
        self, events: list[Interaction], known: Collection[str], rejected: Counter[str]
    ) -> list[Interaction]:
        """The oldest first."""
        usable, seen, now = [], set(known), now_ms()
        for event in sorted(events, key=lambda event: (event.time or now, event.offset)):
            if is_void(event.time, self._forgotten.get(event.customer), now):
                rejected["by customers who were forgotten"] += 1
            elif event.event_id and event.fingerprint in seen:
                rejected["sent again with the same event_id"] += 1
            else:
                event.time = min(event.time or now, now)
                usable.append(event)
            seen.add(event.fingerprint)
        return usable

    async def _add_visits(self, table: TableBuilder, profiles: Profiles) -> list[str]:
        """Gives notes on those that are missing."""
        topics, now = self._topics, now_ms()
        optional = await describe(self._kafka, [topics.http_profiles, topics.enriched])
        if is_enriched := bool(optional[topics.enriched].partitions):
            # Only a worker that remembers can degrade, so other shops are spared this topic.
            optional |= await describe(self._kafka, [topics.output_topic])
        existing = [name for name, topic in optional.items() if topic.partitions]
        async for customer, order, event in self._profiles(existing):
            if not is_void(order[0], self._forgotten.get(customer), now):
                table.add_visit(customer, order, event)
                profiles.add(customer, order[0], event.profile)
        if topics.output_topic in existing:
            reading = topics.output_topic, "--output-topic", _decode_answer, b'"degraded"'
            async for order, _, answer in self._decoded(*reading):
                if answer.degraded and answer.model == self._registry.name:
                    shown = [each.product for each in answer.predictions if each.product]
                    table.add_degraded(answer.customer_id, order, shown)
        if is_enriched:
            records = self._decoded(topics.enriched, "--input-topic", _decode_enriched)
            async for order, record, enriched in records:
                forgotten_ms = self._forgotten.get(enriched.customer_id)
                if forgotten_ms is None or visit_ms(record) > forgotten_ms:
                    table.add_enriched(order, enriched)
                    profiles.add(enriched.customer_id, order[0], enriched.profile)
        hidden = [
            lacks_right("Read", "topic", name) for name in optional if optional[name].is_hidden
        ]
        notes = [f"Visits may be missing: {error}" for error in hidden]
        if self._id_visits and not is_enriched:
            notes.append(
                f"Visits with an id and no profile: {self._id_visits:,}. Only `serve --remember`"
                " answers those; if they do have a profile, give its place with --field"
            )
        return notes

    async def _decoded(
        self,
        topic: str,
        option: str,
        decode: Callable[[bytes], T],
        containing: bytes = b"",
        since: datetime | None = None,
    ) -> AsyncIterator[tuple[Order, Any, T]]:
        """What workers wrote to a topic, each after its place in time and its record."""
        async for fetched in scan(self._kafka, topic, option, since):
            for source, records in fetched.items():
                for record in records:
                    if record.value and containing in record.value:
                        with suppress(ValueError):  # Another program shares the topic.
                            event = decode(record.value)
                            yield (record.timestamp, record.offset, str(source)), record, event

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
                    # A flat rating passes for a profile.
                    if self._shared and topic == self._topics.feedback_topic:
                        records = [
                            record
                            for record in records
                            if OWN_SHAPE_HEADER not in record.headers
                            and not self._shared.holds_rating(record.value)
                        ]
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
            headers = [TEXT_KEY_HEADER] if topic == self._topics.http_profiles else None
            key_ids = [read_key(paths, record.key, headers or record.headers) for record in records]
        events = decoder.decode_all([record.value for record in records], key_ids)
        for record, event, ids in zip(records, events, key_ids or repeat({}), strict=False):
            if isinstance(event, ProfileEvent) and (
                customer := customer_of(event.customer_id, record.key, ids, mapping, self.check)
            ):
                yield customer, record, event
            elif isinstance(event, Rejection) and event.kind != SKIPPED.kind:
                if self._has_only_an_id(record, ids):  # Its profile is on the enriched topic.
                    self._id_visits += 1
                else:
                    self._note_unread("Visits", event.message)

    def _has_only_an_id(self, record: Any, key_ids: KeyIds) -> bool:
        event = self._id_decoder.decode(record.value, key_ids)
        return isinstance(event, ProfileEvent) and bool(
            customer_of(event.customer_id, record.key, key_ids, self._mapping, self.check)
        )

    def _note_unread(self, kind: str, why: str) -> None:
        self._unread[kind] += 1
        self._examples.setdefault(kind, why)
