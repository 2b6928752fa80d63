"""From bytes to a rating or a purchase, or to the reason why not."""

from functools import partial

import msgspec

from needrate.models.document import Ratings
from needrate.models.lookup import Lookup
from needrate.models.values import as_number, to_text
from needrate.scoring.events import FeedbackEvent, PurchaseEvent, Rejection

from .keys import KeyIds
from .limits import checked
from .mapping import FieldMapping

EXAMPLE = 'a rating looks like {"customer_id": "c-42", "product": "x", "rating": RATING}'
OWN_SHAPE_HEADER = ("needrate_shape", b"own")
"""Marks an event that `POST /feedback` wrote, to which --field and --only don't apply."""

_LARGEST_VALUE = 1e15

_decode = msgspec.json.Decoder(FeedbackEvent).decode


class FeedbackDecoder:
    def __init__(self, ratings: Ratings) -> None:
        self._labels, self._scale = ratings.labels, Lookup(ratings.labels)

    def decode(
        self, content: bytes, mapping: FieldMapping, key_ids: KeyIds | None = None
    ) -> FeedbackEvent | PurchaseEvent | Rejection:
        hint = mapping.hint(EXAMPLE)
        decode = (
            partial(mapping.decode, kind=FeedbackEvent, key_ids=key_ids) if mapping else _decode
        )
        event = checked(content, decode, hint)
        if isinstance(event, Rejection) or event.rating == "":
            picked = mapping.pick(checked(content, mapping.message, hint))
            if mapping.has_purchases and "value" in picked and "rating" not in picked:
                decode_purchase = partial(mapping.decode, kind=PurchaseEvent, key_ids=key_ids)
                return checked(content, decode_purchase, hint)
        return event

    def said(self, event: FeedbackEvent | PurchaseEvent) -> str | float | Rejection:
        """A rating as the model spells it, or a purchase's value."""
        if isinstance(event, PurchaseEvent):
            if not abs(value := as_number(event.value)) < _LARGEST_VALUE:
                given = to_text(event.value)[:100]
                return Rejection(
                    "InvalidEvent", f'the value "{given}" is not a number, such as 9.5'
                )
            return value
        if (level := self._scale[event.rating]) < 0:
            given = to_text(event.rating)[:100]
            return Rejection("UnknownRating", f'"{given}" is none of {", ".join(self._labels)}')
        return self._labels[level]
