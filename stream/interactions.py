"""Reads feedback events."""

import hashlib
import heapq
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

from msgspec import Struct

from needrate.common.values import canonical
from needrate.events.decoding.interaction_decoder import (
    EXAMPLE,
    OWN_SHAPE_HEADER,
    FeedbackDecoder,
    Said,
)
from needrate.events.decoding.keys import KeyIds, read_key
from needrate.events.decoding.limits import checked
from needrate.events.decoding.mapping import FieldMapping
from needrate.events.decoding.mapping_check import MappingCheck
from needrate.events.decoding.scale_watch import ScaleWatch
from needrate.events.ids import customer_text, key_text
from needrate.events.types import Rejection, to_json
from needrate.models.document import Ratings

from .kafka.fetched import Unreadable, milliseconds
from .kafka.kafka_settings import Topics
from .kafka.visit_times import CLOCK_MS

Source = TypeVar("Source")

NOT_A_RATING = Rejection("NotARating", "it is for the workers, which read the same topic")


class Feedback(Struct, gc=False):
    time: int
    """In Unix milliseconds, or 0 if its record has no time."""
    offset: int
    customer: str
    product: str
    label: str
    """As the model spells it."""
    event_id: str = ""

    @property
    def fingerprint(self) -> str:
        return fingerprint(self.event_id, self.customer, canonical(self.product), self.label)


class Purchase(Struct, gc=False):
    time: int
    offset: int
    customer: str
    product: str
    value: float
    event_id: str = ""

    @property
    def fingerprint(self) -> str:
        return fingerprint(self.event_id, self.customer, canonical(self.product), self.value < 0)


class Stray(Struct, gc=False):
    """A rating that the model's scale lacks."""

    time: int
    customer: str
    text: str
    rejection: Rejection


Reading = Feedback | Purchase | Rejection
Decoded = list[tuple[int, Reading | Stray]]
"""Each after its record's offset. A record with a rating and a value gives two."""


def fingerprint(event_id: str, *parts: object) -> str:
    """The same for an event that is sent again, and empty for one with no id.

    The id alone won't do, since an order's lines and their refunds may share theirs.
    """
    return event_id and hashlib.blake2b(to_json((event_id, parts)), digest_size=12).hexdigest()


def is_void(made_ms: int, forgotten_ms: int | None, now: int) -> bool:
    """Whether an event may be from before its customer was forgotten. One with no time, or with a
    time in the future, may be.
    """
    return forgotten_ms is not None and not forgotten_ms < made_ms <= now + CLOCK_MS


def is_rating(content: bytes, mapping: FieldMapping) -> bool:
    message = checked(content, mapping.message, "")
    return not isinstance(message, Rejection) and mapping.is_rating(message)


def customer_of(
    decoded: object, key: bytes | None, key_ids: KeyIds, mapping: FieldMapping, check: MappingCheck
) -> str | None:
    """The customer that a worker would find in a record. `check` is told of its key."""
    customer = customer_text(decoded)
    if key and mapping.key_paths:
        if not key_ids:
            check.see_misfit(key)
    elif key and not customer:
        check.see_text_key(key)
        return key_text(key)
    return customer


class FeedbackReader:
    """Reads one stream, and remembers enough of it to tell whether it is on the model's scale."""

    def __init__(
        self, ratings: Ratings, mapping: FieldMapping, topics: Topics, check: MappingCheck
    ) -> None:
        self._mapping, self._shares_topic = mapping, topics.input_has_ratings
        self._own, self._check = FieldMapping(has_purchases=True), check
        self._decoder, self.scale = FeedbackDecoder(ratings), ScaleWatch(ratings.labels)

    def read_all(
        self, records: Mapping[Source, Iterable[Any]]
    ) -> dict[Source, list[tuple[int, Reading]]]:
        """By partition, what the stream's next records say, each after its record's offset."""
        return self.on_scale({source: self.decode(part) for source, part in records.items()})

    def decode(self, records: Iterable[Any]) -> Decoded:
        return [(record.offset, found) for record in records for found in self._decode(record)]

    def on_scale(
        self, decoded: Mapping[Source, Decoded]
    ) -> dict[Source, list[tuple[int, Reading]]]:
        """Rejects the strays, and the ratings that come with too many of them."""
        by_partition = (
            [event for _, event in part if isinstance(event, Feedback | Stray)]
            for part in decoded.values()
        )
        ratings = list(heapq.merge(*by_partition, key=lambda rating: rating.time))
        doubts = self.scale.doubts(
            [(rating.customer, rating.text if type(rating) is Stray else "") for rating in ratings]
        )
        doubted = {id(ratings[position]): why for position, why in doubts.items()}
        return {
            source: [
                (at, doubted.get(id(event), event.rejection if isinstance(event, Stray) else event))
                for at, event in part
            ]
            for source, part in decoded.items()
        }

    def _decode(self, record: Any) -> list[Reading | Stray]:
        if isinstance(found := self._said(record), Rejection):
            return [found]
        (customer, said), time = found, milliseconds(record.timestamp)
        place, events = (time, record.offset, customer, said.product), list[Reading | Stray]()
        if isinstance(said.label, str):
            events.append(Feedback(*place, said.label, said.event_id))
        elif said.label:
            events.append(Stray(time, customer, said.stray, said.label))
        if isinstance(said.value, float):
            events.append(Purchase(*place, said.value, said.event_id))
        elif said.value:
            events.append(said.value)
        return events

    def _said(self, record: Any) -> tuple[str, Said] | Rejection:
        """And by which customer."""
        if record.value is None:
            is_tombstone = not isinstance(record, Unreadable)
            return NOT_A_RATING if is_tombstone else Rejection("UnreadableRecord", record.problem)
        mapping, key = self._mapping, record.key
        if mapping and OWN_SHAPE_HEADER in record.headers:
            mapping = self._own
        if self._shares_topic and not is_rating(record.value, mapping):
            return NOT_A_RATING
        key_ids = read_key(mapping.key_paths, key, record.headers) if mapping.key_paths else {}
        if isinstance(said := self._decoder.decode(record.value, mapping, key_ids), Rejection):
            return said
        if customer := customer_of(said.customer_id, key, key_ids, mapping, self._check):
            return customer, said
        if key and mapping.key_paths and not key_ids:
            return Rejection("NoCustomer", mapping.misfit(key))
        hint = mapping.hint(EXAMPLE)
        return Rejection("NoCustomer", f"it has no customer id, nor has its key; {hint}")
