"""Stored products: one Redis hash, and a sorted set that says which changed when."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain

from needrate.registry.redis_client import translated_errors

from .record_store import RecordStore, Write
from .records import Record, decode

# A change's number is at least the time in microseconds. So numbers go on rising after Redis has
# gone back to an older copy, and a worker misses none.
_WRITE = """
local products, changes = unpack(KEYS)
local now, last = redis.call('TIME'), redis.call('ZRANGE', changes, -1, -1, 'WITHSCORES')
local number, refused = math.max(now[1] * 1e6 + now[2], tonumber(last[2] or 0)), {}
for first = 1, #ARGV, 3 do
  local id, old, new = ARGV[first], ARGV[first + 1], ARGV[first + 2]
  if (redis.call('HGET', products, id) or '') == old then
    number = number + 1
    redis.call('HSET', products, id, new)
    redis.call('ZADD', changes, number, id)
  else
    refused[#refused + 1] = id
  end
end
return refused
"""
_DELETE = """
for first = 1, #ARGV, 2 do
  if redis.call('HGET', KEYS[1], ARGV[first]) == ARGV[first + 1] then
    redis.call('HDEL', KEYS[1], ARGV[first])
    redis.call('ZREM', KEYS[2], ARGV[first])
  end
end
"""
_CHANGES_AT_ONCE = 5000


def sound(records: Mapping[str, bytes]) -> dict[str, Record]:
    """Without those that are damaged, which workers report."""
    decoded = {}
    for product, stored in records.items():
        with suppress(ValueError):
            decoded[product] = decode(stored)
    return decoded


class ProductStore(RecordStore):
    _revives = True

    def records(self, products: Sequence[str]) -> dict[str, Record]:
        with translated_errors(self._client):
            stored = self._read(products) if products else []
        return dict(zip(products, map(decode, stored), strict=True))

    def read_all(self) -> dict[str, Record]:
        return {name: record for _, some in self.changes() for name, record in sound(some).items()}

    def changes(
        self, after: int = 0, up_to: float = math.inf
    ) -> Iterator[tuple[int, dict[str, bytes]]]:
        """The records that changed after this number, some at a time, each with its last number."""
        with translated_errors(self._client):
            while changed := self._client.zrangebyscore(
                self._keys.product_changes,
                f"({after}",
                up_to,
                0,
                _CHANGES_AT_ONCE,
                withscores=True,
            ):
                after, names = int(changed[-1][1]), [name.decode() for name, _ in changed]
                yield (
                    after,
                    {n: one for n, one in zip(names, self._read(names), strict=True) if one},
                )

    def delete(self, records: Mapping[str, bytes]) -> None:
        """Those that are still as they were read."""
        keys = self._keys.products, self._keys.product_changes
        with translated_errors(self._client):
            self._client.eval(_DELETE, len(keys), *keys, *chain.from_iterable(records.items()))

    def _read(self, names: Sequence[str]) -> Sequence[bytes | None]:
        stored: list[bytes | None] = self._client.hmget(self._keys.products, names)
        return stored

    def _write(self, writes: Sequence[Write]) -> list[str]:
        keys = self._keys.products, self._keys.product_changes
        refused = self._client.eval(_WRITE, len(keys), *keys, *chain.from_iterable(writes))
        return [name.decode() for name in refused]
