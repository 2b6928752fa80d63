"""What is selling now: for each product, how many customers bought it in the last hour, day and
week. Only purchases from the feedback topic count, so `load` feeds no trend.
"""

import math
import zlib
from collections import defaultdict
from collections.abc import Iterable, Mapping

import msgspec

from needrate.registry.redis_client import translated_errors
from needrate.registry.registry import Registry

from .facts import Fact

PERIODS_MS = {"hour": 3_600_000, "day": 86_400_000, "week": 7 * 86_400_000}
MOST_PRODUCTS = 50
"""So many of one customer's count in a period."""

_BEST_SELLING = 200
_FADING_STEPS = 12
"""The period before counts for less in steps, so that all workers see the same shares."""
_PRIOR_PURCHASES = 100
"""As if so many others had come first, or a quiet hour's few purchases would have large shares."""

# A customer's field lists short codes of their products, so a purchase counts once.
_ADD = """
local buyers, products = unpack(KEYS)
local purchases, most_bytes, expires = unpack(cmsgpack.unpack(ARGV[1]))
for _, purchase in ipairs(purchases) do
  local customer, product, code = unpack(purchase)
  local held = redis.call('HGET', buyers, customer) or ''
  if #held < most_bytes and not string.find(held, code, 1, true) then
    redis.call('HSET', buyers, customer, held .. code)
    redis.call('HINCRBY', buyers, 'purchases', 1)
    redis.call('ZINCRBY', products, 1, product)
  end
end
redis.call('PEXPIREAT', buyers, expires)
redis.call('PEXPIREAT', products, expires)
"""


class Trends:
    def __init__(self, registry: Registry) -> None:
        self._client, self._prefix = registry.client, registry.keys.trend_prefix

    def add(self, purchases: Mapping[str, Iterable[Fact]], now_ms: int) -> None:
        """By the digests of their customers' ids. Adding one twice changes nothing."""
        by_period = defaultdict(list)
        for digest, facts in purchases.items():
            for fact in facts:
                for period, length in PERIODS_MS.items():
                    if (number := min(fact.time, now_ms) // length) >= now_ms // length - 1:
                        by_period[period, number].append((digest, fact.name, _code(fact.name)))
        for (period, number), bought in by_period.items():
            limits = MOST_PRODUCTS * len(_code("")), str((number + 2) * PERIODS_MS[period])
            packed = msgspec.msgpack.encode((bought, *limits))
            with translated_errors(self._client):
                self._client.eval(_ADD, 2, *self._keys(period, number), packed)

    def forget(self, digest: str, now_ms: int) -> None:
        """What they added to the counts stays."""
        with translated_errors(self._client):
            for period, number, _ in _recent(now_ms):
                self._client.hdel(self._keys(period, number)[0], digest)

    def shares(self, now_ms: int) -> dict[str, float]:
        """The share of all purchases that a product surely has, in its best period."""
        recent = _recent(now_ms)
        with translated_errors(self._client), self._client.pipeline(False) as reads:
            for period, number, _ in recent:
                buyers, products = self._keys(period, number)
                reads.hget(buyers, "purchases")
                reads.zrevrange(products, 0, _BEST_SELLING - 1, withscores=True)
            found = reads.execute()
        totals = dict.fromkeys(PERIODS_MS, float(_PRIOR_PURCHASES))
        counts = defaultdict[tuple[str, str], float](float)
        for (period, _, weight), total, best in zip(recent, found[::2], found[1::2], strict=True):
            totals[period] += weight * int(total or 0)
            for product, customers in best:
                counts[period, product.decode()] += weight * customers
        shares = dict[str, float]()
        for (period, product), customers in counts.items():
            # Less two standard errors, which leaves nothing of four customers or fewer.
            share = (customers - 2 * math.sqrt(customers)) / totals[period]
            if share > shares.get(product, 0):
                shares[product] = share
        return shares

    def _keys(self, period: str, number: int) -> tuple[str, str]:
        prefix = f"{self._prefix}{period}:{number}:"
        return prefix + "buyers", prefix + "products"


def _recent(now_ms: int) -> list[tuple[str, int, float]]:
    """Each running period and the one before it, with its number and its weight."""
    recent = []
    for period, length in PERIODS_MS.items():
        number, step = divmod(now_ms * _FADING_STEPS // length, _FADING_STEPS)
        recent += [(period, number, 1.0), (period, number - 1, 1 - step / _FADING_STEPS)]
    return recent


def _code(product: str) -> str:
    return f"{zlib.crc32(product.encode()):08x},"
