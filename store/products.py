"""Stored products, and whether they are on sale.

They are one Redis hash, with a sorted set that says which changed when.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import timedelta
from itertools import chain

from needrate.common.stock import AVAILABLE, says_on_sale
from needrate.common.values import canonical, fold
from needrate.recommend.catalogue import Listing
from needrate.registry.redis_client import translated_errors
from needrate.registry.registry import Registry

from .facts import Fact, replaces
from .records import Record, RecordStore, Write, decode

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
_AT_ONCE = 5000

LONGEST_WAIT = timedelta(days=30)
"""Until then, a record keeps an old export, or a model that is being trained, from selling it."""

IN_TABLE = "needrate.in_table"
"""An attribute that `load` sets: whether the latest table of products had this one."""

_DELETED = "__deleted"
"""Debezium's mark, which records with no sources may have among their attributes."""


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
                self._keys.product_changes, f"({after}", up_to, 0, _AT_ONCE, withscores=True
            ):
                after, names = int(changed[-1][1]), [name.decode() for name, _ in changed]
                records = zip(names, self._read(names), strict=True)
                yield after, {name: record for name, record in records if record}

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


class Sweeper:
    """Deletes the records of products that have long been withdrawn.

    A product that any stored version lists keeps its record, or a rollback would sell it.
    """

    def __init__(self, registry: Registry, wait: timedelta) -> None:
        self._registry, self._store, self._wait = registry, ProductStore(registry), wait
        self._listed_by: dict[str, str] = {}
        """By withdrawn product, the digest of a version that lists it."""

    def sweep(self) -> int:
        with translated_errors(self._registry.client):
            seconds, microseconds = self._registry.client.time()
        before = 10**6 * seconds + microseconds - self._wait // timedelta(microseconds=1)
        withdrawn = {
            product: records[product]
            for _, records in self._store.changes(up_to=before)
            for product, record in sound(records).items()
            if is_withdrawn(record)
        }
        unlisted = self._unlisted(set(withdrawn))
        for first in range(0, len(unlisted), 1000):
            self._store.delete({name: withdrawn[name] for name in unlisted[first : first + 1000]})
        return len(unlisted)

    def _unlisted(self, products: set[str]) -> list[str]:
        versions = {version.digest: version for version in reversed(self._registry.versions())}
        self._listed_by = {
            product: digest
            for product, digest in self._listed_by.items()
            if product in products and digest in versions
        }
        for digest, version in versions.items():
            if products := products - self._listed_by.keys():
                lookup = self._registry.load(version).document.catalogue().lookup
                self._listed_by |= {product: digest for product in products if lookup[product] >= 0}
        return list(products - self._listed_by.keys()) if versions else []


def is_withdrawn(record: Record) -> bool:
    """Deleted, with no update since; or missing from the latest table, and not back in stock."""
    attributes = record.attributes
    is_marked = canonical(attributes.get(_DELETED)) == "true"
    if not is_marked and attributes.get(IN_TABLE) is not False:
        return bool(record.tombstone) and not attributes
    facts = {fact.name: fact for fact in record.facts()}
    if is_marked and not any(_is_later(fact, facts[_DELETED]) for fact in facts.values()):
        return True
    return attributes.get(IN_TABLE) is False and not any(
        says_on_sale(fact.name, fact.value) and replaces(fact, facts[IN_TABLE])
        for fact in facts.values()
        if not fact.is_loaded
    )


def listing_of(record: Record) -> Listing:
    attributes = {name: value for name, value in record.attributes.items() if name != IN_TABLE}
    said = [says_on_sale(*attribute) for attribute in attributes.items()]
    is_in_stock = False not in said or (True in said and _was_put_back(list(record.facts())))
    return Listing(attributes, is_in_stock and not is_withdrawn(record))


def _was_put_back(facts: Sequence[Fact]) -> bool:
    """By a later `available`. New stock does not undo a withdrawal by `available`."""
    refusals = [fact for fact in facts if says_on_sale(fact.name, fact.value) is False]
    return any(
        all(_is_later(fact, refusal) for refusal in refusals)
        for fact in facts
        if fold(fact.name) == AVAILABLE and says_on_sale(fact.name, fact.value)
    )


def _is_later(fact: Fact, other: Fact) -> bool:
    if fact.is_loaded and other.is_loaded:  # Both may be from one table.
        return fact.time > other.time and fact.source != other.source
    return fact[:2] != other[:2] and replaces(fact, other)
