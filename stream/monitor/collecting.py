"""Reads ratings and profiles from Kafka, for the table that `needrate collect` writes."""

from collections import Counter
from collections.abc import AsyncIterator
from dataclasses import replace
from datetime import datetime
from typing import Any

from needrate.models import Model
from needrate.rollout.join import Order
from needrate.scoring.decoding import ProfileDecoder
from needrate.scoring.events import ProfileEvent
from needrate.scoring.ids import id_text, key_text
from needrate.scoring.mapping import FieldMapping
from needrate.stream.kafka.connection import admin
from needrate.stream.kafka.scanning import scan
from needrate.stream.kafka.settings import Kafka, Topics
from needrate.stream.kafka.topics import shapes

from .ratings import NOT_A_RATING, Feedback, FeedbackReader, is_rating
from .training_table import Collected, TableBuilder

_REASONS = {
    "NoCustomer": "with no customer id",
    "UnknownRating": "not on the model's scale",
    "Skipped": "skipped by --only",
}


class Collector:
    def __init__(self, model: Model, kafka: Kafka, topics: Topics, mapping: FieldMapping) -> None:
        self._mapping = replace(mapping, only_where_present=True)
        self._model, self._kafka, self._topics = model, kafka, topics

    async def collect(self, since: datetime | None) -> Collected:
        ratings, rejected = await self._ratings(since)
        table = TableBuilder(self._model, ratings)
        async for customer, order, event in self._profiles():
            table.add_visit(customer, order, event)
        collected = table.build()
        return replace(collected, left_out=rejected + collected.left_out)

    async def _ratings(self, since: datetime | None) -> tuple[list[Feedback], Counter[str]]:
        """The valid ones, and how many of the others there are for each reason."""
        reader = FeedbackReader(self._model.document.ratings, self._mapping, self._topics)
        valid, rejected = [], Counter[str]()
        async for records in scan(
            self._kafka, self._topics.feedback_topic, "--feedback-topic", since
        ):
            for _, rating in reader.read([one for part in records.values() for one in part]):
                if isinstance(rating, Feedback):
                    valid.append(rating)
                elif rating is not NOT_A_RATING:
                    rejected[_REASONS.get(rating.kind, "malformed")] += 1
        return valid, rejected

    async def _profiles(self) -> AsyncIterator[tuple[str, Order, ProfileEvent[Any]]]:
        """Those that have a customer id, each after that id and its place in time."""
        async with admin(self._kafka) as client:
            optional = {self._topics.http_profiles} & (await shapes(client)).keys()
        decoder = ProfileDecoder(self._mapping)
        for topic in (self._topics.input_topic, *optional):
            async for fetched in scan(self._kafka, topic, "--input-topic"):
                for source, records in fetched.items():
                    if topic == self._topics.feedback_topic:  # A flat rating passes for a profile.
                        records = [r for r in records if not is_rating(r.value, self._mapping)]
                    events = decoder.decode_all([record.value for record in records])
                    for record, event in zip(records, events, strict=True):
                        if isinstance(event, ProfileEvent) and (
                            customer := id_text(event.customer_id) or key_text(record.key)
                        ):
                            yield customer, (record.timestamp, record.offset, str(source)), event
