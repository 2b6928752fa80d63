"""From bytes to interactions, or to the reason why not."""

import math
from collections.abc import Mapping, Sequence
from functools import lru_cache, partial
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from needrate.common.kinds import KINDS, Meaning, meaning_of, misplaced_kind
from needrate.common.lookup import Lookup
from needrate.common.values import Id, as_number, to_text
from needrate.events.interactions import TRADES, Interaction, merged
from needrate.events.types import Rejection

from .limits import checked
from .mapping import FieldMapping
from .order_lines import (
    ABSENT,
    InvalidPart,
    Line,
    amount,
    any_text,
    id_in,
    line_of,
    read_lines,
    sharing,
)
from .paths import KeyIds
from .scale_watch import none_of

EXAMPLE = (
    'feedback looks like {"customer_id": "c-42", "product": "x", "rating": RATING}, or has'
    ' "kind": "view" in place of the rating'
)
OWN_SHAPE_HEADER = ("needrate_shape", b"own")
"""Marks an event that a worker took over HTTP, to which --field and --only don't apply."""
IGNORED_KIND = Rejection("IgnoredKind", "its kind counts for nothing")

_UNMAPPED = FieldMapping()
_MOST_WORDS = 1000

Reading = Interaction | Rejection


class RawEvent(Struct, gc=False):
    """The rating is checked apart from the rest, so that a bad one does not cost the other."""

    rating: Any = None
    value: Any = None
    customer_id: Id | None = None
    product: Id | None = None
    event_id: Any = None
    list_id: Any = None
    kind: Any = None
    order: Any = None
    products: Any = None
    price: Any = None
    quantity: Any = None
    type: Any = None
    event: Any = None
    action: Any = None


_decode = msgspec.json.Decoder(RawEvent).decode


def raw_event(
    content: bytes, mapping: FieldMapping, key_ids: KeyIds | None = None
) -> RawEvent | Rejection:
    hint = mapping.hint(EXAMPLE)
    decode = partial(_decode_mapped, mapping, key_ids) if mapping else _decode
    event = checked(content, decode, hint)
    if isinstance(event, RawEvent) and all(
        part in ABSENT for part in (event.rating, event.value, event.kind, event.order)
    ):
        return Rejection("InvalidEvent", f"it has no `rating`, `value`, `kind` or `order`; {hint}")
    return event


def _decode_mapped(
    mapping: FieldMapping, key_ids: KeyIds | None, content: bytes
) -> RawEvent | Rejection:
    """A team's `price` or `quantity` is passed over unless it is a number."""
    event = mapping.decode(content, RawEvent, key_ids)
    has_amounts = b'"price"' in content or b'"quantity"' in content
    if has_amounts and isinstance(event, RawEvent) and event.value in ABSENT:
        message = mapping.message(content)
        numbers = (as_number(any_text(message.get(name))) for name in ("price", "quantity"))
        event.price, event.quantity = (None if math.isnan(each) else each for each in numbers)
    return event


class InteractionDecoder:
    def __init__(self, labels: Sequence[str], means: Mapping[str, Meaning] | None = None) -> None:
        """With no `labels`, a rating shows only that its product was bought."""
        self._labels, self._levels, self._means = labels, Lookup(labels), means
        self._meaning_of = lru_cache(_MOST_WORDS)(partial(meaning_of, means=means))

    def decode(
        self,
        event: RawEvent,
        customer: str,
        time: int = 0,
        offset: int = 0,
        mapping: FieldMapping = _UNMAPPED,
    ) -> list[Reading]:
        """One for its rating, and then one for each product that the rest of it is about."""
        rating = Interaction(customer, to_text(event.product), "rating", time, offset)
        rating.event_id, rating.list_id = id_in(event.event_id), id_in(event.list_id)
        readings = list[Reading]()
        if isinstance(event.rating, dict | list):
            problem = none_of(any_text(event.rating), self._labels or ["the ratings"])
            readings.append(Rejection("InvalidEvent", problem))
        elif event.rating not in ABSENT:
            level = self._levels[event.rating]
            label = self._labels[level] if level >= 0 else to_text(event.rating)
            kind = "rating" if self._labels else "purchase"
            readings.append(replace(rating, kind=kind, rating=label))
        try:
            if (meaning := self._meaning(event, mapping)) == "ignore":
                return readings or [IGNORED_KIND]
            if meaning:
                readings += _actions(event, replace(rating, kind=meaning), mapping)
        except InvalidPart as error:
            readings.append(Rejection("InvalidEvent", str(error)))
        if self._labels or len(readings) == 1:
            return readings
        done = [read for read in readings if isinstance(read, Interaction)]
        return [*merged(done), *(read for read in readings if isinstance(read, Rejection))]

    def _meaning(self, event: RawEvent, mapping: FieldMapping) -> Meaning | None:
        """None for a mere rating. That needs no `kind`, so one that is unknown is passed over."""
        is_rated, is_paid = event.rating not in ABSENT, event.value not in ABSENT
        word = any_text(event.kind)[:100]
        meaning = self._meaning_of(word) if word else None
        if word and not (meaning or is_rated or (is_paid and not mapping.claims("kind"))):
            raise InvalidPart(
                f'the kind "{word}" is not known; choose from {", ".join(KINDS)}, or train with'
                " --kind-means WORD=KIND"
            )
        if not (word or is_rated or is_paid):
            is_negative = as_number(any_text(event.quantity)) < 0
            if problem := misplaced_kind(event, "purchase", self._means, is_negative):
                raise InvalidPart(f"it {problem}")
        if is_rated and not is_paid:
            return None if meaning == "purchase" and event.order in ABSENT else meaning
        return meaning or "purchase"


def _actions(event: RawEvent, action: Interaction, mapping: FieldMapping) -> list[Interaction]:
    """`action` has all that the event's products share."""
    if isinstance(event.order, dict | list | bool):
        raise InvalidPart("`order` must be the order's id, as text or a number")
    order, lines = id_in(event.order), _lines(event, action.product, mapping)

    def of_line(line: Line) -> Interaction:
        return replace(action, product=line.product, list_id=line.list_id or action.list_id)

    if action.kind not in TRADES:
        if not lines[0].product:
            raise InvalidPart(f"a {action.kind} needs a `product`, or `products`")
        return merged(map(of_line, lines))

    if event.value in ABSENT:  # A `value` says by its own sign whether it was a refund.
        stated = line_of(action.product, None, event.price, event.quantity)
        if lines == [Line(action.product)]:
            lines = [stated]
        elif stated.is_returned and action.kind != "return":
            raise InvalidPart(
                'give a negative `quantity` in each of `products`, or "kind": "return"'
            )

    def trade(line: Line) -> Interaction:
        value = line.value
        if action.kind == "return" or line.is_returned or (value or 0) < 0:
            value = value and -abs(value)
            return replace(of_line(line), kind="return", value=value, order=order)
        return replace(of_line(line), value=value, order=order)

    return merged(map(trade, sharing(amount(event.value, "value"), lines)))


def _lines(event: RawEvent, product: str, mapping: FieldMapping) -> list[Line]:
    """A `product` wins over `products`, unless --field names those."""
    if event.products not in ABSENT and (not product or "products" in mapping.fields):
        try:
            return read_lines(event.products) or [Line(product)]
        except InvalidPart:
            if mapping.claims("products"):
                raise
    return [Line(product)]
