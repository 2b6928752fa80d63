"""Whose record an event goes to, so that a guest who logs in counts as one customer in one arm."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

from needrate.events.logins import Login
from needrate.store.customers import CustomerStore
from needrate.store.facts import partition_source
from needrate.store.links import Account, Cookie, Link, owner_at


@dataclass(frozen=True)
class Identities:
    links: Mapping[str, Link] = field(default_factory=dict)
    logins: Sequence[tuple[str, Login]] = ()
    """Those that merged a cookie into a customer, each after its partition's offset field."""

    @classmethod
    def read(
        cls, store: CustomerStore, ids: Iterable[str], logins: Iterable[tuple[str, Login]]
    ) -> Self:
        """It links the logins itself, since the store's own reader may be behind."""
        merged = [
            (offset_field, login)
            for offset_field, login in logins
            if store.link(login, partition_source(offset_field)) == "logins"
        ]
        links = store.links.read({*ids, *(login.customer for _, login in merged)})
        owners = {link.customer for link in links.values() if isinstance(link, Cookie)}
        return cls(links | store.links.read(owners - links.keys()), merged)

    @property
    def first_logins(self) -> list[tuple[str, Login]]:
        """Those that gave a customer their arm."""
        return [(at, each) for at, each in self.logins if self.arm_id(each.customer) == each.cookie]

    def owner(self, name: str, time: int) -> str:
        return owner_at(name, self.links.get(name), time)

    def counted_as(self, name: str, time: int) -> str:
        """In a test, a second device is a customer of its own until its login."""
        link = self.links.get(name)
        return (
            self.owner(name, time)
            if isinstance(link, Cookie) and link.counted_from <= time
            else name
        )

    def arm_id(self, customer: str) -> str:
        """Empty for one who has not logged in."""
        link = self.links.get(customer)
        return link.arm_id if isinstance(link, Account) else ""
