"""The versions of one named model, and which of them is live."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any, TypeVar

import redis

from needrate.models import Model
from needrate.models.errors import NeedrateError, suggest
from needrate.models.model import check_size

from .connection import address_of, connect, explained
from .records import NAMES_KEY, Action, Change, Deployment, Keys, Pointer, Version

T = TypeVar("T")

_ROLLBACKS_REMEMBERED = 100


class Registry:
    def __init__(self, url: str, name: str) -> None:
        self.name = name
        self.keys = Keys(name)
        self.client: Any = connect(url)
        self.address = address_of(self.client)

    def versions(self) -> list[Version]:
        """Oldest first. Empty if nothing is published under the name."""
        with explained(self.client):
            stored = map(Version.model_validate_json, self.client.hvals(self.keys.versions))
            return sorted(stored, key=lambda version: version.version)

    def deployment(self) -> Deployment | None:
        with explained(self.client):
            stored = self.client.get(self.keys.deployment)
            return Deployment.model_validate_json(stored) if stored else None

    def history(self) -> list[Change]:
        with explained(self.client):
            stored = self.client.lrange(self.keys.history, 0, -1)
            return list(map(Change.model_validate_json, stored))

    def find(self, version: int | None) -> Pointer:
        """A version by its number, or the live one. Raises NeedrateError if there is none."""
        versions = self.existing_versions()
        if version is None:
            if deployment := self.deployment():
                return deployment.live
            raise NeedrateError(
                f'no version of "{self.name}" is live; run `needrate activate {self.name}'
                f" {versions[-1].version}`"
            )
        for stored in versions:
            if stored.version == version:
                return Pointer(version=version, digest=stored.digest)
        numbers = ", ".join(str(stored.version) for stored in versions[-20:])
        raise NeedrateError(f'"{self.name}" has no version {version}; its latest are {numbers}')

    def existing_versions(self) -> list[Version]:
        if versions := self.versions():
            return versions
        with explained(self.client):
            names = sorted(name.decode() for name in self.client.smembers(NAMES_KEY))
        hint = suggest(self.name, names) if names else "publish one with `needrate publish`"
        raise NeedrateError(f'Redis at {self.address} has no model named "{self.name}"; {hint}')

    def load(self, pointer: Pointer) -> Model:
        source = f"{self.name}@{pointer.version}"
        with explained(self.client):
            check_size(self.client.hstrlen(self.keys.models, pointer.version), source)
            stored = self.client.hget(self.keys.models, pointer.version)
        if stored is None:
            raise NeedrateError(f"{source} is missing from Redis; activate another version")
        model = Model.from_json(stored, source)
        if model.digest != pointer.digest:
            raise NeedrateError(f"{source} is not what was published; activate another version")
        return model

    def publish(self, model: Model, *, activate: bool = True) -> int:
        """Store a model, unless it is there already, and return its version."""
        content, training = model.to_json(), model.document.training
        check_size(len(content), "the model")

        def change(writes: Any) -> int:
            known = [stored for stored in self.versions() if stored.digest == model.digest]
            if known:
                number = known[0].version
            else:
                number = int(self.client.get(self.keys.last_version) or 0) + 1
                version = Version(
                    version=number,
                    digest=model.digest,
                    method=model.document.method,
                    experts=len(model.document.experts),
                    rows=training.rows if training else None,
                    held_back=training.held_back if training else None,
                )
                writes.set(self.keys.last_version, number)
                writes.hset(self.keys.models, number, content)
                writes.hset(self.keys.versions, number, version.model_dump_json())
                self._record(writes, "publish", number)
            if activate:
                self._make_live(writes, Pointer(version=number, digest=model.digest))
            return number

        number = self._atomically(change)
        with explained(self.client):
            self.client.sadd(NAMES_KEY, self.name)
        return number

    def activate(self, version: int) -> None:
        self._atomically(lambda writes: self._make_live(writes, self.find(version)))

    def rollback(self) -> int:
        """Return to the version that was live before this one, and give its number."""

        def change(writes: Any) -> int:
            live = self.find(None)
            deployment = self.deployment()
            if not deployment or not deployment.earlier:
                raise NeedrateError(
                    f'nothing stored was live before "{self.name}" version {live.version};'
                    f" choose one with `needrate activate {self.name} VERSION`"
                )
            *earlier, version = deployment.earlier
            restored = Deployment(live=self.find(version), earlier=tuple(earlier))
            self._deploy(writes, restored)
            self._record(writes, "rollback", version)
            return version

        return self._atomically(change)

    def prune(self, keep: int) -> list[int]:
        """Delete all but the newest `keep` versions and the live one. Gives those deleted."""

        def change(writes: Any) -> list[int]:
            deployment = self.deployment()
            newest_first = [stored.version for stored in reversed(self.existing_versions())]
            live = deployment.live.version if deployment else None
            doomed = sorted(set(newest_first[keep:]) - {live})
            for version in doomed:
                writes.hdel(self.keys.models, version)
                writes.hdel(self.keys.versions, version)
                self._record(writes, "prune", version)
            if deployment and doomed:
                # Deleting 2 from 1, 2, 1 must not leave a rollback that goes from 1 to 1.
                trail = [v for v in deployment.earlier if v not in doomed] + [live]
                earlier = tuple(v for v, after in pairwise(trail) if v != after)
                self._deploy(writes, deployment.model_copy(update={"earlier": earlier}))
            return doomed

        return self._atomically(change)

    def _make_live(self, writes: Any, pointer: Pointer) -> None:
        current = self.deployment()
        if current and current.live == pointer:
            return
        earlier = (*current.earlier, current.live.version) if current else ()
        self._deploy(writes, Deployment(live=pointer, earlier=earlier[-_ROLLBACKS_REMEMBERED:]))
        self._record(writes, "activate", pointer.version)

    def _deploy(self, writes: Any, deployment: Deployment) -> None:
        writes.set(self.keys.deployment, deployment.model_dump_json())
        writes.publish(self.keys.changes, "")

    def _record(self, writes: Any, action: Action, version: int) -> None:
        writes.rpush(self.keys.history, Change(action=action, version=version).model_dump_json())

    def _atomically(self, change: Callable[[Any], T]) -> T:
        """Compare and set: `change` reads what it likes and queues its writes, which are made
        only if nobody else wrote meanwhile. Otherwise it runs again on what they left.
        """
        with explained(self.client), self.client.pipeline() as writes:
            while True:
                writes.watch(self.keys.deployment, self.keys.versions)
                writes.multi()
                result = change(writes)
                try:
                    writes.execute()
                except redis.WatchError as error:
                    # redis-py reports a lost reply this way too, and then the writes may be made.
                    if isinstance(error.__context__, redis.RedisError):
                        raise error.__context__ from None
                else:
                    return result
