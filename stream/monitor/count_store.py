"""The monitor's state in Redis: a record for each customer, and the sums of their counts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime

import msgspec

from needrate.registry.connection import explained
from needrate.registry.documents import LedgerKeys
from needrate.registry.store import Registry
from needrate.rollout.statistics import Interval
from needrate.rollout.tally import Tally

# It writes only if the ledger is whole and each record is as it was read. So the sums always hold
# every customer once, through crashes, replays and a second monitor.
_WRITE = """
local counts, customers, last_seen = unpack(KEYS)
local subject, records, additions, maxima, horizon = unpack(cmsgpack.unpack(ARGV[1]))
if redis.call('HGET', counts, 'subject') ~= subject
    or redis.call('HLEN', customers) ~= tonumber(redis.call('HGET', counts, 'stored') or 0) then
  return 0
end
for _, record in ipairs(records) do
  if (redis.call('HGET', customers, record[1]) or '') ~= record[2] then return 0 end
end
for _, record in ipairs(records) do
  redis.call('HSET', customers, record[1], record[3])
  redis.call('ZADD', last_seen, 'GT', record[4], record[1])
end
for name, amount in pairs(additions) do redis.call('HINCRBY', counts, name, amount) end
for name, value in pairs(maxima) do
  if tonumber(value) > tonumber(redis.call('HGET', counts, name) or -1) then
    redis.call('HSET', counts, name, value)
  end
end
local expired = redis.call('ZRANGEBYSCORE', last_seen, '-inf', horizon, 'LIMIT', 0, #records + 1000)
for _, customer in ipairs(expired) do
  redis.call('HDEL', customers, customer)
  redis.call('ZREM', last_seen, customer)
end
redis.call('HSET', counts, 'stored', redis.call('HLEN', customers))
return 1
"""
_TRAIL_GROWTH = 1.02


@dataclass(frozen=True)
class Reading:
    subject: str | None
    """The rollout or digest that is being counted. None if that has ended, or anything is lost."""
    tally: Tally
    records: dict[str, str]
    """Of the customers that were asked for; empty for a new one."""


@dataclass
class Update:
    horizon_ms: int
    """Customers who were last seen before this are forgotten."""
    records: list[tuple[str, str, str, str]] = field(default_factory=list)
    """Each customer's id, old record, new record, and when they were last seen."""
    additions: Tally = field(default_factory=Tally)
    maxima: dict[str, int] = field(default_factory=dict)


class Point(msgspec.Struct):
    """A rollout's interval at one time."""

    time: datetime
    customers: int
    ratings: int
    interval: Interval


class Ledger:
    def __init__(self, registry: Registry, keys: LedgerKeys) -> None:
        self._client, self._keys = registry.client, keys

    def read(self, customers: Sequence[str] = ()) -> Reading:
        with explained(self._client), self._client.pipeline() as reads:
            reads.hgetall(self._keys.counts).hlen(self._keys.customers)
            if customers:
                reads.hmget(self._keys.customers, customers)
            counts, stored, *found = reads.execute()
        subject = counts.pop(b"subject", None)
        tally = Tally({name.decode(): int(count) for name, count in counts.items()})
        records = [record.decode() if record else "" for each in found for record in each]
        is_whole = subject and stored == tally["stored"]
        return Reading(
            subject.decode() if is_whole else None,
            tally,
            dict(zip(customers, records, strict=True)),
        )

    def write(self, subject: str, update: Update) -> bool:
        """Gives False, and changes nothing, if the reading that it rests on is out of date."""

        def as_text(numbers: Mapping[str, int]) -> dict[str, str]:
            return {name: str(number) for name, number in numbers.items()}  # Lua has only floats.

        keys = self._keys.counts, self._keys.customers, self._keys.last_seen
        numbers = as_text(update.additions), as_text(update.maxima), f"({update.horizon_ms}"
        packed = msgspec.msgpack.encode((subject, update.records, *numbers))
        with explained(self._client):
            return bool(self._client.eval(_WRITE, len(keys), *keys, packed))

    def trail(self, first: int = 0) -> list[Point]:
        with explained(self._client):
            stored = self._client.lrange(self._keys.trail, first, -1)
        return [msgspec.json.decode(point, type=Point) for point in stored]

    def extend_trail(self, tally: Tally, interval: Interval, is_last: bool) -> None:
        """Only once the counts have grown by a share, which keeps a long trail short."""
        customers = tally["control:customers"] + tally["candidate:customers"]
        ratings = tally["control:ratings"] + tally["candidate:ratings"]
        if is_last or all(
            customers >= last.customers * _TRAIL_GROWTH or ratings >= last.ratings * _TRAIL_GROWTH
            for last in self.trail(-1)
        ):
            point = Point(datetime.now(UTC), customers, ratings, interval)
            with explained(self._client):
                self._client.rpush(self._keys.trail, msgspec.json.encode(point))
