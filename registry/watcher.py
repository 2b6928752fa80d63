"""Follows the live version of a model, its rollout and its placements, while a worker runs."""

import asyncio
import logging
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from typing import Protocol

from redis.exceptions import NoPermissionError

from needrate.common.errors import NeedrateError
from needrate.common.troubles import Trouble, Troubles
from needrate.scoring.batch import Deployed, RunningHoldout, RunningRollout

from .cache import Cache
from .deployed import running_holdout, running_rollout
from .documents import Pointer, Rollout
from .placement_follower import PlacementFollower
from .redis_client import RedisRefused, RedisUnavailable, translated_errors
from .registry import Registry
from .rollouts import describe_share
from .shared_models import SharedModels

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.5
_CATALOGUE_SECONDS = 0.2


class LiveCatalogue(Protocol):
    def refresh(self) -> None: ...
    def current(self, deployed: Deployed) -> Deployed: ...
    def save(self) -> None: ...
    @property
    def is_known(self) -> bool: ...


class Watcher:
    """`deployed` is always whole and ready to score: loading happens on a thread of its own."""

    def __init__(
        self,
        registry: Registry,
        cache: Cache,
        on_refusal: Callable[[], None],
        catalogue: LiveCatalogue | None = None,
        troubles: Troubles | None = None,
        shared: SharedModels | None = None,
    ) -> None:
        troubles, self._shared = troubles or Troubles(), shared
        self._trouble = troubles.new("redis", "Redis answers")
        self._unpublished = troubles.new("model", f'Redis has a live version of "{registry.name}"')
        self._refused = troubles.new("model")
        self._catalogue = catalogue
        self._placements = PlacementFollower(registry, cache, troubles)
        self.deployed: Deployed | None = None
        self.redis_answers = False
        self._registry, self._cache, self._on_refusal = registry, cache, on_refusal
        self._seen: tuple[Pointer, Rollout | None, RunningHoldout | None] | None = None
        self._stopping = threading.Event()

    async def run(self) -> None:
        """Runs until it is cancelled. Raises RedisRefused, unless a model is already served."""
        ended: Future[None] = Future()
        ended.set_running_or_notify_cancel()

        def watch() -> None:
            try:
                self._watch()
            except Exception as error:
                ended.set_exception(error)

        threading.Thread(target=watch, name="registry watcher", daemon=True).start()
        try:
            await asyncio.wrap_future(ended)
        finally:
            self._stopping.set()
            if self._catalogue:
                self._catalogue.save()

    def _watch(self) -> None:
        while not self._stopping.is_set():
            try:
                self._follow()
            except NeedrateError as error:
                if isinstance(error, RedisRefused) and not self.deployed:
                    raise
                self.redis_answers = not isinstance(error, RedisUnavailable | RedisRefused)
                self._report(self._trouble, f"{error}; trying again")
                self._stopping.wait(_POLL_SECONDS)

    def _follow(self) -> None:
        """A message is only a hint to look now: those sent during a reconnect are gone, and an
        idle subscription never notices a dead link. So the pointer is read on a timer too.
        """
        client = self._registry.client
        seconds = _CATALOGUE_SECONDS if self._catalogue else _POLL_SECONDS
        with translated_errors(client), closing(client.pubsub()) as changes:
            with suppress(NoPermissionError):
                changes.subscribe(self._registry.keys.changes)
                while True:
                    self._refresh()
                    changes.get_message(timeout=seconds)
                    if self._stopping.is_set():
                        return
            while not self._stopping.is_set():  # A read-only user may not subscribe.
                self._refresh()
                self._stopping.wait(seconds)

    def _refresh(self) -> None:
        deployment = self._registry.deployment()
        self.redis_answers = True
        self._placements.refresh()
        if self._catalogue:
            self._catalogue.refresh()
        self._serve(self.deployed)
        self._trouble.end()
        if deployment is None:
            self._seen = None
            self.deployed = self.deployed and replace(self.deployed, rollout=None)
            self._report(
                self._unpublished,
                f'no version of "{self._registry.name}" is live in Redis at'
                f" {self._registry.address}; waiting for `needrate publish`",
            )
            return
        self._unpublished.end()
        if self._catalogue and not self._catalogue.is_known:
            return
        if (
            wanted := (deployment.live, deployment.running, running_holdout(deployment))
        ) != self._seen:
            self._deploy(*wanted)
            self._seen = wanted

    def _deploy(
        self, pointer: Pointer, rollout: Rollout | None, holdout: RunningHoldout | None
    ) -> None:
        """A worker that lacks either model of a rollout enrols nobody in it."""
        self._refused.end()
        live = self._load(pointer)
        if live is None:
            self.deployed = self.deployed and replace(self.deployed, rollout=None, holdout=holdout)
            return
        beside = ""
        if trial := rollout and self._trial(rollout, live):
            share = describe_share(trial.share)
            beside = f"; rollout {trial.id} tries version {trial.candidate.version} with {share}"
        if holdout:
            share = describe_share(holdout.share)
            beside += f"; holdout {holdout.id} gives {holdout.baseline} to {share}"
        self._serve(replace(live, rollout=trial or None, holdout=holdout))
        self._cache.save(live)
        log.info("Serving %s@%d (%.12s)%s", live.name, pointer.version, pointer.digest, beside)

    def _trial(self, rollout: Rollout, live: Deployed) -> RunningRollout | None:
        is_live = rollout.candidate.digest == live.model.digest
        if not (candidate := live if is_live else self._load(rollout.candidate)):
            return None
        try:
            return running_rollout(self._registry, rollout, candidate)
        except (RedisUnavailable, RedisRefused):
            raise
        except NeedrateError as error:
            self._refused.begin(f"Refused version {candidate.version}: {error}")
            return None

    def _serve(self, deployed: Deployed | None) -> None:
        if deployed:
            deployed = replace(deployed, placements=self._placements.current)
            self.deployed = self._catalogue.current(deployed) if self._catalogue else deployed
            self._placements.check(self.deployed)

    def _load(self, pointer: Pointer) -> Deployed | None:
        current = self.deployed
        for held in current, current and current.rollout and current.rollout.candidate:
            if held and held.model.digest == pointer.digest:
                return Deployed(held.name, pointer.version, held.model)
        try:
            load = partial(self._registry.load, pointer)
            model = (self._shared.get(pointer.digest, load) if self._shared else load()).prepared()
        except (RedisUnavailable, RedisRefused):
            raise
        except Exception as error:
            self._on_refusal()
            self._refused.begin(f"Refused version {pointer.version}: {error}{self._fall_back()}")
            return None
        return Deployed(self._registry.name, pointer.version, model)

    def _report(self, trouble: Trouble, message: str) -> None:
        if not trouble.message.startswith(message):
            trouble.begin(message + self._fall_back())

    def _fall_back(self) -> str:
        """Carry on with the last good model, from disk if need be. Gives words that say so."""
        if self.deployed:
            return f" (still serving version {self.deployed.version})"
        self._serve(self._cache.load())
        return f" (serving version {self.deployed.version} from disk)" if self.deployed else ""
