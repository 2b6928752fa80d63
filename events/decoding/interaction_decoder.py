"""From bytes to a rating, a purchase or both, or to the reason why not."""

from functools import partial
from typing import Any

import msgspec
from msgspec import Struct

from needrate.common.lookup import Lookup
from needrate.common.values import as_number, is_null, to_text
from needrate.events.types import Id, Rejection, to_json
from needrate.models.document import Ratings

from .keys import KeyIds
from .limits import checked
from .mapping import FieldMapping

EXAMPLE = 'a rating looks like {"customer_id": "c-42", "product": "x", "rating": RATING}'
OWN_SHAPE_HEADER = ("needrate_shape", b"own")
"""Marks an event that `POST /feedback` wrote, to which --field and --only don't apply."""

_LARGEST_VALUE = 1e15


class _Fields(Struct, gc=False):
    """`rating` and `value` are checked apart, so that a bad one does not cost the other."""

    rating: Any = None
    value: Any = None
    customer_id: Id | None = None
    product: Id | None = None
    event_id: Any = None


class Said(Struct, gc=False):
    """What a feedback event says. It has a label, a value or both."""

    customer_id: Id | None
    product: str
    event_id: str
    """Empty if it has none."""
    label: str | Rejection | None
    """As the model spells it."""
    value: float | Rejection | None
    stray: str
    """The rating as it came, if the model's scale lacks it."""


_decode = msgspec.json.Decoder(_Fields).decode


class FeedbackDecoder:
    def __init__(self, ratings: Ratings) -> None:
        self._labels, self._scale = ratings.labels, Lookup(ratings.labels)

    def decode(
        self, content: bytes, mapping: FieldMapping, key_ids: KeyIds | None = None
    ) -> Said | Rejection:
        hint = mapping.hint(EXAMPLE)
        decode = partial(mapping.decode, kind=_Fields, key_ids=key_ids) if mapping else _decode
        if isinstance(event := checked(content, decode, hint), Rejection):
            return event
        label = None if event.rating in (None, "") else self._label(event.rating)
        value = None if event.value in (None, "") else _value(event.value)
        if label is None and value is None:
            return Rejection("InvalidEvent", f"it has no `rating`, and no `value`; {hint}")
        event_id = "" if event.event_id is None else _text(event.event_id)
        return Said(
            event.customer_id,
            to_text(event.product),
            "" if is_null(event_id) else event_id,
            label,
            value,
            to_text(event.rating) if isinstance(label, Rejection) else "",
        )

    def _label(self, rating: object) -> str | Rejection:
        is_nested = isinstance(rating, dict | list)
        if not is_nested and (level := self._scale[rating]) >= 0:
            return self._labels[level]
        message = f'"{_text(rating):.100}" is none of {", ".join(self._labels)}'
        return Rejection("InvalidEvent" if is_nested else "UnknownRating", message)


def _value(given: object) -> float | Rejection:
    if abs(value := as_number(given)) < _LARGEST_VALUE:
        return value
    message = f'the value "{_text(given):.100}" is not a number, such as 9.5'
    return Rejection("InvalidEvent", message)


def _text(given: object) -> str:
    return to_json(given).decode() if isinstance(given, dict | list) else to_text(given)
