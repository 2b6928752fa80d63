"""What a customer did with a product: the one type for it, and the events that carry it.

The store's records, the monitor's records and the rows of a table only encode an `Interaction`.
"""

import hashlib
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from needrate.common.values import canonical

Kind = Literal["rating", "purchase", "refund"]

_Id = str | int | float
_EventId = Annotated[
    _Id | None, Meta(description="An event that is sent again with it counts once.")
]


def kind_of(rating: str | None, value: float | None = None) -> Kind:
    """Nothing else decides this, for an event, a table's row or a stored record.

    >>> kind_of("5"), kind_of(None), kind_of(None, 9.5), kind_of(None, -9.5)
    ('rating', 'purchase', 'purchase', 'refund')
    """
    if rating is not None:
        return "rating"
    return "refund" if value is not None and value < 0 else "purchase"


class Interaction(Struct, gc=False):
    """An event with both a rating and a value is two of these."""

    customer: str
    product: str
    """Empty if the event names none."""
    kind: Kind
    time: int = 0
    """In Unix milliseconds, or 0 if it is unknown."""
    offset: int = 0
    """Its place in its partition or its table, which breaks a tie in time."""
    rating: str | None = None
    """As the model spells it. One that the model's scale lacks is left for `ScaleWatch`."""
    value: float | None = None
    """What was paid, if that is known. It is negative for a refund."""
    order: str = ""
    """The id of the order that it was part of, if that is known."""
    event_id: str = ""

    @property
    def fingerprint(self) -> str:
        """The same for an event that is sent again, and empty for one with no id.

        The id alone won't do, since an order's lines and their refunds may share theirs.
        Fingerprints are stored, so those of the existing kinds must never change.
        """
        if not self.event_id:
            return ""
        what = self.rating if self.kind == "rating" else self.kind == "refund"
        parts = self.event_id, (self.customer, canonical(self.product), what)
        return hashlib.blake2b(msgspec.json.encode(parts), digest_size=12).hexdigest()


class FeedbackEvent(Struct, gc=False):
    """How a customer did rate a product. With a `value`, it is a purchase too."""

    rating: _Id | bool
    customer_id: _Id | None = None
    product: _Id | None = None
    value: float | str | None = None
    event_id: _EventId = None


class PurchaseEvent(Struct, gc=False):
    """What a customer paid for a product."""

    value: float | str
    customer_id: _Id | None = None
    product: _Id | None = None
    event_id: _EventId = None
