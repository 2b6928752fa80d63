"""The writes of one change to the registry, which are made together or not at all."""

from typing import Any

from .documents import Action, Change, CountKeys, Deployment, Keys, Pointer, Rollout, State

BY_HAND = "an operator asked"

_ROLLBACKS_REMEMBERED = 100
_STOPS: dict[State, Action] = {
    "paused": "pause",
    "promoted": "promote",
    "withdrawn": "withdraw",
    "aborted": "abort",
}


class Transaction:
    """`deployment` is as it will be once the writes so far are made."""

    def __init__(self, writes: Any, keys: Keys, deployment: Deployment | None) -> None:
        self.writes, self.deployment, self._keys = writes, deployment, keys

    def record(
        self, action: Action, version: int, cause: str = BY_HAND, rollout: str | None = None
    ) -> None:
        change = Change(action=action, version=version, rollout=rollout, cause=cause)
        self.writes.rpush(self._keys.history, change.model_dump_json())

    def deploy(self, **changes: Any) -> None:
        self.deployment = Deployment(**dict(self.deployment or ()) | changes)
        self.writes.set(self._keys.deployment, self.deployment.model_dump_json())
        self.writes.publish(self._keys.changes, "")

    def make_live(self, pointer: Pointer, cause: str = BY_HAND) -> None:
        current = self.deployment
        if not current or current.live != pointer:
            earlier = (*current.earlier, current.live.version) if current else ()
            self.replace_live(pointer, earlier[-_ROLLBACKS_REMEMBERED:])
            self.record("activate", pointer.version, cause)

    def abort_for(self, pointer: Pointer) -> None:
        if self.deployment and (rollout := self.deployment.unfinished):
            self.stop_rollout(rollout, "aborted", f"version {pointer.version} was made live")

    def replace_live(self, pointer: Pointer, earlier: tuple[int, ...]) -> None:
        self.abort_for(pointer)
        self.deploy(live=pointer, earlier=earlier)
        self.reset_counts(self._keys.live, pointer.digest)

    def begin_rollout(self, rollout: Rollout, action: Action, cause: str) -> None:
        self.deploy(rollout=rollout)
        self.reset_counts(self._keys.rollout, rollout.id)
        self.record(action, rollout.candidate.version, cause, rollout.id)

    def stop_rollout(self, rollout: Rollout, state: State, cause: str) -> None:
        """Its counts stay until the next rollout begins. Deleting "subject" freezes them."""
        self.deploy(rollout=rollout.model_copy(update={"state": state, "cause": cause}))
        keys = self._keys.rollout
        self.writes.hdel(keys.counts, "subject")
        self.writes.unlink(keys.customers, keys.last_seen)
        self.record(_STOPS[state], rollout.candidate.version, cause, rollout.id)

    def reset_counts(self, keys: CountKeys, scope_id: str) -> None:
        self.writes.unlink(keys.counts, keys.customers, keys.last_seen, keys.intervals)
        self.writes.hset(keys.counts, "subject", scope_id)
