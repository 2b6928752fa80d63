"""Stored products: one Redis hash, and a sorted set that says which changed when."""

from collections.abc import Iterator, Sequence
from itertools import chain

from needrate.models.listings import Listing
from needrate.models.values import fold
from needrate.registry.connection import translated_errors

from .attributes import AVAILABLE, is_available
from .records import Record, decode
from .writing import RecordStore, Write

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
_CHANGES_AT_ONCE = 5000


def listing_of(record: Record) -> Listing:
    """A product that was deleted is unavailable, until an update names it again."""
    said = [value for name, value in record.attributes.items() if fold(name) == AVAILABLE]
    is_deleted = bool(record.forgotten) and not record.attributes
    return Listing(record.attributes, not is_deleted and all(map(is_available, said)))


class ProductStore(RecordStore):
    def records(self, products: Sequence[str]) -> dict[str, Record]:
        with translated_errors(self._client):
            stored = self._read(products) if products else []
        return dict(zip(products, map(decode, stored), strict=True))

    def changes(self, after: int) -> Iterator[tuple[int, dict[str, bytes]]]:
        """The records that changed after this number, some at a time, each with its last number."""
        with translated_errors(self._client):
            while changed := self._client.zrangebyscore(
                self._keys.product_changes,
                f"({after}",
                "+inf",
                0,
                _CHANGES_AT_ONCE,
                withscores=True,
            ):
                after, names = int(changed[-1][1]), [name.decode() for name, _ in changed]
                yield (
                    after,
                    {n: one for n, one in zip(names, self._read(names), strict=True) if one},
                )

    def _read(self, names: Sequence[str]) -> Sequence[bytes | None]:
        stored: list[bytes | None] = self._client.hmget(self._keys.products, names)
        return stored

    def _write(self, writes: Sequence[Write]) -> list[str]:
        keys = self._keys.products, self._keys.product_changes
        refused = self._client.eval(_WRITE, len(keys), *keys, *chain.from_iterable(writes))
        return [name.decode() for name in refused]
