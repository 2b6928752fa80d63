"""What a customer did with a product: the one type for it, and the events that carry it.

The store's records, the monitor's records and the rows of a table only encode an `Interaction`.
"""

import hashlib
from collections.abc import Iterable
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from needrate.common.kinds import KINDS, Kind
from needrate.common.values import Id, canonical

InteractionKind = Literal["rating"] | Kind

TRADES = frozenset({"purchase", "return"})
"""The kinds that may have a value and an order."""

_EventId = Annotated[
    Id | None, Meta(description="An event that is sent again with it counts once.")
]
_Kind = Annotated[
    str | None,
    Meta(
        description="What the customer did. GA4's and Segment's names work too.", examples=[*KINDS]
    ),
]
_Order = Annotated[Id | None, Meta(description="The id of the order.")]
_ListId = Annotated[Id | None, Meta(description="The `event_id` of the list that led to it.")]


class Interaction(Struct, gc=False):
    """An event has one for its rating, and one for each of its products."""

    customer: str
    product: str
    """Empty if the event names none."""
    kind: InteractionKind
    time: int = 0
    """In Unix milliseconds, or 0 if it is unknown."""
    offset: int = 0
    """Its place in its partition or its table, which breaks a tie in time."""
    rating: str | None = None
    """As the model spells it. One that the model's scale lacks is left for `ScaleWatch`.

    For a model that has no scale, a rating comes on a purchase.
    """
    value: float | None = None
    """What was paid, if that is known. It is negative for a return."""
    order: str = ""
    """The id of the order that it was part of, if that is known."""
    event_id: str = ""
    list_id: str = ""
    """The `event_id` of the list that led to it, if the shop says."""

    @property
    def fingerprint(self) -> str:
        """The same for an event that is sent again, and empty for one with no id.

        The id alone won't do, since an order's lines and their returns may share theirs.
        Fingerprints are stored, so those of the existing kinds must never change.
        """
        if not self.event_id:
            return ""
        what = {"rating": self.rating, "purchase": False, "return": True}.get(
            self.kind, [self.kind]
        )
        parts = self.event_id, (self.customer, canonical(self.product), what)
        return hashlib.blake2b(msgspec.json.encode(parts), digest_size=12).hexdigest()


def merged(interactions: Iterable[Interaction]) -> list[Interaction]:
    """Of one event. Its lines for one product would share a fingerprint, so they become one."""
    alike: dict[tuple[str, str], Interaction] = {}
    for new in interactions:
        if held := alike.get(key := (new.kind, new.product)):
            value = total_value([held, new])
            new = replace(new, value=value, rating=new.rating or held.rating)
            new.list_id = new.list_id or held.list_id
        alike[key] = new
    return list(alike.values())


def total_value(interactions: Iterable[Interaction]) -> float | None:
    values = [done.value for done in interactions if done.value is not None]
    return sum(values) if values else None


class OrderLine(Struct, gc=False):
    """One product of an order. Its id may be in `product_id`, `item_id`, `id` or `sku` instead."""

    product: Id | None = None
    value: Annotated[float | str | None, Meta(description="The line's total.")] = None
    price: Annotated[float | str | None, Meta(description="Of one unit.")] = None
    quantity: float | str | None = None
    list_id: _ListId = None


class FeedbackEvent(Struct, gc=False):
    """What a customer did with a product. It needs a `rating`, `value`, `kind` or `order`."""

    rating: Id | bool | None = None
    customer_id: Id | None = None
    product: Id | None = None
    value: float | str | None = None
    event_id: _EventId = None
    kind: _Kind = None
    order: _Order = None
    products: list[Id | OrderLine] | None = None
    price: Annotated[Any, Meta(description="Of one unit. Read only with no `value`.")] = None
    quantity: Annotated[
        Any, Meta(description="A negative one makes a return. Read only with no `value`.")
    ] = None
    list_id: _ListId = None


class PurchaseEvent(Struct, gc=False):
    """What a customer paid for a product, or for an order of several."""

    value: float | str
    customer_id: Id | None = None
    product: Id | None = None
    event_id: _EventId = None
    order: _Order = None
    products: list[Id | OrderLine] | None = None
    list_id: _ListId = None
