"""The writes of one change to the registry, which are made together or not at all."""

import secrets
import time
from contextlib import suppress
from typing import Any

import msgspec
import redis

from needrate.common.errors import NeedrateError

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
from .redis_client import PrimaryPool, RedisUnavailable, translated_errors

BY_HAND = "an operator asked"
CHUNK_BYTES = 1 << 19
"""Of a model's file. Redis serves nobody else while it copies one."""

# A full Redis refuses every MULTI, but lets a script go on if its first write frees memory.
_COMMIT = """
local deployment, versions, last_version, upload = unpack(KEYS, 1, 4)
local seen, chunks, commands = unpack(cmsgpack.unpack(ARGV[1]))
if (redis.call('GET', deployment) or '') ~= seen[1] or redis.call('HLEN', versions) ~= seen[2]
    or (redis.call('GET', last_version) or '') ~= seen[3] or redis.call('LLEN', upload) ~= chunks
    then return 0 end
redis.call('HDEL', versions, '')
for _, command in ipairs(commands) do
  if command[1] == 'PUBLISH' then redis.pcall(unpack(command)) else redis.call(unpack(command)) end
end
return 1
"""
_UPLOAD = "redis.call('RPUSH', KEYS[1], ARGV[1]) redis.call('EXPIRE', KEYS[1], ARGV[2])"
_UPLOAD_SECONDS = 300
_ROLLBACKS_REMEMBERED = 100
_ROLLOUTS_KEPT = 1000
_REPLICA_WAIT_MS = 300
_SETTLE_SECONDS = 30
_RETRY_SECONDS = 0.2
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
        self._history_length = client.llen(keys.history)
        self._commands: list[list[str]] = []
        self._upload, self._chunks = keys.upload(secrets.token_hex(8)), 0
        self.deployment = Deployment.model_validate_json(stored) if stored else None
        self.last_version = int(last or 0)

    def write(self, command: str, key: str, *arguments: object) -> None:
        self._commands.append([command, key, *map(str, arguments)])

    def store_file(self, version: int, content: bytes) -> None:
        """It is sent now, to a key that expires unless the commit gives it its lasting name."""
        for start in range(0, len(content), CHUNK_BYTES):
            self._chunks += 1
            chunk = content[start : start + CHUNK_BYTES]
            self._client.eval(_UPLOAD, 1, self._upload, chunk, _UPLOAD_SECONDS)
        self.write("RENAME", self._upload, self._keys.file(version))
        self.write("PERSIST", self._keys.file(version))

    def close(self) -> None:
        """Frees an upload that was not committed, without waiting for it to expire."""
        if self._chunks:
            with suppress(redis.RedisError):
                self._client.unlink(self._upload)

    def commit(self) -> bool:
        """Gives False, and writes nothing, if someone else has written since this began."""
        if not self._commands:
            return True
        try:
            return self._send(isinstance(self._client.connection_pool, PrimaryPool))
        except (redis.ConnectionError, redis.TimeoutError, redis.InvalidResponse):
            return self._settle()

    def _send(self, waits_for_replica: bool = False) -> bool:
        commands = self._commands
        keys = [self._keys.deployment, self._keys.versions, self._keys.last_version, self._upload]
        keys += {key for name, key, *_ in commands if name != "PUBLISH"}
        packed = msgspec.msgpack.encode((self._seen, self._chunks, commands))
        with self._client.pipeline(transaction=False) as requests:
            requests.eval(_COMMIT, len(keys), *keys, packed)
            if waits_for_replica:
                requests.wait(1, _REPLICA_WAIT_MS)  # So that a failover is unlikely to undo it.
            # A managed Redis may lack WAIT, and the change is made all the same.
            outcome = requests.execute(raise_on_error=False)[0]
        if isinstance(outcome, Exception):
            raise outcome
        return bool(outcome)

    def _settle(self) -> bool:
        """The answer was lost. Whoever heard "failed" would repeat a rollback, and go back twice.

        The first request may still be on its way, but the script lets only one of the two write.
        """
        deadline = time.monotonic() + _SETTLE_SECONDS
        while True:
            try:
                with translated_errors(self._client):
                    return self._is_in_history() or self._send() or self._is_in_history()
            except NeedrateError as error:
                if time.monotonic() > deadline or not isinstance(error, RedisUnavailable):
                    raise type(error)(
                        f"{error}. The change may have been made: see `needrate versions` before"
                        " you repeat it"
                    ) from None
            time.sleep(_RETRY_SECONDS)

    def _is_in_history(self) -> bool:
        history = self._keys.history
        added = self._client.lrange(history, self._history_length, -1)
        return any(["RPUSH", history, entry.decode()] in self._commands for entry in added)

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
        """Its counts stay where they are until the next begins."""
        self.deploy(
            rollout=rollout.model_copy(update={"state": state, "cause": cause, "ended": now()})
        )
        self.freeze_counts(self._keys.rollout)
        self.record(_STOPS[state], rollout.candidate.version, cause, rollout.id)

    def freeze_counts(self, keys: CountKeys) -> None:
        self.write("HDEL", keys.counts, "subject")
        self._delete(keys.customers, keys.last_seen, keys.visitors)

    def reset_counts(self, keys: CountKeys, scope_id: str) -> None:
        self._delete(keys.counts, keys.customers, keys.last_seen, keys.visitors, keys.intervals)
        self.write("HSET", keys.counts, "subject", scope_id)

    def _delete(self, *keys: str) -> None:
        for key in keys:
            self.write("UNLINK", key)
