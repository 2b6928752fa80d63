"""Stored customers, under Redis keys that are named by a hash of the id.

Views and carts have a record of their own, the *browsing*. So a view costs the same however much
its customer has bought, and someone who only browsed once can be dropped early.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence, Set
from datetime import timedelta
from itertools import chain, compress
from time import time_ns
from typing import Any

import msgspec
from msgspec.structs import replace

from needrate.events.logins import Login
from needrate.registry.redis_client import for_any_key, translated_errors
from needrate.registry.registry import Registry
from needrate.rollout.customer_record import Customer
from needrate.scoring.remembered import Remembered
from needrate.scoring.rotation import WithShowings

from .completeness import Completeness, Witness, state_of
from .customer_keys import SWAP, digest_of, get_all, swap
from .facts import Fact, Tombstone
from .links import Account, Cookie, Link, Links, Outcome, Stamp, decode_link, owner_of
from .records import (
    Change,
    Changes,
    Record,
    RecordStore,
    Respell,
    Write,
    activity_in,
    changes_in,
    decode,
    encode,
    settled,
)
from .showings import Showings
from .tombstones import Tombstones
from .trends import Trends
from .visitors import DEFAULT_MOST_VISITORS, VISIT_MS, VISITOR_EXPIRY, Visitors

_decode_counted = msgspec.json.Decoder(Customer).decode

DEFAULT_EXPIRY = timedelta(days=400)

# The monitor writes only if `forgets` is as it read it, so it can't put a record back.
_DELETE_COUNTED = """
for first = 1, #KEYS, 4 do
  local counts, customers, last_seen, visitors = unpack(KEYS, first, first + 3)
  local deleted = redis.call('HDEL', customers, ARGV[1])
  redis.call('ZREM', last_seen, ARGV[1])
  redis.call('ZREM', visitors, ARGV[1])
  if redis.call('EXISTS', counts) == 1 then
    redis.call('HINCRBY', counts, 'forgets', 1)
    if deleted == 1 then redis.call('HINCRBY', counts, 'stored', -1) end
  end
end
"""

_BROWSING = frozenset({"view", "cart"})
_NEW = Remembered()


class _ByDigest(RecordStore):
    def __init__(self, registry: Registry, expiry: timedelta, suffix: str = "") -> None:
        super().__init__(registry)
        self._expiry_ms, self._suffix = expiry // timedelta(milliseconds=1), suffix
        self.expiry = expiry

    def key(self, digest: str) -> str:
        return f"{self._keys.customer_prefix}{digest}{self._suffix}"

    def prolong(self, digests: Collection[str], expiry: timedelta) -> list[str]:
        """Gives those that have a record."""
        with for_any_key(self._client).pipeline(transaction=False) as writes:
            for digest in digests:
                writes.pexpire(self.key(digest), expiry)
            return list(compress(digests, writes.execute()))

    def _read(self, names: Sequence[str]) -> Sequence[bytes | None]:
        return get_all(self._client, list(map(self.key, names)))

    def _write(self, writes: Sequence[Write]) -> list[str]:
        with for_any_key(self._client).pipeline(transaction=False) as batch:
            for digest, old, new in writes:
                batch.execute_command("EVAL", SWAP, 1, self.key(digest), old, new, self._expiry_ms)
            done = batch.execute()
        return [write[0] for write, is_done in zip(writes, done, strict=True) if not is_done]


class CustomerStore:
    def __init__(
        self,
        registry: Registry,
        expiry: timedelta = DEFAULT_EXPIRY,
        witness: Witness | None = None,
        most_visitors: int = DEFAULT_MOST_VISITORS,
    ) -> None:
        self._client, self._keys, self._expiry = registry.client, registry.keys, expiry
        self._records, self.tombstones = _ByDigest(registry, expiry), Tombstones(registry)
        self._browsing = _ByDigest(registry, min(expiry, VISITOR_EXPIRY), ":browsing")
        self._visitors = Visitors(registry, most_visitors, self._browsing.key)
        self.links = Links(registry, expiry)
        self.showings, self._trends = Showings(registry, expiry), Trends(registry)
        self._completeness = Completeness(registry)
        self._witness = witness or Witness(registry.name)

    @property
    def _shards(self) -> Any:
        return for_any_key(self._client)

    def add(self, changes: Changes, respell: Respell = list) -> Counter[str]:
        """Counts as `RecordStore.add` does, and the `visitors` and `visitors_dropped`.

        What a cookie does goes to the customer whom it has logged in as.
        """
        links = self.links.read(changes)
        counts = self._add(self._by_owner(changes, links) if links else changes, respell)
        self.links.prolong(links)
        for name in links:  # Last, so that a tombstone that is read again still finds every id.
            for tombstone in (each for each in changes[name] if isinstance(each, Tombstone)):
                for linked in reversed(self.links.ids_of(name, tombstone)):
                    self.links.forget(linked, tombstone)
        return counts

    def _by_owner(self, changes: Changes, links: Mapping[str, Link]) -> Changes:
        owned = defaultdict[str, list[Change]](list)
        tombstones = self.tombstones.read(list(map(digest_of, links)))
        for name, given in changes.items():
            link, forgotten = links.get(name), tombstones.get(digest_of(name))
            for change in given:
                if isinstance(change, Tombstone):
                    for linked in self.links.ids_of(name, change) if link else [name]:
                        owned[linked].append(change)
                elif not isinstance(link, Cookie) or (forgotten and forgotten.voids(change)):
                    owned[name].append(change)
                elif _shows_customer(change):
                    self.links.end(name, _now_ms())
                    owned[name].append(change)
                elif not link.covers(change.time):
                    owned[name].append(change)
                elif link.customer:
                    owned[link.customer].append(change)
        return owned

    def link(self, login: Login, source: int) -> Outcome:
        """Makes the cookie stand for the customer. `merge` then moves what it did before."""
        customer, cookie, now_ms = login.customer, login.cookie, _now_ms()
        stamp = Stamp(min(login.time, now_ms), login.offset, source)
        tombstones = self.tombstones.read([digest_of(customer), digest_of(cookie)])
        if customer == cookie or any(map(stamp.is_void, tombstones.values())):
            return "void_logins"
        links = self.links.read([customer, cookie])
        if cookie not in links and any(map(_shows_customer, self._facts(cookie))):
            return "refused_logins"
        stamp = replace(stamp, time=stamp.time or now_ms)
        keeps_arm = customer not in links and self._was_in_test(customer, stamp.time)
        forgotten = tombstones.get(digest_of(cookie))
        return self.links.log_in(
            customer, cookie, stamp, keeps_arm, forgotten.time if forgotten else 0
        )

    def merge(self, cookies: Collection[str], respell: Respell = list) -> Counter[str]:
        """Moves what these did as guests to their customers. Counts as `add` does."""
        counts = Counter[str]()
        for cookie, link in self.links.read(cookies).items():
            if isinstance(link, Cookie) and link.customer:
                with translated_errors(self._client):
                    self._make_customers([link.customer])
                    self._set_expiries({digest_of(link.customer)}, set(), {})
                    counts += self._move(cookie, link, respell)
        return counts

    def _move(self, cookie: str, link: Cookie, respell: Respell) -> Counter[str]:
        """The customer gets each fact before the cookie loses it, so a crash loses none."""
        counts, digest = Counter[str](), digest_of(cookie)
        for part in self._records, self._browsing:
            while stored := get_all(self._client, [part.key(digest)])[0]:
                moved, left = list[Change](), list[Change]()
                for change in changes_in(stored):
                    is_guests = isinstance(change, Fact) and not _shows_customer(change)
                    (moved if is_guests and link.covers(change.time) else left).append(change)
                if not moved and (left or link.until is not None):
                    break
                counts += self._add({link.customer: moved}, respell, are_new=False)
                record = settled(left)[0]
                record.customer_id = cookie if record.times and part is self._records else ""
                rest = encode(record) if left else None
                if swap(self._client, part.key(digest), stored, rest, part.expiry):
                    break
        if link.until is None:
            self._visitors.update({}, [digest])
        return counts

    def _was_in_test(self, customer: str, before_ms: int) -> bool:
        with translated_errors(self._client):
            tests = self._keys.rollout, self._keys.holdout
            records = [self._client.hget(keys.customers, customer) for keys in tests]
        return any(each and _decode_counted(each).first_visit_ms() < before_ms for each in records)

    def _add(self, changes: Changes, respell: Respell, are_new: bool = True) -> Counter[str]:
        lasting, browsing = dict[str, list[Change]](), dict[str, list[Change]]()
        ids = {digest_of(customer): customer for customer in changes}
        for digest, customer in ids.items():
            for change in changes[customer]:
                if isinstance(change, Tombstone):
                    self.tombstones.add({digest: change})
                    self._delete_counted(customer)
                    self.showings.delete([digest])
                    self._trends.forget(digest, _now_ms())
                    lasting.setdefault(digest, [])
                    browsing.setdefault(digest, [])
                else:
                    part = browsing if change.kind in _BROWSING else lasting
                    part.setdefault(digest, []).append(change)
        # A record has its tombstone too, which stops a writer who is under way. But records expire.
        tombstones = self.tombstones.read(list(lasting | browsing))
        sold = {digest: _sold(done, tombstones.get(digest)) for digest, done in lasting.items()}
        self._trends.add(sold if are_new else {}, _now_ms())
        for digest, tombstone in tombstones.items():
            for part in lasting, browsing:
                part.get(digest, []).append(tombstone)
        outcomes = self._records.add_each(lasting, respell, ids)
        for digest, more in self._browsing.add_each(browsing, respell).items():
            both = outcomes[digest] = outcomes.get(digest, Counter()) + more
            both["changed"], both["voided"] = min(both["changed"], 1), min(both["voided"], 1)
        with translated_errors(self._client):
            return sum(outcomes.values(), self._set_expiries(lasting.keys(), browsing.keys(), ids))

    def _set_expiries(
        self, written: Set[str], browsed: Set[str], ids: Mapping[str, str]
    ) -> Counter[str]:
        """Browsing is written with a visitor's expiry. A customer is whoever has another record."""
        customers = {*written, *self._records.prolong(browsed - written, self._expiry)}
        others, visitors, returning = list(browsed - customers), dict[str, int](), list[str]()
        stored = get_all(self._client, list(map(self._browsing.key, others))) if others else []
        for digest, record in zip(others, stored, strict=True):
            times = decode(record).times or [0]
            if times[-1] - times[0] > VISIT_MS:
                returning.append(digest)
            else:
                visitors[digest] = times[-1]
        self._make_customers([ids[digest] for digest in returning])
        staying = self._browsing.prolong([*customers, *returning], self._expiry)
        dropped = self._visitors.update(visitors, staying)
        return Counter(visitors=len(visitors), visitors_dropped=dropped)

    def _make_customers(self, customers: Iterable[str]) -> None:
        with self._shards.pipeline(transaction=False) as writes:
            for customer in customers:
                empty = encode(Record(customer_id=customer))
                writes.set(self._key(customer), empty, px=self._expiry, nx=True)
            writes.execute()

    def forget(self, customer: str, now_ms: int, ends: Iterable[tuple[int, int]] = ()) -> Tombstone:
        """All that is held under any of their ids, even if a clock that runs ahead has dated it."""
        ids, digest = self.links.ids_of(customer), digest_of(customer)
        times = [fact.time for name in ids for fact in self._facts(name)]
        for link in self.links.read(ids).values():
            logins = [link.login] if isinstance(link, Cookie) else link.cookies.values()
            times += (login.time for login in logins)
        time = max(now_ms, max(times, default=-1) + 1)
        self.add({customer: [Tombstone(time, ends=tuple(sorted(ends)))]})
        return self.tombstones.read([digest])[digest]

    def _facts(self, customer: str) -> list[Fact]:
        """Without those of a damaged record."""
        held = chain.from_iterable(map(changes_in, self._stored([digest_of(customer)])))
        return [change for change in held if isinstance(change, Fact)]

    def restore(self, tombstones: Mapping[str, Tombstone]) -> None:
        """By digest. Those that Redis has lost void their customers' records again."""
        if lost := self.tombstones.add(tombstones):
            self.showings.delete(lost)
            stored = self._stored(lost)
            for records, found in (self._records, stored[::2]), (self._browsing, stored[1::2]):
                records.add({digest: [tombstones[digest]] for digest in compress(lost, found)})

    def recall(self, customers: Sequence[str]) -> dict[str, Remembered]:
        """In one round trip, and a second for the customers whom any cookies stand for.

        An unknown id is a new customer, and a damaged record is left out. Raises StoreLost.
        """
        found, owners = self._recall(customers)
        if owners:
            of_owners = self._recall(list(set(owners.values())))[0]
            found |= {
                name: of_owners[owner] for name, owner in owners.items() if owner in of_owners
            }
        if rotated := [name for name in customers if type(name) is WithShowings and name in found]:
            shown = self.showings.read([digest_of(owners.get(name, name)) for name in rotated])
            for name, showings in zip(rotated, shown, strict=True):
                found[name] = replace(found[name], showings=showings)
        return found

    def _recall(self, ids: Sequence[str]) -> tuple[dict[str, Remembered], dict[str, str]]:
        """Those who stand for themselves, and for each of the others their customer."""
        digests = list(map(digest_of, ids))
        *stored, state = self._stored(digests, *map(self.links.key, digests), self._keys.state)
        self._witness.check(state_of(state) if state else self._completeness.read())
        records, links = stored[: 2 * len(ids)], stored[2 * len(ids) :]
        found, owners = dict[str, Remembered](), dict[str, str]()
        for name, lasting, browsing, linked in zip(
            ids, records[::2], records[1::2], links, strict=True
        ):
            try:
                if owner := owner_of(link := decode_link(linked) if linked else None):
                    owners[name] = owner
                elif lasting or browsing or link:
                    found[name] = _remembered(lasting, browsing, link)
                else:
                    found[name] = _NEW
            except ValueError:
                continue
        return found, owners

    def record(self, customer: str) -> Record:
        """Without their browsing."""
        return decode(self._stored([digest_of(customer)])[0])

    def facts(self, customer: str) -> list[Fact]:
        records = map(decode, self._stored([digest_of(customer)]))
        return [fact for record in records for fact in record.facts()]

    def forgotten(self, customers: Sequence[str]) -> dict[str, int]:
        """When any of them were, in Unix milliseconds."""
        digests = {digest_of(customer): customer for customer in customers}
        return {digests[at]: last.time for at, last in self.tombstones.read(list(digests)).items()}

    def expires_in(self, customer: str) -> timedelta | None:
        with translated_errors(self._client):
            left_ms = max(map(self._shards.pttl, self._keys_of([digest_of(customer)])))
        return timedelta(milliseconds=left_ms) if left_ms >= 0 else None

    def keep(self, customers: Collection[str]) -> set[str]:
        """Those who visit are not silent. Gives those of them who are stored customers."""
        self.links.prolong(links := self.links.read(customers))
        owners = filter(None, map(owner_of, links.values()))
        by_digest = {digest_of(customer): customer for customer in (*customers, *owners)}
        with translated_errors(self._client):
            return {by_digest[digest] for digest in self._records.prolong(by_digest, self._expiry)}

    def _stored(self, digests: Sequence[str], *other_keys: str) -> list[bytes | None]:
        """Each one's record, and then their browsing."""
        with translated_errors(self._client):
            return get_all(self._client, [*self._keys_of(digests), *other_keys])

    def _keys_of(self, digests: Sequence[str]) -> list[str]:
        return [part.key(digest) for digest in digests for part in (self._records, self._browsing)]

    def _delete_counted(self, customer: str) -> None:
        keys = list[str]()
        for counted in self._keys.live, self._keys.rollout, self._keys.holdout, self._keys.journals:
            keys += counted.counts, counted.customers, counted.last_seen, counted.visitors
        with translated_errors(self._client):
            self._client.eval(_DELETE_COUNTED, len(keys), *keys, customer)

    def _key(self, customer: str) -> str:
        return self._records.key(digest_of(customer))


def _now_ms() -> int:
    return time_ns() // 1_000_000


def _sold(changes: Iterable[Change], tombstone: Tombstone | None) -> Iterator[Fact]:
    """The purchases that feed a trend."""
    for fact in (change for change in changes if isinstance(change, Fact)):
        is_void = tombstone and tombstone.voids(fact)
        if fact.kind == "purchase" and not fact.is_loaded and not is_void:
            yield fact


def _shows_customer(fact: Fact) -> bool:
    """A guest may view, buy and rate. Only a customer has attributes, or orders in a table."""
    may_be_loaded = fact.is_loaded or fact.source is None
    return fact.kind == "attribute" or (may_be_loaded and fact.kind not in _BROWSING)


def _remembered(lasting: bytes | None, browsing: bytes | None, link: Link | None) -> Remembered:
    record = decode(lasting)
    activity = activity_in(record, decode(browsing)) if browsing else activity_in(record)
    return Remembered(record.attributes, activity, link.arm_id if isinstance(link, Account) else "")
