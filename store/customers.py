"""Stored customers: one Redis key each, named by a hash of the id."""

import hashlib
from collections import Counter
from collections.abc import Collection, Sequence
from datetime import timedelta
from typing import Any

import msgspec

from needrate.registry.connection import for_any_key, translated_errors
from needrate.registry.store import Registry
from needrate.scoring.memory import Remembered

from .records import Fact, Record, decode
from .writing import Facts, RecordStore, Write

DEFAULT_EXPIRY = timedelta(days=400)

_WRITE = """
if (redis.call('GET', KEYS[1]) or '') ~= ARGV[1] then return 0 end
redis.call('SET', KEYS[1], ARGV[2], 'PX', ARGV[3])
return 1
"""
# The monitor writes only if `forgets` is as it read it, so it can't put a record back.
_FORGET = """
local id, digest, time, offset = unpack(ARGV)
local last = redis.call('HGET', KEYS[1], digest) or '-1:-1'
local last_time, last_offset = string.match(last, '(.*):(.*)')
if tonumber(time) < tonumber(last_time)
    or (time == last_time and tonumber(offset) <= tonumber(last_offset)) then return end
redis.call('HSET', KEYS[1], digest, time .. ':' .. offset)
for first = 2, #KEYS, 3 do
  local counts, customers, last_seen = KEYS[first], KEYS[first + 1], KEYS[first + 2]
  local deleted = redis.call('HDEL', customers, id)
  redis.call('ZREM', last_seen, id)
  if redis.call('EXISTS', counts) == 1 then
    redis.call('HINCRBY', counts, 'forgets', 1)
    if deleted == 1 then redis.call('HINCRBY', counts, 'stored', -1) end
  end
end
"""

_decode_remembered = msgspec.msgpack.Decoder(Remembered).decode
_NEW = Remembered()


def digest_of(customer: str) -> str:
    return hashlib.blake2b(customer.encode(errors="surrogatepass"), digest_size=16).hexdigest()


def forgetting(mark: bytes) -> Fact:
    """From a value of the hash `forgotten`."""
    time, offset = map(int, mark.split(b":"))
    return Fact(time, offset, "forgotten")


class CustomerStore(RecordStore):
    def __init__(self, registry: Registry, expiry: timedelta = DEFAULT_EXPIRY) -> None:
        super().__init__(registry)
        self._expiry_ms = expiry // timedelta(milliseconds=1)

    @property
    def _shards(self) -> Any:
        return for_any_key(self._client)

    def add(self, facts: Facts) -> Counter[str]:
        """Also counts the customers who had been `forgotten` after some of these facts."""
        if not facts:
            return Counter()
        with translated_errors(self._client):
            for customer, own in facts.items():
                for fact in own:
                    if fact.kind == "forgotten":
                        self._mark(customer, fact)
        # A record has its mark too, which stops a writer who is under way. But records expire.
        marked = self._marks(list(facts))
        counts = super().add({**facts, **{one: [*facts[one], at] for one, at in marked.items()}})
        counts["forgotten"] = sum(
            any(fact.kind != "forgotten" and fact[:2] <= at[:2] for fact in facts[one])
            for one, at in marked.items()
        )
        return counts

    def forget(self, customer: str, now_ms: int) -> None:
        """All that is held, even if some of it has a time in the future."""
        time = max([now_ms, *(fact.time + 1 for fact in self.record(customer).facts())])
        self.add({customer: [Fact(time, 0, "forgotten")]})

    def recall(self, customers: Sequence[str]) -> dict[str, Remembered]:
        """In one round trip. An unknown id is a new customer, and a damaged record is left out."""
        found: dict[str, Remembered] = {}
        if not customers:
            return found
        with translated_errors(self._client):
            for customer, stored in zip(customers, self._read(customers), strict=True):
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
        return {one: mark.time for one, mark in self._marks(customers).items()}

    def _marks(self, customers: Sequence[str]) -> dict[str, Fact]:
        if not customers:
            return {}
        with translated_errors(self._client):
            marks = self._client.hmget(self._keys.forgotten, list(map(digest_of, customers)))
        return {one: forgetting(mark) for one, mark in zip(customers, marks, strict=True) if mark}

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

    def _mark(self, customer: str, fact: Fact) -> None:
        """It also deletes the monitor's records of them."""
        keys = [self._keys.forgotten]
        for counted in self._keys.live, self._keys.rollout:
            keys += counted.counts, counted.customers, counted.last_seen
        self._client.eval(_FORGET, len(keys), *keys, customer, digest_of(customer), *fact[:2])

    def _key(self, customer: str) -> str:
        return self._keys.customer_prefix + digest_of(customer)

    def _read(self, names: Sequence[str]) -> Sequence[bytes | None]:
        read = getattr(self._shards, "mget_nonatomic", self._shards.mget)
        stored: list[bytes | None] = read(list(map(self._key, names)))
        return stored

    def _write(self, writes: Sequence[Write]) -> list[str]:
        with self._shards.pipeline(transaction=False) as batch:
            for customer, old, new in writes:
                batch.execute_command(
                    "EVAL", _WRITE, 1, self._key(customer), old, new, self._expiry_ms
                )
            return [
                one for (one, *_), done in zip(writes, batch.execute(), strict=True) if not done
            ]
