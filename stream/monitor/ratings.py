"""Reads feedback events."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import msgspec
from msgspec import Struct

from needrate.models.attributes import Category
from needrate.models.document import Ratings
from needrate.models.values import to_text
from needrate.scoring.decoding.keys import KeyIds, read_key
from needrate.scoring.decoding.limits import checked
from needrate.scoring.decoding.mapping import FieldMapping
from needrate.scoring.decoding.mapping_check import MappingCheck
from needrate.scoring.events import FeedbackEvent, Rejection
from needrate.scoring.ids import customer_text, key_text
from needrate.stream.kafka.settings import Topics

NOT_A_RATING = Rejection("NotARating", "it is for the workers, which read the same topic")

_decode = msgspec.json.Decoder(FeedbackEvent).decode
_EXAMPLE = 'a rating looks like {"customer_id": "c-42", "product": "x", "rating": "Good"}'


class Feedback(Struct, gc=False):
    time: int
    offset: int
    customer: str
    product: str
    label: str
    """As the model spells it."""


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
    def __init__(
        self, ratings: Ratings, mapping: FieldMapping, topics: Topics, check: MappingCheck
    ) -> None:
        self._mapping, self._shares_topic = mapping, topics.input_has_ratings
        self._check = check
        self._hint = mapping.hint(_EXAMPLE)
        self._scale = Category(name="rating", values=ratings.labels, shares=ratings.base_rates)

    def read(self, records: list[Any]) -> Iterator[tuple[int, Feedback | Rejection]]:
        """Each with its offset."""
        for record in records:
            yield record.offset, self._read(record)

    def _read(self, record: Any) -> Feedback | Rejection:
        if self._shares_topic and not is_rating(record.value, self._mapping):
            return NOT_A_RATING
        mapping, key = self._mapping, record.key
        key_ids = read_key(mapping.key_paths, key, record.headers) if mapping.key_paths else {}
        decode = (
            partial(mapping.decode, kind=FeedbackEvent, key_ids=key_ids) if mapping else _decode
        )
        event = checked(record.value, decode, self._hint)
        if isinstance(event, Rejection):
            return event
        if not (customer := customer_of(event.customer_id, key, key_ids, mapping, self._check)):
            if key and mapping.key_paths and not key_ids:
                return Rejection("NoCustomer", mapping.misfit(key))
            return Rejection("NoCustomer", f"it has no customer id, nor has its key; {self._hint}")
        labels, (level,) = self._scale.values, self._scale.codes([event.rating])
        if level < 0:
            given = to_text(event.rating)[:100]
            return Rejection("UnknownRating", f'"{given}" is none of {", ".join(labels)}')
        product = to_text(event.product)
        return Feedback(record.timestamp, record.offset, customer, product, labels[level])
