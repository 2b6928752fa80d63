"""Which workers and monitors are running. Each writes a heartbeat every few seconds."""

import asyncio
import os
import socket
from collections.abc import Callable
from typing import Literal

from pydantic import BaseModel, Field

from needrate.common.errors import NeedrateError
from needrate.common.troubles import STALLS, Troubles
from needrate.registry.redis_client import RedisUnavailable, translated_errors
from needrate.registry.registry import Registry

_BEAT_SECONDS = 2
_GONE_SECONDS = 8


Role = Literal["worker", "monitor"]

# Its first write frees memory, so that a full Redis lets it go on.
_ANNOUNCE = """
redis.call('HDEL', KEYS[1], ARGV[1], unpack(ARGV, 4))
redis.call('HSET', KEYS[1], ARGV[1], ARGV[2])
redis.call('EXPIRE', KEYS[1], ARGV[3])
"""


class Process(BaseModel, frozen=True):
    role: Role
    place: str = Field(default_factory=lambda: f"{socket.gethostname()}:{os.getpid()}")
    lag: int
    version: int | None = None
    candidate: int | None = None
    drift: dict[str, float] = {}
    rate: float = 0
    """Events a second, of late."""
    last_event: float | None = None
    """In Unix seconds."""
    troubles: dict[str, str] = {}
    topics: dict[str, str] = {}
    """Its `input`, `output` or `feedback` topic."""
    group: str | None = None
    """A worker's consumer group."""
    repeats: bool = False
    """A worker's --repeats, which the dashboard's preview follows."""
    trials: dict[str, dict[str, int]] = {}
    """By the id of its latest rollout, how many events of each arm a worker tried and failed."""
    heard: int = 0
    """The last heartbeat, in seconds by Redis's clock, which all machines share."""

    @property
    def is_stalled(self) -> bool:
        return not STALLS.isdisjoint(self.troubles)


async def keep_announcing(
    registry: Registry, describe: Callable[[], Process], troubles: Troubles
) -> None:
    unheard = troubles.new("heartbeat", "This process shows on the dashboard")
    while True:
        try:
            await asyncio.to_thread(_announce, registry, describe())
            unheard.end()
        except RedisUnavailable:  # That is reported by those who need Redis more.
            pass
        except NeedrateError as error:
            unheard.begin(f"This process works, but does not show on the dashboard: {error}")
        await asyncio.sleep(_BEAT_SECONDS)


def write_refusal(registry: Registry) -> str:
    """Why Redis takes no writes now, if it doesn't. This asks for one that can have no effect."""
    try:
        with translated_errors(registry.client):
            registry.client.set(registry.keys.changes, "", xx=True)
    except NeedrateError as error:
        return str(error) if isinstance(error, RedisUnavailable) else ""
    return ""


def clock(registry: Registry) -> int:
    """In the seconds of `Process.heard`."""
    with translated_errors(registry.client):
        return int(registry.client.time()[0])


def running(registry: Registry) -> list[Process]:
    now, listed = _listed(registry)
    return [process for process in listed if process.heard > now - _GONE_SECONDS]


def _listed(registry: Registry) -> tuple[int, list[Process]]:
    with translated_errors(registry.client):
        stored = registry.client.hgetall(registry.keys.processes)
        listed = [Process.model_validate_json(stored[place]) for place in sorted(stored)]
        return clock(registry), listed


def _announce(registry: Registry, process: Process) -> None:
    now, listed = _listed(registry)
    key, entry = registry.keys.processes, process.model_copy(update={"heard": now})
    gone = [other.place for other in listed if other.heard <= now - _GONE_SECONDS]
    with translated_errors(registry.client):
        beat = process.place, entry.model_dump_json(), _GONE_SECONDS
        registry.client.eval(_ANNOUNCE, 1, key, *beat, *gone)
