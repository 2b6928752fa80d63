"""The monitor's state in Redis: a record for each customer, and the sums of their counts."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime

import msgspec

from needrate.registry.documents import CountKeys
from needrate.registry.redis_client import translated_errors
from needrate.registry.registry import Registry
from needrate.rollout.counts import Counts
from needrate.rollout.statistics import Interval
from needrate.store.customer_keys import digest_of
from needrate.store.tombstones import tombstone_of
from needrate.store.visitors import VISIT_MS

# Compare-and-set: it writes only if no record is missing and each is as it was read. So the sums
# hold every customer exactly once, through crashes, replays and a second monitor.
_WRITE = """
local counts, customers, last_seen, ratings, event_ids, visitors = unpack(KEYS)
local scope_id, records, additions, maxima, horizon, forgets, seen, outcomes, sent,
  newcomers, staying, visit_ms, most_visitors, days = unpack(cmsgpack.unpack(ARGV[1]))
if redis.call('HGET', counts, 'subject') ~= scope_id
    or tonumber(redis.call('HGET', counts, 'forgets') or 0) ~= forgets
    or redis.call('HLEN', customers) ~= tonumber(redis.call('HGET', counts, 'stored') or 0) then
  return 0
end
for _, record in ipairs(records) do
  if (redis.call('HGET', customers, record[1]) or '') ~= record[2] then return 0 end
end
for name, offset in pairs(seen) do
  if (redis.call('HGET', ratings, name) or '0') ~= offset then return 0 end
end
for _, event in ipairs(sent) do
  if event[3] and redis.call('ZSCORE', event_ids, event[1]) then return 0 end
end
-- This write is refused if Redis is full, and nothing has been written before it.
redis.call('HSET', counts, 'subject', scope_id)
for name, amount in pairs(outcomes) do redis.call('HINCRBY', ratings, name, amount) end
for customer, time in pairs(newcomers) do redis.call('ZADD', visitors, time, customer) end
for _, customer in ipairs(staying) do redis.call('ZREM', visitors, customer) end
for _, record in ipairs(records) do
  redis.call('HSET', customers, record[1], record[3])
  redis.call('ZADD', last_seen, 'GT', record[4], record[1])
  local first_seen = redis.call('ZSCORE', visitors, record[1])
  if first_seen and record[4] - first_seen > visit_ms then
    redis.call('ZREM', visitors, record[1])
  end
end
for _, event in ipairs(sent) do redis.call('ZADD', event_ids, 'LT', event[2], event[1]) end
redis.call('ZREMRANGEBYSCORE', event_ids, '-inf', horizon)
for name, amount in pairs(additions) do redis.call('HINCRBY', counts, name, amount) end
for name, value in pairs(maxima) do
  if tonumber(value) > tonumber(redis.call('HGET', counts, name) or -1) then
    redis.call('HSET', counts, name, value)
  end
end
for at, day in ipairs(days) do
  -- Unlike HINCRBY, this can't overflow halfway through the script. Whole numbers stay exact.
  for name, amount in pairs(day[2]) do redis.call('HINCRBYFLOAT', KEYS[6 + at], name, amount) end
  redis.call('EXPIRE', KEYS[6 + at], day[1])
end
local expired = redis.call('ZRANGEBYSCORE', last_seen, '-inf', horizon, 'LIMIT', 0, #records + 1000)
local function drop(customer)
  redis.call('ZREM', last_seen, customer)
  redis.call('ZREM', visitors, customer)
  return redis.call('HDEL', customers, customer)
end
for _, customer in ipairs(expired) do drop(customer) end
for _, record in ipairs(records) do
  if record[3] == '' then drop(record[1]) end
end
local excess = math.min(redis.call('ZCARD', visitors) - most_visitors, #records + 1000)
for _, customer in ipairs(excess > 0 and redis.call('ZRANGE', visitors, 0, excess - 1) or {}) do
  redis.call('HINCRBY', counts, 'visitors dropped', drop(customer))
end
redis.call('HSET', counts, 'stored', redis.call('HLEN', customers))
return 1
"""
_ADOPT = "redis.call('HSET', KEYS[1], 'subject', ARGV[1], 'stored', redis.call('HLEN', KEYS[2]))"
_GROWTH_BETWEEN_POINTS = 1.02


@dataclass(frozen=True)
class Snapshot:
    """The counts and some customers' records, read at one moment."""

    scope_id: str | None
    """The id of the rollout, or the digest of the live version, that these counts are for.

    None if the rollout has ended, or if Redis has lost any of its records.
    """
    counts: Counts
    records: dict[str, str]
    """Of the customers that were asked for; empty for a new one."""
    forgotten_ms: dict[str, int]
    """When any of them were forgotten. Their events up to then must not be recorded."""
    outcomes: Counts
    """What became of all ratings ever read, and the offsets up to which that is counted."""
    first_sent: dict[str, int]
    """By fingerprint, the times of those events that were asked for and have been read before."""


@dataclass
class Update:
    horizon_ms: int
    """Customers who were last seen before this are deleted."""
    forgets: int
    """How many customers had been forgotten at the snapshot."""
    records: list[tuple[str, str, str, str]] = field(default_factory=list)
    """Each customer's id, old record, new record, and when they were last seen.

    An empty new record deletes the old one.
    """
    additions: Counts = field(default_factory=Counts)
    maxima: dict[str, int] = field(default_factory=dict)
    """Offsets and the watermark, which only ever rise."""
    seen: dict[str, int] = field(default_factory=dict)
    """The offsets in the snapshot's outcomes."""
    outcomes: Counts = field(default_factory=Counts)
    """To be added to those."""
    sent: list[tuple[str, str, bool]] = field(default_factory=list)
    """Each event's fingerprint and earliest time, and whether the snapshot lacked it."""
    newcomers: dict[str, int] = field(default_factory=dict)
    """When those who have a new record were first seen. Each is a visitor until they come back."""
    staying: set[str] = field(default_factory=set)
    """Those who are no mere visitors, since they have rated or bought, or are in the store."""
    most_visitors: int = sys.maxsize
    days: dict[str, tuple[int, dict[str, str]]] = field(default_factory=dict)
    """By the key of one day's hash, its seconds to live and what to add to it."""

    def add(self, key: str, kept_days: int, name: str, amount: int) -> None:
        if amount:
            self.days.setdefault(key, (kept_days * 86_400, {}))[1][name] = str(amount)


class IntervalPoint(msgspec.Struct):
    """A rollout's confidence interval at one time."""

    time: datetime
    customers: int
    ratings: int
    """And customers who have clicked or ordered."""
    interval: Interval


class Tally:
    """Reads and writes the counts of a rollout, a holdout or the live version, or the journals."""

    def __init__(self, registry: Registry, keys: CountKeys, outcomes: str = "") -> None:
        """`outcomes` is the key for those, if not the one for ratings."""
        self._client, self._keys = registry.client, keys
        self._forgotten, self._ratings = registry.keys.forgotten, outcomes or registry.keys.ratings
        self._event_ids = registry.keys.event_ids

    def read(self, customers: Sequence[str] = (), fingerprints: Sequence[str] = ()) -> Snapshot:
        """Not in a MULTI, which a full Redis refuses. A write checks what was read anyway."""
        while True:
            with translated_errors(self._client), self._client.pipeline(False) as reads:
                reads.hgetall(self._keys.counts).hgetall(self._ratings).hlen(self._keys.customers)
                if customers:
                    reads.hmget(self._keys.customers, customers)
                    reads.hmget(self._forgotten, list(map(digest_of, customers)))
                fields, outcomes, stored, *found, after = reads.hgetall(self._keys.counts).execute()
            if stored == int(fields.get(b"stored", 0)) or fields == after:
                break
        with translated_errors(self._client):
            times = self._client.zmscore(self._event_ids, fingerprints) if fingerprints else []
        held, marks = found or ((), ())
        scope_id = fields.pop(b"subject", None)
        counts = _counts(fields)
        records = [record.decode() if record else "" for record in held]
        marked = zip(customers, marks, strict=True)
        is_whole = scope_id and stored == counts["stored"]
        return Snapshot(
            scope_id.decode() if is_whole else None,
            counts,
            dict(zip(customers, records, strict=True)),
            {customer: tombstone_of(mark).time for customer, mark in marked if mark},
            _counts(outcomes),
            {name: int(at) for name, at in zip(fingerprints, times, strict=True) if at is not None},
        )

    def write(self, scope_id: str, update: Update) -> bool:
        """Gives False, and changes nothing, if the snapshot behind `update` is out of date."""

        def as_text(numbers: Mapping[str, int]) -> dict[str, str]:
            return {name: str(number) for name, number in numbers.items()}  # Lua has only floats.

        keys = [self._keys.counts, self._keys.customers, self._keys.last_seen]
        keys += self._ratings, self._event_ids, self._keys.visitors, *update.days
        numbers = as_text(update.additions), as_text(update.maxima), f"({update.horizon_ms}"
        ratings = as_text(update.seen), as_text(update.outcomes)
        visitors = as_text(update.newcomers), update.staying, VISIT_MS, update.most_visitors
        parts = scope_id, update.records, *numbers, update.forgets, *ratings, update.sent, *visitors
        packed = msgspec.msgpack.encode((*parts, list(update.days.values())))
        with translated_errors(self._client):
            return bool(self._client.eval(_WRITE, len(keys), *keys, packed))

    def adopt(self, scope_id: str) -> None:
        """Goes on with whatever records there are."""
        with translated_errors(self._client):
            self._client.eval(_ADOPT, 2, self._keys.counts, self._keys.customers, scope_id)

    def record_failures(self, scope_id: str, counts: Counts) -> None:
        """So that they outlast the workers that reported them."""
        names = "candidate:tried", "candidate:failed"
        maxima = {name: counts[name] for name in names}
        self.write(scope_id, Update(0, counts["forgets"], maxima=maxima))

    def intervals(self, first: int = 0) -> list[IntervalPoint]:
        with translated_errors(self._client):
            stored = self._client.lrange(self._keys.intervals, first, -1)
        return [msgspec.json.decode(point, type=IntervalPoint) for point in stored]

    def record_interval(self, counts: Counts, interval: Interval, is_last: bool) -> None:
        """Skipped until the counts have grown by 2%, so that a long rollout has few points."""
        customers = counts.in_both("customers")
        ratings = sum(map(counts.in_both, ("ratings", "clickers", "converted")))
        if is_last or all(
            customers >= last.customers * _GROWTH_BETWEEN_POINTS
            or ratings > last.ratings * _GROWTH_BETWEEN_POINTS
            for last in self.intervals(-1)
        ):
            point = IntervalPoint(datetime.now(UTC), customers, ratings, interval)
            with translated_errors(self._client):
                self._client.rpush(self._keys.intervals, msgspec.json.encode(point))


def _counts(fields: Mapping[bytes, bytes]) -> Counts:
    return Counts({name.decode(): int(count) for name, count in fields.items()})
