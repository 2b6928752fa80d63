"""Follows the live version of a model, for as long as a worker runs."""

import logging
import threading
from contextlib import closing

from needrate.models import NeedrateError
from needrate.scoring.score import Deployed

from .connection import RedisUnavailable, explained
from .records import Pointer
from .store import Registry

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.5


class Watcher:
    """`deployed` is always whole and ready to score: loading happens on a thread of its own."""

    def __init__(self, registry: Registry) -> None:
        self.deployed: Deployed | None = None
        self._registry = registry
        self._seen: Pointer | None = None
        self._trouble: str | None = None
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="registry watcher", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()

    def _run(self) -> None:
        while not self._stopping.is_set():
            try:
                self._follow()
            except NeedrateError as error:
                self._report(f"{error}; trying again")
                self._stopping.wait(_POLL_SECONDS)

    def _follow(self) -> None:
        """A message is only a hint to look now: those sent during a reconnect are gone, and an
        idle subscription never notices a dead link. So the pointer is read on a timer too.
        """
        client = self._registry.client
        with explained(client), closing(client.pubsub()) as hints:
            hints.subscribe(self._registry.keys.changes)
            while not self._stopping.is_set():
                self._refresh()
                hints.get_message(timeout=_POLL_SECONDS)

    def _refresh(self) -> None:
        deployment = self._registry.deployment()
        if deployment is None:
            self._seen = None
            self._report(
                f'no version of "{self._registry.name}" is live in Redis at'
                f" {self._registry.address}; waiting for `needrate publish`"
            )
            return
        if self._trouble:
            self._trouble = None
            log.info('Redis has a live version of "%s"', self._registry.name)
        if deployment.live != self._seen:
            self._load(deployment.live)
            self._seen = deployment.live

    def _load(self, pointer: Pointer) -> None:
        try:
            model = self._registry.load(pointer)
            _ = model.predictor
        except RedisUnavailable:
            raise
        except Exception as error:
            log.error("Refused version %d: %s%s", pointer.version, error, self._meanwhile())
        else:
            self.deployed = Deployed(self._registry.name, pointer.version, model)
            log.info("Serving %s@%d (%.12s)", self._registry.name, pointer.version, pointer.digest)

    def _report(self, trouble: str) -> None:
        if trouble != self._trouble:
            self._trouble = trouble
            log.warning("%s%s", trouble, self._meanwhile())

    def _meanwhile(self) -> str:
        return f" (still serving version {self.deployed.version})" if self.deployed else ""
