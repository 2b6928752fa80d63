"""Stored customers: one Redis key each, named by a hash of the id."""

import hashlib
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import timedelta
from typing import Any

import msgspec

from needrate.registry.redis_client import for_any_key, translated_errors
from needrate.registry.registry import Registry
from needrate.scoring.remembered import Remembered

from .completeness import Completeness, Witness, state_of
from .facts import Fact, Tombstone
from .records import Changes, Record, RecordStore, Respell, Write, changes_in, decode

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
for first = 1, #KEYS, 3 do
  local counts, customers, last_seen = KEYS[first], KEYS[first + 1], KEYS[first + 2]
  local deleted = redis.call('HDEL', customers, ARGV[1])
  redis.call('ZREM', last_seen, ARGV[1])
  if redis.call('EXISTS', counts) == 1 then
    redis.call('HINCRBY', counts, 'forgets', 1)
    if deleted == 1 then redis.call('HINCRBY', counts, 'stored', -1) end
  end
end
"""

_decode_remembered = msgspec.msgpack.Decoder(Remembered).decode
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
    def __init__(self, registry: Registry, expiry_ms: int) -> None:
        super().__init__(registry)
        self._expiry_ms = expiry_ms

    def read(self, digests: Sequence[str], *other_keys: str) -> list[bytes | None]:
        shards = for_any_key(self._client)
        read = getattr(shards, "mget_nonatomic", shards.mget)
        stored: list[bytes | None] = read([*map(self.key, digests), *other_keys])
        return stored

    def key(self, digest: str) -> str:
        return self._keys.customer_prefix + digest

    def _read(self, names: Sequence[str]) -> Sequence[bytes | None]:
        return self.read(names)

    def _write(self, writes: Sequence[Write]) -> list[str]:
        with for_any_key(self._client).pipeline(transaction=False) as batch:
            for digest, old, new in writes:
                batch.execute_command(
                    "EVAL", _WRITE, 1, self.key(digest), old, new, self._expiry_ms
                )
            done = batch.execute()
        return [write[0] for write, is_done in zip(writes, done, strict=True) if not is_done]


class CustomerStore:
    def __init__(
        self, registry: Registry, expiry: timedelta = DEFAULT_EXPIRY, witness: Witness | None = None
    ) -> None:
        self._client, self._keys = registry.client, registry.keys
        self._expiry_ms = expiry // timedelta(milliseconds=1)
        self._records, self.tombstones = _ByDigest(registry, self._expiry_ms), Tombstones(registry)
        self._completeness = Completeness(registry)
        self._witness = witness or Witness(registry.name)

    @property
    def _shards(self) -> Any:
        return for_any_key(self._client)

    def add(self, changes: Changes, respell: Respell = list) -> Counter[str]:
        for customer, given in changes.items():
            for change in given:
                if isinstance(change, Tombstone):
                    self.tombstones.add({digest_of(customer): change})
                    self._delete_counted(customer)
        facts = {
            digest_of(customer): [change for change in given if isinstance(change, Fact)]
            for customer, given in changes.items()
        }
        # A record has its tombstone too, which stops a writer who is under way. But records expire.
        tombstones = self.tombstones.read(list(facts))
        marked: Changes = {digest: [*facts[digest], last] for digest, last in tombstones.items()}
        return self._records.add({**facts, **marked}, respell)

    def forget(self, customer: str, now_ms: int, ends: Iterable[tuple[int, int]] = ()) -> Tombstone:
        """All that is held, even if a monitor whose clock runs ahead has dated it."""
        with translated_errors(self._client):
            held = changes_in(self._records.read([digest := digest_of(customer)])[0])
        time = max([now_ms, *(f.time + 1 for f in held if isinstance(f, Fact))])
        self.add({customer: [Tombstone(time, ends=tuple(sorted(ends)))]})
        return self.tombstones.read([digest])[digest]

    def restore(self, tombstones: Mapping[str, Tombstone]) -> None:
        """By digest. Those that Redis has lost void their customers' records again."""
        if lost := self.tombstones.add(tombstones):
            with translated_errors(self._client):
                stored = self._records.read(lost)
            held = [digest for digest, record in zip(lost, stored, strict=True) if record]
            self._records.add({digest: [tombstones[digest]] for digest in held})

    def recall(self, customers: Sequence[str]) -> dict[str, Remembered]:
        """In one round trip. An unknown id is a new customer, and a damaged record is left out.

        Raises StoreLost.
        """
        with translated_errors(self._client):
            *records, state = self._records.read(list(map(digest_of, customers)), self._keys.state)
        self._witness.check(state_of(state) if state else self._completeness.read())
        found: dict[str, Remembered] = {}
        for customer, stored in zip(customers, records, strict=True):
            try:
                found[customer] = _decode_remembered(stored) if stored else _NEW
            except ValueError:
                continue
        return found

    def record(self, customer: str) -> Record:
        with translated_errors(self._client):
            return decode(self._shards.get(self._key(customer)))

    def forgotten(self, customers: Sequence[str]) -> dict[str, int]:
        """When any of them were, in Unix milliseconds."""
        digests = {digest_of(customer): customer for customer in customers}
        return {digests[at]: last.time for at, last in self.tombstones.read(list(digests)).items()}

    def expires_in(self, customer: str) -> timedelta | None:
        with translated_errors(self._client):
            left_ms = self._shards.pttl(self._key(customer))
        return timedelta(milliseconds=left_ms) if left_ms >= 0 else None

    def keep(self, customers: Collection[str]) -> None:
        """Those who visit are not silent."""
        with translated_errors(self._client), self._shards.pipeline(transaction=False) as writes:
            for customer in customers:
                writes.pexpire(self._key(customer), self._expiry_ms)
            writes.execute()

    def _delete_counted(self, customer: str) -> None:
        keys = list[str]()
        for counted in self._keys.live, self._keys.rollout:
            keys += counted.counts, counted.customers, counted.last_seen
        with translated_errors(self._client):
            self._client.eval(_DELETE_COUNTED, len(keys), *keys, customer)

    def _key(self, customer: str) -> str:
        return self._records.key(digest_of(customer))
