"""Reads interactions from the feedback topic, for the monitor, the store and `collect`."""

import heapq
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from needrate.common.kinds import Meaning
from needrate.events.decoding.interaction_decoder import (
    EXAMPLE,
    OWN_SHAPE_HEADER,
    InteractionDecoder,
    Reading,
    raw_event,
)
from needrate.events.decoding.limits import checked
from needrate.events.decoding.mapping import FieldMapping
from needrate.events.decoding.mapping_check import MappingCheck
from needrate.events.decoding.paths import KeyIds, read_key
from needrate.events.decoding.scale_watch import ScaleWatch
from needrate.events.decoding.shared_topic import SharedTopic
from needrate.events.ids import customer_text, key_text
from needrate.events.interactions import Interaction
from needrate.events.logins import EXAMPLE as LOGIN_EXAMPLE
from needrate.events.logins import IdentifyEvent, Login, is_login
from needrate.events.types import Rejection
from needrate.models.document import Ratings
from needrate.store.attribute_reader import LONGEST_ID

from .kafka.fetched import CLOCK_MS, Unreadable, milliseconds

Source = TypeVar("Source")
Readings = list[tuple[int, Reading | Login]]
"""Each after its record's offset. A record may give several."""

NOT_A_RATING = Rejection("NotARating", "it is for the workers, which read the same topic")
_POSTED = FieldMapping()
_decode_login = msgspec.json.Decoder(IdentifyEvent).decode


def labels_of(ratings: Ratings) -> tuple[str, ...]:
    """The ratings that customers can give. Returns only stand in for those."""
    return () if ratings.of_returns else ratings.labels


def is_void(made_ms: int, forgotten_ms: int | None, now: int) -> bool:
    """Whether an event may be from before its customer was forgotten. One with no time, or with a
    time in the future, may be.
    """
    return forgotten_ms is not None and not forgotten_ms < made_ms <= now + CLOCK_MS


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


def login_in(content: bytes) -> Login | Rejection:
    return checked(content, lambda text: Login.of(_decode_login(text), LONGEST_ID), LOGIN_EXAMPLE)


class InteractionReader:
    """Reads one stream, and remembers enough of it to tell whether it is on the model's scale."""

    def __init__(
        self,
        labels: Sequence[str],
        means: Mapping[str, Meaning],
        mapping: FieldMapping,
        shared: SharedTopic | None,
        check: MappingCheck,
    ) -> None:
        self._mapping, self._shared, self._check = mapping, shared, check
        self._decoder, self.scale = InteractionDecoder(labels, means), ScaleWatch(labels)

    def read_all(self, records: Mapping[Source, Iterable[Any]]) -> dict[Source, Readings]:
        """By partition, what the stream's next records say."""
        return self.on_scale({source: self.decode(part) for source, part in records.items()})

    def decode(self, records: Iterable[Any]) -> Readings:
        """Not to be used before `on_scale` has seen them."""
        return [(record.offset, found) for record in records for found in self._decode(record)]

    def on_scale(self, decoded: Mapping[Source, Readings]) -> dict[Source, Readings]:
        """Rejects the strays, and the ratings that come with too many of them."""
        by_partition = (
            [read for _, read in part if isinstance(read, Interaction) and read.kind == "rating"]
            for part in decoded.values()
        )
        ratings = list(heapq.merge(*by_partition, key=lambda rating: rating.time))
        verdicts = {id(rating): self.scale.checked(rating) for rating in ratings}
        verdicts |= {id(ratings[at]): why for at, why in self.scale.see(ratings).items()}
        return {
            source: [(offset, verdicts.get(id(read), read)) for offset, read in part]
            for source, part in decoded.items()
        }

    def _decode(self, record: Any) -> Sequence[Reading | Login]:
        if isinstance(record, Unreadable):
            return [Rejection("UnreadableRecord", record.problem)]
        if record.value is None:
            return [NOT_A_RATING]
        mapping, shared, key = self._mapping, self._shared, record.key
        if (mapping or shared) and OWN_SHAPE_HEADER in record.headers:
            mapping, shared = _POSTED, None
        if b'"previous_id"' in record.value:
            message = checked(record.value, _POSTED.message, "")
            if isinstance(message, dict) and is_login(message, bool(mapping or shared)):
                if isinstance(login := login_in(record.value), Login):
                    login = replace(
                        login, time=milliseconds(record.timestamp), offset=record.offset
                    )
                return [login]
        if shared and not shared.holds_rating(record.value):
            return [NOT_A_RATING]
        key_ids = read_key(mapping.key_paths, key, record.headers) if mapping.key_paths else {}
        if isinstance(event := raw_event(record.value, mapping, key_ids), Rejection):
            return [event]
        if customer := customer_of(event.customer_id, key, key_ids, mapping, self._check):
            time = milliseconds(record.timestamp)
            return self._decoder.decode(event, customer, time, record.offset, mapping)
        if key and mapping.key_paths and not key_ids:
            return [Rejection("NoCustomer", mapping.misfit(key))]
        hint = mapping.hint(EXAMPLE)
        return [Rejection("NoCustomer", f"it has no customer id, nor has its key; {hint}")]
