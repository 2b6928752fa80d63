"""The stored versions of a name's placements, and which of them is live."""

from collections.abc import Callable
from datetime import datetime
from typing import TYPE_CHECKING, Literal

from pydantic import BaseModel, Field

from needrate.common.errors import NeedrateError
from needrate.events.placements import Placements

from .documents import Pointer, now
from .redis_client import translated_errors
from .transaction import Transaction

if TYPE_CHECKING:
    from .registry import Registry

VERSIONS_KEPT = 100

# A request that is sent again finds its own change, and does not make a second.
_SWAP = """
local current = redis.call('GET', KEYS[1]) or ''
if current == ARGV[2] then return 1 end
if current ~= ARGV[1] then return 0 end
if ARGV[4] ~= '' then redis.call('HSET', KEYS[2], ARGV[4], ARGV[5]) end
redis.call('SET', KEYS[1], ARGV[2])
if ARGV[6] ~= '' then redis.call('HDEL', KEYS[2], ARGV[6]) end
redis.pcall('PUBLISH', ARGV[3], '')
return 1
"""


class RulesVersion(Pointer, frozen=True):
    stored: datetime = Field(default_factory=now)
    by: str
    placements: tuple[str, ...]
    text: str


class LiveRules(BaseModel, frozen=True):
    live: Pointer
    last_version: int
    earlier: tuple[int, ...]
    """The versions that rollbacks will return to, the next one last."""
    action: Literal["set", "rollback", "promote"]
    time: datetime = Field(default_factory=now)
    by: str


class PlacementVersions:
    def __init__(self, registry: "Registry") -> None:
        self._registry, self._client, self._keys = registry, registry.client, registry.keys

    def state(self) -> LiveRules | None:
        with translated_errors(self._client):
            stored = self._client.get(self._keys.rules)
            return LiveRules.model_validate_json(stored) if stored else None

    def live(self) -> Placements:
        """Empty if none were ever stored."""
        return self.load(state.live.version) if (state := self.state()) else Placements()

    def live_names(self) -> set[str]:
        """Even of a version that can't be loaded."""
        live = (state := self.state()) and state.live.version
        return {
            name for each in self.versions() if each.version == live for name in each.placements
        }

    def load(self, version: int) -> Placements:
        source = f'rules version {version} of "{self._registry.name}"'
        return Placements.parse(self._find(version).text, source, version)

    def versions(self) -> list[RulesVersion]:
        """Oldest first."""
        with translated_errors(self._client):
            stored = self._client.hvals(self._keys.rules_versions)
            return sorted(map(RulesVersion.model_validate_json, stored), key=lambda v: v.version)

    def store(self, placements: Placements, activate: bool = True) -> int:
        """As a new version, unless they are live already."""
        digest, by = placements.digest, self._registry.actor

        def change(state: LiveRules | None) -> tuple[LiveRules, RulesVersion | None]:
            if state and state.live.digest == digest:
                return state, None
            live = Pointer(version=state.last_version + 1 if state else 1, digest=digest)
            new = RulesVersion(
                **dict(live), by=by, placements=tuple(placements.by_name), text=placements.text
            )
            if activate:
                self._refuse_during_test()
                return self._with_live(state, live, "set"), new
            if not state:
                raise NeedrateError(
                    "no placements are live to compare with; leave out --no-activate"
                )
            return state.model_copy(update={"last_version": live.version}), new

        return self._atomically(change)

    def promote(self, transaction: Transaction, version: int) -> None:
        state = self._with_live(self.state(), Pointer(**dict(self._find(version))), "promote")
        transaction.write("SET", self._keys.rules, state.model_dump_json())

    def _with_live(
        self, state: LiveRules | None, live: Pointer, action: Literal["set", "promote"]
    ) -> LiveRules:
        last = max(live.version, state.last_version if state else 0)
        earlier = (*state.earlier, state.live.version) if state else ()
        kept = tuple(version for version in earlier if version > last - VERSIONS_KEPT)
        by = self._registry.actor
        return LiveRules(live=live, last_version=last, earlier=kept, action=action, by=by)

    def _refuse_during_test(self) -> None:
        deployment = self._registry.deployment()
        if deployment and (rollout := deployment.unfinished) and rollout.rules:
            raise NeedrateError(
                f"rules version {rollout.rules} is being tested against the live one; first end"
                f" that with `needrate rollout abort {self._registry.name}`, or with `promote`"
            )

    def rollback(self) -> int:
        """Returns to the version that was live before, and gives its number."""

        def change(state: LiveRules | None) -> tuple[LiveRules, None]:
            if not state or not state.earlier:
                name = self._registry.name
                raise NeedrateError(f'"{name}" has no earlier rules; see `needrate rules versions`')
            self._refuse_during_test()
            return LiveRules(
                live=Pointer(**dict(self._find(state.earlier[-1]))),
                last_version=state.last_version,
                earlier=state.earlier[:-1],
                action="rollback",
                by=self._registry.actor,
            ), None

        return self._atomically(change)

    def _find(self, version: int) -> RulesVersion:
        with translated_errors(self._client):
            if stored := self._client.hget(self._keys.rules_versions, version):
                return RulesVersion.model_validate_json(stored)
        name = self._registry.name
        raise NeedrateError(
            f'"{name}" has no rules version {version}; see `needrate rules versions {name}`'
        )

    def _atomically(
        self, change: Callable[[LiveRules | None], tuple[LiveRules, RulesVersion | None]]
    ) -> int:
        keys = self._keys
        with translated_errors(self._client):
            while True:
                seen = self._client.get(keys.rules) or b""
                state, new = change(LiveRules.model_validate_json(seen) if seen else None)
                added: tuple[object, ...] = "", "", ""
                if new:
                    oldest = new.version - VERSIONS_KEPT
                    dropped = "" if oldest == state.live.version else oldest
                    added = new.version, new.model_dump_json(), dropped
                swap = seen, state.model_dump_json(), keys.changes, *added
                if self._client.eval(_SWAP, 2, keys.rules, keys.rules_versions, *swap):
                    return (new or state.live).version
