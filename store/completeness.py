"""Whether the store still has all that it was given. A wiped Redis looks just like a new one."""

from collections.abc import Mapping
from typing import Literal

import msgspec

from needrate.common.errors import NeedrateError
from needrate.registry.redis_client import translated_errors
from needrate.registry.registry import Registry

Part = Literal[
    "products",
    "customers",
    "ratings",
    "some products",
    "topics",
    "products as of",
    "customers as of",
    "ratings as of",
]
Parts = Mapping[Part, int]
"""When each kind of table was last loaded, in Unix seconds. `topics` is 1 once they were read."""

DATES: dict[Part, Part] = {
    "products": "products as of",
    "customers": "customers as of",
    "ratings": "ratings as of",
}
"""These hold the latest --as-of, in Unix milliseconds."""
TABLES: dict[Part, str] = {
    "ratings": "RATINGS",
    "customers": "--customer-table FILE",
    "products": "--product-table FILE",
    "some products": "--product-table FILE",
}

_SWAP = """
if (redis.call('GET', KEYS[1]) or '') ~= ARGV[1] then return 0 end
return redis.call('SET', KEYS[1], ARGV[2])
"""


class StoreLost(NeedrateError):
    """Lists from this store would be wrong."""


class State(msgspec.Struct, omit_defaults=True):
    has: dict[Part, int] = {}
    had: dict[Part, int] = {}
    """By the store's ledger in Kafka."""
    topics: dict[Part, str] = {}
    """Those that a monitor fills it from."""

    def lost_date(self, part: Part) -> int | None:
        """Of a table that Redis has lost. Its successor must replace the same old updates."""
        date = self.had.get(DATES[part], 0)
        return date if date > self.has.get(DATES[part], 0) else None


_decode = msgspec.json.Decoder(State).decode


def state_of(stored: bytes | None) -> State:
    return _decode(stored) if stored else State()


def highest(first: Parts, second: Parts) -> dict[Part, int]:
    return {part: max(first.get(part, 0), second.get(part, 0)) for part in {**first, **second}}


class Completeness:
    def __init__(self, registry: Registry) -> None:
        self._client, self._keys = registry.client, registry.keys

    def read(self) -> State:
        with translated_errors(self._client):
            return self._read()[1]

    def note(
        self,
        has: Parts | None = None,
        had: Parts | None = None,
        topics: dict[Part, str] | None = None,
    ) -> State:
        """Call this before the first write to the store too."""
        with translated_errors(self._client):
            while True:
                stored, old = self._read()
                parts = highest(old.has, has or {}), highest(old.had, had or {})
                new = msgspec.json.encode(state := State(*parts, topics or old.topics))
                if new == stored or self._client.eval(_SWAP, 1, self._keys.state, stored, new):
                    return state

    def note_loaded(self, *parts: Part) -> State:
        """By Redis's clock, and never before a load that the ledger knows of."""
        with translated_errors(self._client):
            now = self._client.time()[0]
        had = self.read().had
        return self.note(has={part: max(now, had.get(part, 0)) for part in parts})

    def accept_loss(self) -> None:
        self.note_loaded(*TABLES)
        self.note(has={"topics": 1})

    def _read(self) -> tuple[bytes, State]:
        if stored := self._client.get(self._keys.state):
            return stored, state_of(stored)
        # A store that was filled with no state may hold any of the tables.
        return b"", State(
            dict.fromkeys(TABLES if self._client.exists(self._keys.products) else (), 1)
        )


class Witness:
    """Remembers what the store has had, for as long as a process runs."""

    def __init__(self, name: str) -> None:
        self._name = name
        self.seen: dict[Part, int] = {}

    def check(self, state: State) -> None:
        """Raises StoreLost."""
        self.seen = highest(self.seen, highest(state.has, state.had))
        older = [part for part, when in self.seen.items() if state.has.get(part, 0) < when]
        if missing := [part for part in older if part not in DATES.values()]:
            raise StoreLost(what_is_missing(self._name, missing))


def what_is_missing(name: str, parts: list[Part]) -> str:
    steps = []
    if tables := [option for part, option in TABLES.items() if part in parts]:
        steps.append(
            f"run `needrate load {name} {' '.join(dict.fromkeys(tables))}` with a fresh export"
        )
    if "topics" in parts:
        steps.append(f"let `needrate monitor {name} --remember` read its topics again")
    return (
        f"Redis has lost the store of customers and products, or part of it; {', and '.join(steps)}"
        f" (or go on without: `needrate load {name} --accept-loss`)"
    )
