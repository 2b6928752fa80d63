"""Which cookies have logged in as which customer.

An id is a cookie or a customer, and never both. So there are no chains and no cycles, and two
customers never merge.
"""

import logging
from collections.abc import Collection, Mapping
from datetime import timedelta
from typing import Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from needrate.registry.redis_client import for_any_key, translated_errors
from needrate.registry.registry import Registry

from .customer_keys import digest_of, get_all, swap
from .facts import Fact, Tombstone

MOST_COOKIES = 50

Outcome = Literal["logins", "shared_logins", "refused_logins", "void_logins"]

log = logging.getLogger(__name__)


class Stamp(Struct, array_like=True, frozen=True, order=True):
    """A login's place in Kafka."""

    time: int
    offset: int
    source: int

    def is_void(self, tombstone: Tombstone | None) -> bool:
        fact = Fact(self.time, self.offset, "view", source=self.source)
        return bool(tombstone and tombstone.voids(fact))


class Cookie(Struct, tag="cookie", frozen=True, omit_defaults=True):
    customer: str
    """Empty once newer cookies have pushed it out."""
    login: Stamp
    counted_from: int
    """The time from which the monitor counts its events as the customer's."""
    until: int | None = None
    """The time from which it stands for nobody, as when another customer logged in with it."""

    def covers(self, time: int) -> bool:
        return self.until is None or 0 < time < self.until


class Account(Struct, tag="account", frozen=True, omit_defaults=True):
    """Of a customer who has logged in."""

    arm_id: str
    """The id whose hash gives their arm: their first cookie, or their own."""
    cookies: dict[str, Stamp] = {}


Link = Cookie | Account

decode_link = msgspec.json.Decoder(Link).decode


def owner_of(link: Link | None) -> str:
    """The customer that a cookie stands for now, if any."""
    return link.customer if isinstance(link, Cookie) and link.until is None else ""


def owner_at(name: str, link: Link | None, time: int) -> str:
    """The customer that an id stood for at this time, or else the id itself."""
    return link.customer or name if isinstance(link, Cookie) and link.covers(time) else name


def after_login(
    links: Mapping[str, Link], customer: str, cookie: str, login: Stamp, keeps_arm: bool
) -> tuple[Outcome, dict[str, Link]]:
    """What a login comes to, and the links that it changes, in the order to write them.

    `links` has those of both ids. With `keeps_arm`, a first login leaves the customer their own.
    """
    account, held = links.get(customer), links.get(cookie)
    if isinstance(account, Cookie) or isinstance(held, Account):
        return "refused_logins", {}
    if held and held.customer == customer and held.covers(login.time):
        return "logins", {}
    if held and not held.customer and held.covers(login.time):
        return "void_logins", {}
    if held:
        ended = held if held.until is not None else replace(held, until=login.time)
        return "shared_logins", {cookie: ended, customer: account or Account(customer)}
    account = account or Account(customer if keeps_arm else cookie)
    cookies = {**account.cookies, cookie: login}
    changed: dict[str, Link] = {}
    if len(cookies) > MOST_COOKIES:
        oldest = min(cookies.keys() - {cookie}, key=lambda name: (cookies[name], name))
        changed[oldest] = Cookie("", cookies.pop(oldest), login.time, login.time)
    changed[customer] = replace(account, cookies=cookies)
    changed[cookie] = Cookie(customer, login, 0 if account.arm_id == cookie else login.time)
    return "logins", changed


class Links:
    """Each id's link is a Redis key of its own, beside its records, and expires as they do."""

    def __init__(self, registry: Registry, expiry: timedelta) -> None:
        self._client, self._prefix = registry.client, registry.keys.customer_prefix
        self._expiry = expiry

    def key(self, digest: str) -> str:
        return f"{self._prefix}{digest}:link"

    def read(self, ids: Collection[str]) -> dict[str, Link]:
        """Of those that have one."""
        return _decoded(self._stored(ids))

    def log_in(
        self, customer: str, cookie: str, login: Stamp, keeps_arm: bool, forgotten_ms: int
    ) -> Outcome:
        """Each write is a compare-and-set, and the same login again completes an interrupted one.

        `forgotten_ms` is when the cookie was last forgotten, or 0.
        """
        while True:
            stored = self._stored([customer, cookie])
            outcome, changed = after_login(_decoded(stored), customer, cookie, login, keeps_arm)
            for name in changed.keys() - stored.keys():
                stored |= self._stored([name])
                pushed_out = _decoded(stored).get(name)
                if not (isinstance(pushed_out, Cookie) and pushed_out.customer == customer):
                    del changed[name]
            if isinstance(new := changed.get(cookie), Cookie) and new.counted_from <= forgotten_ms:
                changed[cookie] = replace(new, counted_from=forgotten_ms and forgotten_ms + 1)
            if all(self._swap(name, stored[name], link) for name, link in changed.items()):
                return outcome

    def end(self, cookie: str, until: int) -> None:
        while True:
            stored = self._stored([cookie])
            link = _decoded(stored).get(cookie)
            if not (isinstance(link, Cookie) and link.until is None):
                return
            if self._swap(cookie, stored[cookie], replace(link, until=until)):
                return

    def ids_of(self, name: str, tombstone: Tombstone | None = None) -> list[str]:
        """All of one person: the customer, and then their cookies.

        With a `tombstone`, only logins before it count.
        """

        def counts(login: Stamp) -> bool:
            return tombstone is None or login.is_void(tombstone)

        link = self.read([name]).get(name)
        if isinstance(link, Cookie) and owner_of(link) and counts(link.login):
            customer = link.customer
            link = self.read([customer]).get(customer)
        else:
            customer = name
        listed = link.cookies if isinstance(link, Account) else {}
        held = self.read(listed)
        cookies = [
            cookie
            for cookie, login in listed.items()
            # A link expires if its cookie is silent, and the id may since be someone else's.
            if counts(login) and (cookie not in held or _is_of(held[cookie], customer))
        ]
        return list(dict.fromkeys([customer, *cookies, name]))

    def forget(self, name: str, tombstone: Tombstone) -> None:
        """Removes the logins that came before the tombstone."""
        while stored := self._stored([name])[name]:
            link: Link | None = _decoded({name: stored}).get(name)
            if isinstance(link, Account):
                left = {
                    k: login for k, login in link.cookies.items() if not login.is_void(tombstone)
                }
                is_whole = link.arm_id in left or link.arm_id not in link.cookies
                link = Account(link.arm_id if is_whole else name, left) if left else None
            elif link and link.login.is_void(tombstone):
                link = None
            if self._swap(name, stored, link):
                return

    def prolong(self, links: Mapping[str, Link]) -> None:
        """These, and the accounts that they stand for."""
        with (
            translated_errors(self._client),
            for_any_key(self._client).pipeline(transaction=False) as writes,
        ):
            for name in {*links, *filter(None, map(owner_of, links.values()))}:
                writes.pexpire(self.key(digest_of(name)), self._expiry)
            writes.execute()

    def _stored(self, ids: Collection[str]) -> dict[str, bytes | None]:
        with translated_errors(self._client):
            keys = [self.key(digest_of(name)) for name in ids]
            return dict(zip(ids, get_all(self._client, keys), strict=True))

    def _swap(self, name: str, old: bytes | None, link: Link | None) -> bool:
        new = msgspec.json.encode(link) if link else None
        with translated_errors(self._client):
            return new == old or swap(
                self._client, self.key(digest_of(name)), old, new, self._expiry
            )


def _is_of(link: Link, customer: str) -> bool:
    return isinstance(link, Cookie) and link.customer == customer


def _decoded(stored: Mapping[str, bytes | None]) -> dict[str, Link]:
    links = {}
    for name, link in stored.items():
        try:
            if link:
                links[name] = decode_link(link)
        except ValueError as error:
            log.error("A stored login is damaged (%s), and is not used; send it again", error)
    return links
