"""A Redis that evicts keys loses data without an error, so it is refused, or else reported."""

import asyncio
from contextlib import suppress
from typing import Any

from redis.exceptions import ResponseError

from needrate.common.errors import NeedrateError
from needrate.common.troubles import NOTICE_SECONDS, Troubles
from needrate.registry.redis_client import RedisUnavailable, for_any_key, translated_errors
from needrate.registry.registry import Registry

_LOOK_SECONDS = 2


def primaries(registry: Registry) -> list[dict[str, Any]]:
    """What INFO says of each. Empty if this user may not ask."""
    with translated_errors(registry.client):
        shards = for_any_key(registry.client)
        try:
            if shards is registry.client:
                return [shards.info()]
            return [shards.info(target_nodes=node) for node in shards.get_primaries()]
        except ResponseError as error:
            if not any(sign in str(error).lower() for sign in ("permission", "unknown command")):
                raise
            return []


def _objection(registry: Registry, servers: list[dict[str, Any]], has_store: bool) -> str:
    """Only stored customers expire, so only they are at risk from a volatile policy."""
    risky = ("allkeys", "volatile") if has_store else ("allkeys",)
    for server in servers:
        if (policy := str(server.get("maxmemory_policy"))).startswith(risky):
            return (
                f"Redis at {registry.address} has maxmemory-policy {policy}, so it deletes"
                f" {'customers' if has_store else 'models and counts'} when it is full; set that"
                " to noeviction"
            )
    return ""


def refuse_eviction(registry: Registry, has_store: bool) -> None:
    if objection := _objection(registry, primaries(registry), has_store):
        raise NeedrateError(objection)


class EvictionWatch:
    def __init__(self, registry: Registry, has_store: bool, troubles: Troubles) -> None:
        self._registry, self._has_store = registry, has_store
        self._policy = troubles.new("redis", "Redis no longer evicts")
        self._loss = troubles.new("loss")
        self._evicted: dict[object, int] = {}

    async def refuse(self) -> None:
        """At the start. If Redis is away now, it is only reported later."""
        with suppress(RedisUnavailable):
            await asyncio.to_thread(refuse_eviction, self._registry, self._has_store)

    async def keep_watching(self) -> None:
        while True:
            with suppress(NeedrateError):  # That is reported by those who need Redis more.
                self._judge(await asyncio.to_thread(primaries, self._registry))
            await asyncio.sleep(_LOOK_SECONDS)

    def _judge(self, servers: list[dict[str, Any]]) -> None:
        if objection := _objection(self._registry, servers, self._has_store):
            self._policy.begin(objection)
        elif self._has_store and not servers:
            self._policy.begin("Redis denies INFO, so it may evict customers unseen; grant +info")
        else:
            self._policy.end()
        before = self._evicted
        self._evicted = {server.get("run_id"): server.get("evicted_keys", 0) for server in servers}
        is_at_risk = objection or self._has_store
        if is_at_risk and any(n > before.get(run, n) for run, n in self._evicted.items()):
            self._loss.begin(
                f"Redis at {self._registry.address} has evicted keys, so data is gone; set"
                " maxmemory-policy to noeviction, and load the tables again",
                NOTICE_SECONDS,
            )
