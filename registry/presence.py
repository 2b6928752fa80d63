"""Which workers and monitors are running. Each writes a heartbeat every few seconds."""

import asyncio
import os
import socket
from collections.abc import Callable
from contextlib import suppress
from typing import Literal

from pydantic import BaseModel, Field

from needrate.models import NeedrateError

from .connection import translated_errors
from .store import Registry

_BEAT_SECONDS = 2
_GONE_SECONDS = 8


class Process(BaseModel, frozen=True):
    role: Literal["worker", "monitor"]
    place: str = Field(default_factory=lambda: f"{socket.gethostname()}:{os.getpid()}")
    lag: int
    version: int | None = None
    candidate: int | None = None
    drift: dict[str, float] = {}
    heard: int = 0
    """The last heartbeat, in seconds by Redis's clock, which all machines share."""


async def keep_announcing(registry: Registry, describe: Callable[[], Process]) -> None:
    """A heartbeat is skipped if Redis is unreachable, or if this user may not write."""
    while True:
        with suppress(NeedrateError):
            await asyncio.to_thread(_announce, registry, describe())
        await asyncio.sleep(_BEAT_SECONDS)


def running(registry: Registry) -> list[Process]:
    now, listed = _listed(registry)
    return [process for process in listed if process.heard > now - _GONE_SECONDS]


def _listed(registry: Registry) -> tuple[int, list[Process]]:
    with translated_errors(registry.client):
        stored = registry.client.hgetall(registry.keys.processes)
        listed = [Process.model_validate_json(stored[place]) for place in sorted(stored)]
        return registry.client.time()[0], listed


def _announce(registry: Registry, process: Process) -> None:
    now, listed = _listed(registry)
    key, entry = registry.keys.processes, process.model_copy(update={"heard": now})
    with translated_errors(registry.client), registry.client.pipeline() as writes:
        if gone := [other.place for other in listed if other.heard <= now - _GONE_SECONDS]:
            writes.hdel(key, *gone)
        writes.hset(key, process.place, entry.model_dump_json()).expire(key, _GONE_SECONDS)
        writes.execute()
