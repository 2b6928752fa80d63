"""All that Redis holds about one customer. `customer show --json` prints this."""

from collections.abc import Sequence
from datetime import UTC, datetime
from itertools import chain
from typing import Any

import msgspec
from pydantic import BaseModel

from needrate.registry.registry import Registry
from needrate.rollout.customer_record import Customer
from needrate.rollout.journal import Journal
from needrate.store.customer_keys import digest_of
from needrate.store.customers import CustomerStore
from needrate.store.facts import Fact
from needrate.stream.kafka.fetched import milliseconds

from .tally import Tally

_KINDS = "attribute", "rating", "purchase", "return", "dislike", "cart", "view"


class Entry(BaseModel):
    name: str
    """Of an attribute or a product."""
    value: Any
    time: datetime


class Action(Entry):
    order: str | None = None


class Counted(BaseModel):
    """The monitor's record, for the live version or a rollout."""

    served: dict[str, list[Entry]]
    """By arm, each product with the probabilities that it was given."""
    ratings: list[Entry]
    purchases: list[Entry]


class CustomerData(BaseModel):
    customer_id: str
    cookies: list[str]
    """The ids that they had before they logged in."""
    attributes: list[Entry]
    ratings: list[Entry]
    purchases: list[Action]
    returns: list[Action]
    dislikes: list[Action]
    carts: list[Action]
    views: list[Action]
    showings: list[Entry]
    """For rotation: each one's placement, and the products that it showed."""
    lists: list[Entry]
    """From their journal: each one's placement, and the products that it held."""
    deeds: list[Entry]
    """From their journal: each one's product and kind."""
    expires: datetime | None
    forgotten: datetime | None
    monitor: dict[str, Counted]

    @property
    def is_empty(self) -> bool:
        return not (self.cookies or self.monitor or any(self.stored.values()))

    @property
    def stored(self) -> dict[str, Sequence[Entry]]:
        return {
            f"{kind}s": getattr(self, f"{kind}s") for kind in (*_KINDS, "showing", "list", "deed")
        }


def customer_data(registry: Registry, name: str) -> CustomerData:
    """`name` is their id, or a cookie that stands for them."""
    store = CustomerStore(registry)
    customer, *cookies = store.links.ids_of(name)
    facts, left = store.facts(customer), store.expires_in(customer)
    forgotten_ms = store.forgotten([customer]).get(customer)
    stored: dict[str, Any] = {
        f"{kind}s": [_of_fact(fact) for fact in facts if fact.kind == kind] for kind in _KINDS
    }
    shown = sorted(chain(*store.showings.read(list(map(digest_of, (customer, *cookies))))))
    scopes = {
        "live": registry.keys.live,
        "rollout": registry.keys.rollout,
        "holdout": registry.keys.holdout,
    }
    records = {
        scope if held_as == customer else f"{scope} ({held_as})": record
        for scope, keys in scopes.items()
        for held_as, record in Tally(registry, keys).read([customer, *cookies]).records.items()
    }
    kept = Tally(registry, registry.keys.journals).read([customer, *cookies]).records.values()
    journals = [msgspec.json.decode(record, type=Journal) for record in kept if record]
    return CustomerData(
        customer_id=customer,
        cookies=cookies,
        **stored,
        showings=[_entry(each.placement, each.products, each.time_ms) for each in shown],
        lists=[_entry(s.placement, s.products, s.time) for each in journals for s in each.lists],
        deeds=[_entry(d.product, d.kind, d.time) for each in journals for d in each.deeds],
        expires=(datetime.now(UTC) + left).replace(microsecond=0) if left else None,
        forgotten=_time(forgotten_ms) if forgotten_ms else None,
        monitor={scope: _counted(record) for scope, record in records.items() if record},
    )


def _counted(record: str) -> Counted:
    customer = msgspec.json.decode(record, type=Customer)
    return Counted(
        served={
            arm: [
                _entry(product, served.probabilities, milliseconds(served.time))
                for product, visits in products.items()
                for served in visits
            ]
            for arm, products in customer.served.items()
        },
        ratings=[
            _entry(name, rated.label, milliseconds(rated.time))
            for name, rated in customer.ratings.items()
        ],
        purchases=[_entry("value", bought.value, bought.time) for bought in customer.purchases],
    )


def _of_fact(fact: Fact) -> Entry:
    return Action(name=fact.name, value=fact.value, time=_time(fact.time), order=fact.order or None)


def _entry(name: str, value: object, time_ms: int) -> Entry:
    return Entry(name=name, value=value, time=_time(time_ms))


def _time(time_ms: int) -> datetime:
    return datetime.fromtimestamp(time_ms / 1000, UTC)
