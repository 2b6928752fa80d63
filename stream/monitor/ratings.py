"""Reads feedback events."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import msgspec
from msgspec import Struct

from needrate.models.attributes import Category
from needrate.models.document import Ratings
from needrate.models.values import to_text
from needrate.scoring.events import FeedbackEvent, Rejection
from needrate.scoring.ids import id_text, key_text
from needrate.scoring.limits import checked
from needrate.scoring.mapping import FieldMapping
from needrate.stream.kafka.settings import Topics

NOT_A_RATING = Rejection("NotARating", "it is for the workers, which read the same topic")

_decode = msgspec.json.Decoder(FeedbackEvent).decode
_decode_object = msgspec.json.Decoder(dict[str, Any]).decode
_EXAMPLE = 'a rating looks like {"customer_id": "c-42", "product": "x", "rating": "Good"}'


class Feedback(Struct, gc=False):
    time: int
    offset: int
    customer: str
    product: str
    label: str
    """As the model spells it."""


def is_rating(content: bytes, mapping: FieldMapping) -> bool:
    message = checked(content, _decode_object, "")
    return not isinstance(message, Rejection) and mapping.is_rating(message)


class FeedbackReader:
    def __init__(self, ratings: Ratings, mapping: FieldMapping, topics: Topics) -> None:
        self._mapping, self._shares_topic = mapping, topics.input_has_ratings
        self._decode: Callable[[bytes], FeedbackEvent | Rejection] = _decode
        if mapping:
            self._decode = partial(mapping.decode, kind=FeedbackEvent)
        self._hint = mapping.hint(_EXAMPLE)
        self._scale = Category(name="rating", values=ratings.labels, shares=ratings.base_rates)

    def read(self, records: list[Any]) -> Iterator[tuple[int, Feedback | Rejection]]:
        """Each with its offset."""
        for record in records:
            yield record.offset, self._read(record)

    def _read(self, record: Any) -> Feedback | Rejection:
        if self._shares_topic and not is_rating(record.value, self._mapping):
            return NOT_A_RATING
        event = checked(record.value, self._decode, self._hint)
        if isinstance(event, Rejection):
            return event
        if not (customer := id_text(event.customer_id) or key_text(record.key)):
            return Rejection("NoCustomer", f"it has no customer id and no key; {self._hint}")
        labels, (level,) = self._scale.values, self._scale.codes([event.rating])
        if level < 0:
            given = to_text(event.rating)[:100]
            return Rejection("UnknownRating", f'"{given}" is none of {", ".join(labels)}')
        product = to_text(event.product)
        return Feedback(record.timestamp, record.offset, customer, product, labels[level])
