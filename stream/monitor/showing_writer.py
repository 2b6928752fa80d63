"""Stores what placements with `rotate` showed, from the prediction events."""

import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec
from msgspec import Struct

from needrate.events.types import to_json
from needrate.scoring.rotation import Showing
from needrate.store.customer_keys import digest_of
from needrate.store.customers import CustomerStore
from needrate.store.links import owner_at
from needrate.stream.interaction_reader import is_void
from needrate.stream.kafka.fetched import visit_ms
from needrate.stream.kafka.producer import now_ms

_MARK = b'"rotates":true'


class _Product(Struct, gc=False):
    product: str


class _List(Struct, gc=False):
    """As much of a prediction event as rotation needs."""

    event_id: str
    customer_id: str
    model: str
    placement: str
    rotates: bool
    predictions: list[_Product]


_decode_list = msgspec.json.Decoder(_List).decode


def store_showings(records: Iterable[Any], name: str, store: CustomerStore) -> None:
    """Only of stored customers, so neither a visitor nor an unknown cookie takes any room."""
    if not (found := list(_showings(records, name))):
        return
    links = store.links.read({customer for customer, _ in found})
    shown = defaultdict[str, list[Showing]](list)
    for customer, showing in found:
        shown[owner_at(customer, links.get(customer), showing.time_ms)].append(showing)
    customers, now = list(store.keep(shown)), now_ms()
    forgotten, new = store.forgotten(customers), {}
    for customer in customers:
        since = forgotten.get(customer)
        kept = [each for each in shown[customer] if not is_void(each.time_ms, since, now)]
        new[digest_of(customer)] = kept
    store.showings.add(new, now)
    meanwhile = store.forgotten(customers).items() - forgotten.items()
    store.showings.delete([digest_of(customer) for customer, _ in meanwhile])


def _showings(records: Iterable[Any], name: str) -> Iterator[tuple[str, Showing]]:
    for record in records:
        if _MARK not in (record.value or b""):
            continue
        try:
            event = _decode_list(record.value)
        except (ValueError, RecursionError):  # It is not ours.
            continue
        if event.rotates and event.model == name and event.predictions:
            products = tuple(each.product for each in event.predictions)
            identity = zlib.crc32(to_json(event.event_id))
            yield event.customer_id, Showing(visit_ms(record), identity, event.placement, products)
