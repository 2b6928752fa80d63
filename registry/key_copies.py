"""Copies all of a model name's keys out of one Redis and into another, of any version."""

import time
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, Literal

import msgspec

from .documents import NAMES_KEY
from .redis_client import for_any_key, translated_errors
from .registry import Registry

_AT_ONCE = 500


class Part(msgspec.Struct, array_like=True):
    """Some of one key's content. A long key has several parts in a row."""

    key: bytes
    type: Literal["string", "list", "set", "hash", "zset"]
    expires_ms: int
    """A Unix time, or 0 for never."""
    content: Any


def read_keys(registry: Registry) -> Iterator[Part]:
    """Other clients go on meanwhile. The versions come last, so that half a copy has none."""
    keys = registry.keys
    last = [keys.deployment.encode(), keys.versions.encode()]
    with translated_errors(registry.client):
        client = for_any_key(registry.client)
        for prefix in keys.customer_prefix, keys.prefix:
            found = set(client.scan_iter(match=f"{prefix}*", count=5000))
            waiting = iter(sorted(found - {*last, keys.processes.encode()}))
            while some := list(islice(waiting, _AT_ONCE)):
                yield from _read(client, some)
        yield from _read(client, last)


def _read(client: Any, keys: list[bytes]) -> Iterator[Part]:
    pipeline = client.pipeline(transaction=False)
    for key in keys:
        pipeline.type(key).pttl(key).get(key)
    answers, now_ms = iter(pipeline.execute(raise_on_error=False)), time.time_ns() // 10**6
    for key, kind, left_ms, text in zip(keys, answers, answers, answers, strict=True):
        part = Part(key, kind.decode(), now_ms + left_ms if left_ms > 0 else 0, text)
        if isinstance(text, bytes):
            yield msgspec.structs.replace(part, type="string")
        elif text is not None and kind != b"none":
            entries, size = _entries(client, part)
            while some := list(islice(entries, size)):
                yield msgspec.structs.replace(part, content=some)


def _entries(client: Any, part: Part) -> tuple[Iterator[Any], int]:
    """And how many to take at once. A model's file is a list of large chunks."""
    if part.type == "list":
        return (client.lindex(part.key, at) for at in range(client.llen(part.key))), 8
    scan = {"set": client.sscan_iter, "hash": client.hscan_iter, "zset": client.zscan_iter}
    return scan[part.type](part.key, count=_AT_ONCE), _AT_ONCE


def write_keys(registry: Registry, parts: Iterable[Part]) -> None:
    with translated_errors(registry.client):
        client, previous, waiting = for_any_key(registry.client), b"", iter(parts)
        while some := list(islice(waiting, _AT_ONCE // 10)):
            pipeline = client.pipeline(transaction=False)
            for part in some:
                if part.key != previous:  # An earlier try may have left some of it.
                    pipeline.delete(previous := part.key)
                _write(pipeline, part)
            pipeline.execute()
        client.sadd(NAMES_KEY, registry.name)


def _write(pipeline: Any, part: Part) -> None:
    key, content = part.key, part.content
    match part.type:
        case "string":
            pipeline.set(key, content)
        case "list":
            pipeline.rpush(key, *content)
        case "set":
            pipeline.sadd(key, *content)
        case "hash":
            pipeline.hset(key, mapping=dict(content))
        case "zset":
            pipeline.zadd(key, dict(content))
    if part.expires_ms:
        pipeline.pexpireat(key, part.expires_ms)
