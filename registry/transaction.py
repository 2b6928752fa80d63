"""The writes of one change to the registry, which are made together or not at all."""

from typing import Any

import msgspec

from .documents import (
    Action,
    Change,
    CountKeys,
    Deployment,
    Keys,
    PastRollout,
    Pointer,
    Rollout,
    State,
    now,
)
from .replicated import PrimaryPool

BY_HAND = "an operator asked"

# A full Redis refuses every MULTI, but lets a script go on if its first write frees memory.
_COMMIT = """
local deployment, versions = KEYS[1], KEYS[2]
local seen, stores_model, commands = unpack(cmsgpack.unpack(ARGV[1]))
if (redis.call('GET', deployment) or '') ~= seen[1] or redis.call('HLEN', versions) ~= seen[2]
    or (redis.call('GET', KEYS[3]) or '') ~= seen[3] then return 0 end
if not stores_model then redis.call('HDEL', versions, '') end
for _, command in ipairs(commands) do
  if command[1] == 'PUBLISH' then redis.pcall(unpack(command)) else redis.call(unpack(command)) end
end
return 1
"""
_ROLLBACKS_REMEMBERED = 100
_ROLLOUTS_KEPT = 1000
_REPLICA_WAIT_MS = 300
_STOPS: dict[State, Action] = {
    "paused": "pause",
    "promoted": "promote",
    "withdrawn": "withdraw",
    "aborted": "abort",
}


class Transaction:
    """`deployment` is as it will be once the writes so far are made."""

    def __init__(self, client: Any, keys: Keys, actor: str) -> None:
        self._client, self._keys, self._actor = client, keys, actor
        stored, last = (client.get(key) or b"" for key in (keys.deployment, keys.last_version))
        self._seen = stored.decode(), client.hlen(keys.versions), last.decode()
        self._commands: list[list[str]] = []
        self.deployment = Deployment.model_validate_json(stored) if stored else None
        self.last_version = int(last or 0)

    def write(self, command: str, key: str, *arguments: object) -> None:
        self._commands.append([command, key, *map(str, arguments)])

    def commit(self) -> bool:
        """Gives False, and writes nothing, if someone else has written since this began."""
        if not (commands := self._commands):
            return True
        own = self._keys
        keys = [own.deployment, own.versions, own.last_version]
        keys += {key for name, key, *_ in commands if name != "PUBLISH"}
        stores_model = ["HSET", own.models] in [command[:2] for command in commands]
        packed = msgspec.msgpack.encode((self._seen, stores_model, commands))
        with self._client.pipeline(transaction=False) as requests:
            requests.eval(_COMMIT, len(keys), *keys, packed)
            if isinstance(self._client.connection_pool, PrimaryPool):
                requests.wait(1, _REPLICA_WAIT_MS)  # So that a failover is unlikely to undo it.
            return bool(requests.execute()[0])

    def record(
        self, action: Action, version: int, cause: str = BY_HAND, rollout: str | None = None
    ) -> None:
        change = Change(
            action=action, version=version, rollout=rollout, cause=cause, by=self._actor
        )
        self.write("RPUSH", self._keys.history, change.model_dump_json())

    def deploy(self, **changes: Any) -> None:
        self.deployment = Deployment(**dict(self.deployment or ()) | changes)
        self.write("SET", self._keys.deployment, self.deployment.model_dump_json())
        self.write("PUBLISH", self._keys.changes, "")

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
        if last := self.deployment and self.deployment.rollout:
            stored = self._client.hgetall(self._keys.rollout.counts).items()
            counts = {
                n.decode(): int(count)
                for n, count in stored
                if n != b"subject" and not n.startswith(b"offset:")
            }
            past = PastRollout(rollout=last, counts=counts)
            self.write("RPUSH", self._keys.past_rollouts, past.model_dump_json())
            self.write("LTRIM", self._keys.past_rollouts, -_ROLLOUTS_KEPT, -1)
        self.deploy(rollout=rollout)
        self.reset_counts(self._keys.rollout, rollout.id)
        self.record(action, rollout.candidate.version, cause, rollout.id)

    def stop_rollout(self, rollout: Rollout, state: State, cause: str) -> None:
        """Its counts stay where they are until the next begins. Deleting "subject" freezes them."""
        self.deploy(
            rollout=rollout.model_copy(update={"state": state, "cause": cause, "ended": now()})
        )
        keys = self._keys.rollout
        self.write("HDEL", keys.counts, "subject")
        self._delete(keys.customers, keys.last_seen)
        self.record(_STOPS[state], rollout.candidate.version, cause, rollout.id)

    def reset_counts(self, keys: CountKeys, scope_id: str) -> None:
        self._delete(keys.counts, keys.customers, keys.last_seen, keys.intervals)
        self.write("HSET", keys.counts, "subject", scope_id)

    def _delete(self, *keys: str) -> None:
        for key in keys:
            self.write("UNLINK", key)
