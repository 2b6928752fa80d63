"""Stored customers, under Redis keys that are named by a hash of the id.

Views and carts have a record of their own, the *browsing*. So a view costs the same however much
its customer has bought, and someone who only browsed once can be dropped early.
"""

import hashlib
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence, Set
from datetime import timedelta
from itertools import chain, compress
from typing import Any

import msgspec

from needrate.registry.redis_client import for_any_key, translated_errors
from needrate.registry.registry import Registry
from needrate.scoring.remembered import Remembered

from .completeness import Completeness, Witness, state_of
from .facts import Fact, Tombstone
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
)
from .visitors import DEFAULT_MOST_VISITORS, VISIT_MS, VISITOR_EXPIRY, Visitors

_SWAP_TOMBSTONE = """
if (redis.call('HGET', KEYS[1], ARGV[1]) or '') ~= ARGV[2] then return 0 end
redis.call('HSET', KEYS[1], ARGV[1], ARGV[3])
return 1
"""

_decode_tombstone = msgspec.json.Decoder(Tombstone).decode

DEFAULT_EXPIRY = timedelta(days=400)

_WRITE = """
if (redis.call('GET', KEYS[1]) or '') ~= ARGV[1] then return 0 end
redis.call('SET', KEYS[1], ARGV[2], 'PX', ARGV[3])
return 1
"""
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


def tombstone_of(stored: bytes) -> Tombstone:
    """
    >>> tombstone_of(b"4000:2") == tombstone_of(b"[4000,2]")
    True
    """
    return _decode_tombstone(
        stored if stored.startswith(b"[") else b"[%b]" % stored.replace(b":", b",")
    )


class Tombstones:
    """Of forgotten customers. Redis keeps them for good, by a hash of the id."""

    def __init__(self, registry: Registry) -> None:
        self._client, self._key = registry.client, registry.keys.forgotten

    def read(self, digests: Sequence[str]) -> dict[str, Tombstone]:
        return {digest: tombstone_of(mark) for digest, mark in self._marks(digests).items() if mark}

    def read_all(self) -> dict[str, Tombstone]:
        with translated_errors(self._client):
            marks = self._client.hscan_iter(self._key, count=1000)
            return {digest.decode(): tombstone_of(mark) for digest, mark in marks}

    def add(self, tombstones: Mapping[str, Tombstone]) -> list[str]:
        """Gives the digests for which this was news."""
        changed, waiting = list[str](), list(tombstones)
        while waiting:
            marks, waiting = self._marks(waiting), []
            for digest, mark in marks.items():
                held = tombstone_of(mark) if mark else None
                if (new := tombstones[digest].joined(held)) != held:
                    swap = digest, mark or b"", msgspec.json.encode(new)
                    with translated_errors(self._client):
                        is_done = self._client.eval(_SWAP_TOMBSTONE, 1, self._key, *swap)
                    (changed if is_done else waiting).append(digest)
        return changed

    def _marks(self, digests: Sequence[str]) -> dict[str, bytes | None]:
        with translated_errors(self._client):
            marks = self._client.hmget(self._key, digests) if digests else []
        return dict(zip(digests, marks, strict=True))


def digest_of(customer: str) -> str:
    return hashlib.blake2b(customer.encode(errors="surrogatepass"), digest_size=16).hexdigest()


class _ByDigest(RecordStore):
    def __init__(self, registry: Registry, expiry: timedelta, suffix: str = "") -> None:
        super().__init__(registry)
        self._expiry_ms, self._suffix = expiry // timedelta(milliseconds=1), suffix

    def key(self, digest: str) -> str:
        return f"{self._keys.customer_prefix}{digest}{self._suffix}"

    def prolong(self, digests: Collection[str], expiry: timedelta) -> list[str]:
        """Gives those that have a record."""
        with for_any_key(self._client).pipeline(transaction=False) as writes:
            for digest in digests:
                writes.pexpire(self.key(digest), expiry)
            return list(compress(digests, writes.execute()))

    def _read(self, names: Sequence[str]) -> Sequence[bytes | None]:
        return _get(self._client, list(map(self.key, names)))

    def _write(self, writes: Sequence[Write]) -> list[str]:
        with for_any_key(self._client).pipeline(transaction=False) as batch:
            for digest, old, new in writes:
                batch.execute_command(
                    "EVAL", _WRITE, 1, self.key(digest), old, new, self._expiry_ms
                )
            done = batch.execute()
        return [write[0] for write, is_done in zip(writes, done, strict=True) if not is_done]


def _get(client: Any, keys: list[str]) -> list[bytes | None]:
    shards = for_any_key(client)
    stored: list[bytes | None] = getattr(shards, "mget_nonatomic", shards.mget)(keys)
    return stored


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
        self._completeness = Completeness(registry)
        self._witness = witness or Witness(registry.name)

    @property
    def _shards(self) -> Any:
        return for_any_key(self._client)

    def add(self, changes: Changes, respell: Respell = list) -> Counter[str]:
        """Counts as `RecordStore.add` does, and the `visitors` and `visitors_dropped`."""
        lasting, browsing = dict[str, list[Change]](), dict[str, list[Change]]()
        ids = {digest_of(customer): customer for customer in changes}
        for digest, customer in ids.items():
            for change in changes[customer]:
                if isinstance(change, Tombstone):
                    self.tombstones.add({digest: change})
                    self._delete_counted(customer)
                    lasting.setdefault(digest, [])
                    browsing.setdefault(digest, [])
                else:
                    part = browsing if change.kind in _BROWSING else lasting
                    part.setdefault(digest, []).append(change)
        # A record has its tombstone too, which stops a writer who is under way. But records expire.
        for digest, tombstone in self.tombstones.read(list(lasting | browsing)).items():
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
        stored = _get(self._client, list(map(self._browsing.key, others))) if others else []
        for digest, record in zip(others, stored, strict=True):
            times = decode(record).times or [0]
            if times[-1] - times[0] > VISIT_MS:
                returning.append(digest)
            else:
                visitors[digest] = times[-1]
        with self._shards.pipeline(transaction=False) as writes:
            for digest in returning:
                empty = encode(Record(customer_id=ids[digest]))
                writes.set(self._records.key(digest), empty, px=self._expiry, nx=True)
            writes.execute()
        staying = self._browsing.prolong([*customers, *returning], self._expiry)
        dropped = self._visitors.update(visitors, staying)
        return Counter(visitors=len(visitors), visitors_dropped=dropped)

    def forget(self, customer: str, now_ms: int, ends: Iterable[tuple[int, int]] = ()) -> Tombstone:
        """All that is held, even if a monitor whose clock runs ahead has dated it."""
        held = chain.from_iterable(map(changes_in, self._stored([digest := digest_of(customer)])))
        time = max([now_ms, *(f.time + 1 for f in held if isinstance(f, Fact))])
        self.add({customer: [Tombstone(time, ends=tuple(sorted(ends)))]})
        return self.tombstones.read([digest])[digest]

    def restore(self, tombstones: Mapping[str, Tombstone]) -> None:
        """By digest. Those that Redis has lost void their customers' records again."""
        if lost := self.tombstones.add(tombstones):
            stored = self._stored(lost)
            for records, found in (self._records, stored[::2]), (self._browsing, stored[1::2]):
                records.add({digest: [tombstones[digest]] for digest in compress(lost, found)})

    def recall(self, customers: Sequence[str]) -> dict[str, Remembered]:
        """In one round trip. An unknown id is a new customer, and a damaged record is left out.

        Raises StoreLost.
        """
        *stored, state = self._stored(list(map(digest_of, customers)), self._keys.state)
        self._witness.check(state_of(state) if state else self._completeness.read())
        found: dict[str, Remembered] = {}
        for customer, lasting, browsing in zip(customers, stored[::2], stored[1::2], strict=True):
            try:
                found[customer] = _remembered(lasting, browsing) if lasting or browsing else _NEW
            except ValueError:
                continue
        return found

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
        by_digest = {digest_of(customer): customer for customer in customers}
        with translated_errors(self._client):
            return {by_digest[digest] for digest in self._records.prolong(by_digest, self._expiry)}

    def _stored(self, digests: Sequence[str], *other_keys: str) -> list[bytes | None]:
        """Each one's record, and then their browsing."""
        with translated_errors(self._client):
            return _get(self._client, [*self._keys_of(digests), *other_keys])

    def _keys_of(self, digests: Sequence[str]) -> list[str]:
        return [part.key(digest) for digest in digests for part in (self._records, self._browsing)]

    def _delete_counted(self, customer: str) -> None:
        keys = list[str]()
        for counted in self._keys.live, self._keys.rollout:
            keys += counted.counts, counted.customers, counted.last_seen, counted.visitors
        with translated_errors(self._client):
            self._client.eval(_DELETE_COUNTED, len(keys), *keys, customer)

    def _key(self, customer: str) -> str:
        return self._records.key(digest_of(customer))


def _remembered(lasting: bytes | None, browsing: bytes | None) -> Remembered:
    record = decode(lasting)
    activity = activity_in(record, decode(browsing)) if browsing else activity_in(record)
    return Remembered(record.attributes, activity)
