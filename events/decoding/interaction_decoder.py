"""From bytes to interactions, or to the reason why not."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import msgspec
from msgspec import Struct

from needrate.common.lookup import Lookup
from needrate.common.values import Id, as_number, is_null, to_text
from needrate.events.interactions import Interaction, kind_of
from needrate.events.types import Rejection, to_json

from .limits import checked
from .mapping import FieldMapping
from .paths import KeyIds
from .scale_watch import none_of

EXAMPLE = 'a rating looks like {"customer_id": "c-42", "product": "x", "rating": RATING}'
OWN_SHAPE_HEADER = ("needrate_shape", b"own")
"""Marks an event that `POST /feedback` wrote, to which --field and --only don't apply."""

_LARGEST_VALUE = 1e15
_ABSENT = None, ""


Reading = Interaction | Rejection


class RawEvent(Struct, gc=False):
    """`rating` and `value` are checked apart, so that a bad one does not cost the other."""

    rating: Any = None
    value: Any = None
    customer_id: Id | None = None
    product: Id | None = None
    event_id: Any = None


_decode = msgspec.json.Decoder(RawEvent).decode


def raw_event(
    content: bytes, mapping: FieldMapping, key_ids: KeyIds | None = None
) -> RawEvent | Rejection:
    hint = mapping.hint(EXAMPLE)
    decode = partial(mapping.decode, kind=RawEvent, key_ids=key_ids) if mapping else _decode
    event = checked(content, decode, hint)
    if isinstance(event, RawEvent) and event.rating in _ABSENT and event.value in _ABSENT:
        return Rejection("InvalidEvent", f"it has no `rating`, and no `value`; {hint}")
    return event


class InteractionDecoder:
    def __init__(self, labels: Sequence[str]) -> None:
        self._labels, self._levels = labels, Lookup(labels)

    def decode(
        self, event: RawEvent, customer: str, time: int = 0, offset: int = 0
    ) -> list[Reading]:
        """One for its rating, and then one for its value."""
        product, event_id = to_text(event.product), _text(event.event_id)

        def interaction(rating: str | None, value: float | None) -> Interaction:
            return Interaction(
                customer,
                product,
                kind_of(rating, value),
                time,
                offset,
                rating,
                value,
                event_id="" if is_null(event_id) else event_id,
            )

        readings = list[Reading]()
        if isinstance(event.rating, dict | list):
            readings.append(Rejection("InvalidEvent", none_of(_text(event.rating), self._labels)))
        elif event.rating not in _ABSENT:
            level = self._levels[event.rating]
            label = self._labels[level] if level >= 0 else to_text(event.rating)
            readings.append(interaction(label, None))
        if event.value not in _ABSENT:
            value = _value(event.value)
            readings.append(value if isinstance(value, Rejection) else interaction(None, value))
        return readings


def _value(given: object) -> float | Rejection:
    if abs(value := as_number(given)) < _LARGEST_VALUE:
        return value
    message = f'the value "{_text(given):.100}" is not a number, such as 9.5'
    return Rejection("InvalidEvent", message)


def _text(given: object) -> str:
    return to_json(given).decode() if isinstance(given, dict | list) else to_text(given)
