"""Joins each rating to the profile that preceded it, to make a table for training."""

from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from needrate.models import Model
from needrate.models.attributes import Number
from needrate.models.values import as_number, canonical, to_text
from needrate.scoring.decoding import ProfileDecoder
from needrate.scoring.events import ProfileEvent, Rejection
from needrate.scoring.ids import id_text, key_text
from needrate.scoring.mapping import FieldMapping
from needrate.stream.kafka.connection import admin
from needrate.stream.kafka.scanning import scan
from needrate.stream.kafka.settings import Kafka, Topics
from needrate.stream.kafka.topics import shapes

from .ratings import Feedback, FeedbackReader

Row = dict[str, str]

_LONGEST_CELL = 10_000
_REASONS = {
    "NoCustomer": "with no customer id",
    "UnknownRating": "not on the model's scale",
    "Skipped": "skipped by --only",
}


@dataclass(frozen=True)
class Collected:
    columns: list[str]
    rows: list[Row]
    left_out: Counter[str]
    """How many ratings, by the reason."""


@dataclass(frozen=True)
class _Visit:
    order: tuple[int, int, str]
    """Its time, its offset, and its topic and partition."""
    product: str
    """Empty if the event asked for a ranking."""
    choices: frozenset[str] | None
    cells: Row

    def precedes(self, rating: Feedback) -> bool:
        wanted = canonical(rating.product)
        choices = {canonical(self.product)} if self.product else self.choices
        return self.order[0] <= rating.time and (not wanted or choices is None or wanted in choices)


class Collector:
    def __init__(self, model: Model, kafka: Kafka, topics: Topics, mapping: FieldMapping) -> None:
        self._mapping = replace(mapping, only_where_present=True)
        self._model, self._kafka, self._topics = model, kafka, topics
        document = model.document
        self._products = products = document.products
        self._catalogue = {canonical(name): name for name in products.catalogue} if products else {}
        customer = document.training and document.training.settings.get("customer")
        self._customer_column = [str(customer)] if customer else []
        self._left_out: Counter[str] = Counter()

    async def collect(self, since: datetime | None) -> Collected:
        ratings = await self._ratings(since)
        visits: dict[tuple[str, int], _Visit] = {}
        async for customer, visit in self._visits(ratings):
            for at, rating in enumerate(ratings[customer]):
                best = visits.get((customer, at))
                if visit.precedes(rating) and (best is None or best.order < visit.order):
                    visits[customer, at] = visit
        rows: dict[tuple[object, str], Row] = {}
        for customer, given in ratings.items():
            for at, rating in enumerate(given):
                self._add_row(rows, rating, visits.get((customer, at)))
        document = self._model.document
        columns = [*self._customer_column, *document.attributes_by_name, document.ratings.column]
        return Collected(columns, list(rows.values()), self._left_out)

    async def _ratings(self, since: datetime | None) -> dict[str, list[Feedback]]:
        """By customer, the oldest first."""
        reader, valid = FeedbackReader(self._model.document.ratings, self._mapping), []
        async for records in scan(
            self._kafka, self._topics.feedback_topic, "--feedback-topic", since
        ):
            for _, rating in reader.read([one for part in records.values() for one in part]):
                if isinstance(rating, Rejection):
                    self._left_out[_REASONS.get(rating.kind, "malformed")] += 1
                else:
                    valid.append(rating)
        by_customer = defaultdict(list)
        for rating in sorted(valid, key=lambda one: (one.time, one.offset, one.customer)):
            by_customer[rating.customer].append(rating)
        return dict(by_customer)

    async def _visits(self, raters: dict[str, Any]) -> AsyncIterator[tuple[str, _Visit]]:
        async with admin(self._kafka) as client:
            optional = {self._topics.http_profiles} & (await shapes(client)).keys()
        decoder = ProfileDecoder(self._mapping)
        reader = FeedbackReader(self._model.document.ratings, self._mapping)
        for topic in (self._topics.input_topic, *optional):
            async for fetched in scan(self._kafka, topic, "--input-topic"):
                for source, records in fetched.items():
                    if topic == self._topics.feedback_topic:  # A flat rating passes for a profile.
                        read = zip(records, reader.read(records), strict=True)
                        records = [one for one, (_, got) in read if not isinstance(got, Feedback)]
                    events = decoder.decode_all([record.value for record in records])
                    for record, event in zip(records, events, strict=True):
                        if isinstance(event, ProfileEvent):
                            customer = id_text(event.customer_id) or key_text(record.key)
                            if customer and customer in raters:
                                order = record.timestamp, record.offset, str(source)
                                yield customer, self._visit(order, event)

    def _visit(self, order: tuple[int, int, str], event: ProfileEvent[Any]) -> _Visit:
        columns = self._model.predictor.featurizer.columns([event.profile])
        cells = {
            attribute.name: _cell(value, isinstance(attribute, Number))
            for attribute, (value,) in zip(self._model.document.attributes, columns, strict=True)
        }
        product, choices = to_text(event.product), _canonical_set(event.products)
        if self._products and not product and choices is None:
            product = cells[self._products.column]
        return _Visit(order, product, choices, cells)

    def _add_row(
        self, rows: dict[tuple[object, str], Row], rating: Feedback, visit: _Visit | None
    ) -> None:
        if visit is None:
            self._left_out["with no earlier profile of that customer for that product"] += 1
            return
        product, row = rating.product or visit.product, dict(visit.cells)
        if self._products:
            if not product:
                self._left_out["with no product"] += 1
                return
            listed = self._catalogue.get(canonical(product))
            row |= self._products.catalogue[listed].fixed if listed else {}
            row[self._products.column] = listed or product
        row |= dict.fromkeys(self._customer_column, rating.customer)
        row[self._model.document.ratings.column] = rating.label
        if (key := (visit.order, canonical(product))) in rows:
            self._left_out["repeated, or changed by a later one"] += 1
        rows[key] = {name: cell for name, cell in row.items() if _fits_a_table(cell)}


def _canonical_set(names: Sequence[object] | None) -> frozenset[str] | None:
    return None if names is None else frozenset(map(canonical, names))


def _fits_a_table(cell: str) -> bool:
    return len(cell) <= _LONGEST_CELL and "\0" not in cell


def _cell(value: object, is_numeric: bool) -> str:
    return to_text(as_number(value) if is_numeric else value)
