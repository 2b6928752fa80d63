"""Reads feedback events."""

from typing import Any

from msgspec import Struct

from needrate.models.document import Ratings
from needrate.models.values import to_text
from needrate.scoring.decoding.feedback import EXAMPLE, OWN_SHAPE_HEADER, FeedbackDecoder
from needrate.scoring.decoding.keys import KeyIds, read_key
from needrate.scoring.decoding.limits import checked
from needrate.scoring.decoding.mapping import FieldMapping
from needrate.scoring.decoding.mapping_check import MappingCheck
from needrate.scoring.events import Rejection
from needrate.scoring.ids import customer_text, key_text
from needrate.stream.kafka.records import Unreadable, milliseconds
from needrate.stream.kafka.settings import Topics

NOT_A_RATING = Rejection("NotARating", "it is for the workers, which read the same topic")


class Feedback(Struct, gc=False):
    time: int
    """In Unix milliseconds, or 0 if its record has no time."""
    offset: int
    customer: str
    product: str
    label: str
    """As the model spells it."""


class Purchase(Struct, gc=False):
    time: int
    offset: int
    customer: str
    product: str
    value: float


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
        self._own = FieldMapping(has_purchases=mapping.has_purchases)
        self._check = check
        self._decoder = FeedbackDecoder(ratings)

    def read(self, record: Any) -> Feedback | Purchase | Rejection:
        if record.value is None:
            is_tombstone = not isinstance(record, Unreadable)
            return NOT_A_RATING if is_tombstone else Rejection("UnreadableRecord", record.problem)
        mapping, key = self._mapping, record.key
        if mapping and OWN_SHAPE_HEADER in record.headers:
            mapping = self._own
        if self._shares_topic and not is_rating(record.value, mapping):
            return NOT_A_RATING
        key_ids = read_key(mapping.key_paths, key, record.headers) if mapping.key_paths else {}
        event = self._decoder.decode(record.value, mapping, key_ids)
        if isinstance(event, Rejection):
            return event
        if not (customer := customer_of(event.customer_id, key, key_ids, mapping, self._check)):
            if key and mapping.key_paths and not key_ids:
                return Rejection("NoCustomer", mapping.misfit(key))
            hint = mapping.hint(EXAMPLE)
            return Rejection("NoCustomer", f"it has no customer id, nor has its key; {hint}")
        said = self._decoder.said(event)
        if isinstance(said, Rejection):
            return said
        place = milliseconds(record.timestamp), record.offset, customer, to_text(event.product)
        return Feedback(*place, said) if isinstance(said, str) else Purchase(*place, said)
