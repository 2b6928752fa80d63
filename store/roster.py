"""Finds the customers who can be mailed, in constant memory, and writes nothing to Redis."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from enum import Enum, auto
from typing import Any, NamedTuple

from redis.cluster import RedisCluster

from needrate.common.errors import NeedrateError
from needrate.registry.redis_client import for_any_key, translated_errors
from needrate.registry.registry import Registry

from .customer_keys import digest_of, get_all
from .customers import DEFAULT_EXPIRY
from .links import Cookie, Links, decode_link
from .records import decode

_KEYS_A_SCAN = 2000
_ANY_DIGEST = "?" * len(digest_of(""))


class Share(NamedTuple):
    """One of `total` parts of the customers, counted from 1. Their ids alone decide which."""

    number: int = 1
    total: int = 1

    def has(self, digest: str) -> bool:
        return int(digest, 16) % self.total == self.number - 1


class Unmailed(Enum):
    UNKNOWN = auto()
    """A visitor too, who has only browsed."""
    FORGOTTEN = auto()
    COOKIE = auto()
    """A customer has logged in with it. It may keep a record, as on a shared device."""
    NAMELESS = auto()
    """An earlier release stored them, with only a hash of their id."""
    DAMAGED = auto()
    EMPTY_LIST = auto()


@contextmanager
def stored_digests(registry: Registry, share: Share) -> Iterator[tuple[int, Iterator[str]]]:
    """How many there are, and each of them once, in a fixed order.

    SCAN may repeat a key, so they are gathered in a temporary database, which is on disk.
    """
    with closing(sqlite3.connect("")) as found:
        try:
            found.execute("CREATE TABLE digests (digest TEXT PRIMARY KEY) WITHOUT ROWID")
            rows = zip(filter(share.has, _scan(registry)))
            count = found.executemany("INSERT OR IGNORE INTO digests VALUES (?)", rows).rowcount
            in_order = found.execute("SELECT digest FROM digests ORDER BY digest")
            yield count, (digest for (digest,) in in_order)
        except sqlite3.OperationalError as error:
            raise NeedrateError(
                f"can't keep the list of customers on disk ({error}); set TMPDIR to a folder"
                " that has room"
            ) from None


def _scan(registry: Registry) -> Iterator[str]:
    prefix = registry.keys.customer_prefix
    with translated_errors(registry.client):
        before = _servers(shards := for_any_key(registry.client))
        for key in shards.scan_iter(prefix + _ANY_DIGEST, _KEYS_A_SCAN):
            yield key[len(prefix) :].decode()
        if _servers(shards) != before:
            raise NeedrateError(
                "Redis restarted, failed over or moved keys while its customers were listed, so"
                " some may have been missed; run this again"
            )


def _servers(shards: Any) -> object:
    """A cursor of SCAN means nothing to another server."""
    if isinstance(shards, RedisCluster):
        slots: Any = shards.cluster_slots()
        return {span: nodes["primary"] for span, nodes in slots.items()}
    return shards.info("server").get("run_id")


def ids_of(registry: Registry, digests: Sequence[str]) -> list[str | Unmailed]:
    keys = [registry.keys.customer_prefix + digest for digest in digests]
    link_keys = map(Links(registry, DEFAULT_EXPIRY).key, digests)
    with translated_errors(registry.client):
        stored = get_all(registry.client, [*keys, *link_keys])
    return list(map(_id_in, stored[: len(keys)], stored[len(keys) :]))


def _id_in(stored: bytes | None, link: bytes | None) -> str | Unmailed:
    try:
        if link and isinstance(decode_link(link), Cookie):
            return Unmailed.COOKIE
        record = decode(stored)
    except ValueError:
        return Unmailed.DAMAGED
    if not stored:
        return Unmailed.UNKNOWN
    if record.tombstone and not record.times:
        return Unmailed.FORGOTTEN
    return record.customer_id or Unmailed.NAMELESS
