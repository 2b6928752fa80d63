"""Bounds what is stored of those who were seen only once, such as a crawler's cookies.

A *visitor* has only the views and carts of one visit. They become a customer when they come back,
or when anything else is stored about them.
"""

from collections.abc import Callable, Collection, Mapping
from datetime import timedelta

from needrate.registry.redis_client import for_any_key
from needrate.registry.registry import Registry

DEFAULT_MOST_VISITORS = 100_000
VISITOR_EXPIRY = timedelta(days=7)
VISIT_MS = 3_600_000
"""Whoever is seen again later than this has come back."""

_AT_ONCE = 1000


class Visitors:
    """The digests of their ids, by the time of their last view."""

    def __init__(self, registry: Registry, most: int, key_of: Callable[[str], str]) -> None:
        self._client, self._key = registry.client, registry.keys.customer_prefix + "visitors"
        self._most, self._key_of = most, key_of

    def update(self, seen_ms: Mapping[str, int], customers: Collection[str]) -> int:
        """Deletes the oldest past the cap, and gives their number."""
        shards, dropped = for_any_key(self._client), 0
        if customers:
            shards.zrem(self._key, *customers)
        if not seen_ms:
            return 0
        shards.zadd(self._key, seen_ms)
        shards.pexpire(self._key, VISITOR_EXPIRY)
        while (excess := shards.zcard(self._key) - self._most) > 0:
            oldest = shards.zrange(self._key, 0, min(excess, _AT_ONCE) - 1)
            with shards.pipeline(transaction=False) as deletions:
                for digest in oldest:
                    deletions.unlink(self._key_of(digest.decode()))
                dropped += sum(deletions.execute())
            shards.zrem(self._key, *oldest)
        return dropped
