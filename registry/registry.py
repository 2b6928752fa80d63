"""The versions of one named model, and which of them is live."""

import getpass
import os
import socket
from collections.abc import Callable, Container
from contextlib import closing, suppress
from itertools import pairwise
from typing import Any, TypeVar

from needrate.common.errors import NeedrateError, suggest
from needrate.models import Model
from needrate.models.file import check_size

from .documents import NAMES_KEY, Change, Deployment, Keys, PastRollout, Pointer, Version
from .gate import Gated, broken_placements, losses, nothing_in_common, objections
from .placement_versions import PlacementVersions
from .redis_client import (
    RedisRefused,
    RedisUnavailable,
    address_of,
    connect,
    for_any_key,
    translated_errors,
)
from .transaction import BY_HAND, CHUNK_BYTES, Transaction

T = TypeVar("T")


class Registry:
    def __init__(self, url: str, name: str) -> None:
        self.name, self._url = name, url
        self.keys = Keys(name)
        self.client: Any = connect(url, self.keys.deployment)
        self.address = address_of(self.client)
        self.actor = f"{_user()}@{socket.gethostname()}"
        """Whom the history names for this process's changes."""

    @property
    def placements(self) -> PlacementVersions:
        return PlacementVersions(self)

    def names(self) -> list[str]:
        """Of all the models in this Redis."""
        with translated_errors(self.client):
            return sorted(name.decode() for name in for_any_key(self.client).smembers(NAMES_KEY))

    def sibling(self, name: str) -> "Registry":
        """Another model's, in the same Redis."""
        return Registry(self._url, name)

    def versions(self) -> list[Version]:
        """Oldest first. Empty if nothing is published under the name."""
        with translated_errors(self.client):
            stored = map(Version.model_validate_json, self.client.hvals(self.keys.versions))
            return sorted(stored, key=lambda version: version.version)

    def deployment(self) -> Deployment | None:
        with translated_errors(self.client):
            stored = self.client.get(self.keys.deployment)
            return Deployment.model_validate_json(stored) if stored else None

    def history(self) -> list[Change]:
        with translated_errors(self.client):
            stored = self.client.lrange(self.keys.history, 0, -1)
            return list(map(Change.model_validate_json, stored))

    def past_rollouts(self, most: int = 0) -> list[PastRollout]:
        """All but the latest, which is in the deployment. The oldest first."""
        with translated_errors(self.client):
            stored = self.client.lrange(self.keys.past_rollouts, -most, -1)
            return list(map(PastRollout.model_validate_json, stored))

    def find(self, version: int | None) -> Version:
        """A version by its number, or the live one. Raises NeedrateError if there is none."""
        if version is None and (deployment := self.deployment()):
            version = deployment.live.version
        with translated_errors(self.client):
            if stored := self.client.hget(self.keys.versions, str(version)):
                return Version.model_validate_json(stored)
        numbers = [str(stored.version) for stored in self.existing_versions()[-20:]]
        raise NeedrateError(
            f'no version of "{self.name}" is live; run `needrate activate {self.name}'
            f" {numbers[-1]}`"
            if version is None
            else f'"{self.name}" has no version {version}; its latest are {", ".join(numbers)}'
        )

    def existing_versions(self) -> list[Version]:
        if versions := self.versions():
            return versions
        names = self.names()
        hint = suggest(self.name, names) if names else "publish one with `needrate publish`"
        raise NeedrateError(f'Redis at {self.address} has no model named "{self.name}"; {hint}')

    def load(self, pointer: Pointer) -> Model:
        source = f"{self.name}@{pointer.version}"
        with translated_errors(self.client):
            stored = self._file(pointer.version, source)
        if not stored:
            raise NeedrateError(f"{source} is missing from Redis; activate another version")
        model = Model.from_json(stored, source)
        if model.digest != pointer.digest:
            raise NeedrateError(f"{source} is not what was published; activate another version")
        return model

    def _file(self, version: int, source: str) -> bytes | None:
        if size := self.client.hstrlen(self.keys.models, version):
            check_size(size, source)
            whole: bytes | None = self.client.hget(self.keys.models, version)
            return whole
        count = self.client.llen(key := self.keys.file(version))
        check_size((count - 1) * CHUNK_BYTES, source)
        chunks = [self.client.lindex(key, position) for position in range(count)]
        return None if None in chunks else b"".join(chunks)

    def publish(
        self, model: Model, *, activate: bool = True, force: bool = False, cause: str = BY_HAND
    ) -> int:
        """Store a model, unless it is there already, and return its version.

        Without `force`, raises Gated if it is unfit to replace the live one.
        """
        check_size(len(model.to_json()), "the model")

        def change(transaction: Transaction) -> tuple[int, list[str]]:
            version, current = self._store(transaction, model, cause), transaction.deployment
            if not activate or (current and current.live == version.pointer):
                return version.version, []
            problems = []
            if current:
                problems = list(objections(version, self.find(None), current.unfinished))
                problems += self._by_contents(model, current.live)
            if force or not problems:
                forced = problems and f"an operator forced it, though {problems[0]}"
                transaction.make_live(version.pointer, forced or cause)
            return version.version, problems

        number, problems = self.atomically(change)
        # The version is stored by now, and this list only serves to suggest names.
        with suppress(NeedrateError), translated_errors(self.client):
            for_any_key(self.client).sadd(NAMES_KEY, self.name)
        if problems and not force:
            raise Gated(self.name, number, problems)
        return number

    def _by_contents(self, model: Model, live: Pointer) -> list[str]:
        problems = list[str]()
        try:
            documents = model.document, (served := self.load(live)).document
            problems += [*nothing_in_common(*documents), *losses(*documents)]
            problems += broken_placements(self.placements.live(), model, served)
        except (RedisUnavailable, RedisRefused):
            raise
        except NeedrateError:  # A damaged live version must not block its replacement.
            pass
        return problems

    def _store(self, transaction: Transaction, model: Model, cause: str) -> Version:
        for stored in self.versions():
            if stored.digest == model.digest:
                return stored
        number = transaction.last_version + 1
        version = Version.of(model, number)
        transaction.write("SET", self.keys.last_version, number)
        transaction.store_file(number, model.to_json())
        transaction.write("HSET", self.keys.versions, number, version.model_dump_json())
        transaction.record("publish", number, cause)
        return version

    def activate(self, version: int) -> None:
        def change(transaction: Transaction) -> None:
            transaction.abort_for(pointer := self.find(version).pointer)
            transaction.make_live(pointer)

        self.atomically(change)

    def rollback(self) -> int:
        """Abort any rollout, return to the version that was live before, and give its number."""

        def change(transaction: Transaction) -> int:
            live, deployment = self.find(None), transaction.deployment
            if deployment and deployment.unfinished:
                transaction.stop_rollout(
                    deployment.unfinished, "aborted", "an operator rolled back"
                )
                if not deployment.earlier:
                    return live.version
            if not deployment or not deployment.earlier:
                raise NeedrateError(
                    f'nothing stored was live before "{self.name}" version {live.version};'
                    f" choose one with `needrate activate {self.name} VERSION`"
                )
            *earlier, version = deployment.earlier
            transaction.replace_live(self.find(version).pointer, tuple(earlier))
            transaction.record("rollback", version)
            return version

        return self.atomically(change)

    def prune(self, keep: int, among: Container[int] | None = None) -> list[int]:
        """Delete all but the newest `keep` versions and those in use. Gives those deleted.

        Any that are not `among` these stay, and do not count toward `keep`.
        """

        def change(transaction: Transaction) -> list[int]:
            deployment = transaction.deployment
            newest_first = [stored.version for stored in reversed(self.existing_versions())]
            newest_first = [each for each in newest_first if among is None or each in among]
            live = deployment.live.version if deployment else None
            rollout = deployment and deployment.unfinished
            in_use = {live, rollout.candidate.version if rollout else None}
            deleted = sorted(version for version in newest_first[keep:] if version not in in_use)
            for version in deleted:
                transaction.write("UNLINK", self.keys.file(version))
                transaction.write("HDEL", self.keys.models, version)
                transaction.write("HDEL", self.keys.versions, version)
                transaction.record("prune", version)
            if deployment and deleted:
                # Deleting 2 from 1, 2, 1 must not leave a rollback that goes from 1 to 1.
                chain = [v for v in deployment.earlier if v not in deleted] + [live]
                transaction.deploy(earlier=tuple(v for v, after in pairwise(chain) if v != after))
            return deleted

        return self.atomically(change)

    def atomically(self, change: Callable[[Transaction], T]) -> T:
        """Compare and set: `change` reads what it likes and queues its writes, which are made
        only if nobody else wrote meanwhile. Otherwise it runs again on what they left.
        """
        with translated_errors(self.client):
            while True:
                with closing(Transaction(self.client, self.keys, self.actor)) as transaction:
                    result = change(transaction)
                    if transaction.commit():
                        return result


def _user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container's user may have no name.
        return f"uid {os.getuid()}"
