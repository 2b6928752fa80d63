"""Keeps the ledger of whatever is deployed, and acts on a rollout's verdict."""

import logging
import time
from collections.abc import Sequence
from datetime import timedelta

from aiokafka import TopicPartition

from needrate.registry.documents import Deployment, State
from needrate.registry.rollouts import Rollouts
from needrate.registry.store import Registry
from needrate.registry.transaction import Transaction
from needrate.rollout.verdict import Outcome, judge
from needrate.stream.kafka.producer import now_ms

from .count_store import Ledger, Reading
from .counting import Batch, Fetched, Subject
from .settings import MonitorSettings

log = logging.getLogger(__name__)

LOST = "Redis lost some of its counts."

_ENDINGS: dict[Outcome, State] = {"better": "promoted", "worse": "withdrawn", "broken": "paused"}
_QUIET_SECONDS = 10


class Accounts:
    def __init__(self, registry: Registry, settings: MonitorSettings) -> None:
        self._registry, self._settings = registry, settings
        self._window_ms = settings.window // timedelta(milliseconds=1)
        self.counted: dict[TopicPartition, int] = {}
        """The offsets that Redis must have reached, unless it has gone back to an older copy."""
        self._last_verdict: tuple[str, Outcome] | None = None
        self._quiet_until = 0.0

    def count(self, fetches: Sequence[Fetched]) -> None:
        while deployment := self._registry.deployment():
            subject, ledger = self._subject(deployment)
            batch = Batch(subject, self._settings, fetches)
            reading = ledger.read(list(batch.by_customer))
            if reading.subject != subject.id or (subject.rollout and self._skips(reading, fetches)):
                self._mend(subject)
            elif ledger.write(subject.id, batch.update(reading, self._window_ms, now_ms())):
                self._report(batch)
                break
        self.counted |= {fetched.source: fetched.offsets.stop for fetched in fetches}

    def review(self) -> None:
        deployment = self._registry.deployment()
        if not deployment or not (rollout := deployment.running):
            return
        subject, ledger = self._subject(deployment)
        reading = ledger.read()
        if reading.subject != rollout.id:
            self._mend(subject)
            return
        verdict = judge(reading.tally, rollout.judge, in_shadow=rollout.share is None)
        ending = _ENDINGS.get(verdict.outcome) if rollout.auto else None
        if verdict.interval:
            ledger.extend_trail(reading.tally, verdict.interval, is_last=bool(ending))
        if self._last_verdict != (rollout.id, verdict.outcome):
            self._last_verdict = rollout.id, verdict.outcome
            log.info("Rollout %s: %s", rollout.id, verdict.words)
        if ending:
            self._stop(rollout.id, ending, verdict.words)

    def _subject(self, deployment: Deployment) -> tuple[Subject, Ledger]:
        registry, live = self._registry, deployment.live
        ratings = registry.find(None).ratings
        if rollout := deployment.running:
            tried = "shadow" if rollout.share is None else "candidate"
            digests = {"control": live.digest, tried: rollout.candidate.digest}
            since_ms = int(rollout.started.timestamp() * 1000)
            subject = Subject(registry.name, rollout.id, digests, ratings, since_ms)
            return subject, Ledger(registry, registry.keys.rollout)
        subject = Subject(registry.name, None, {"live": live.digest}, ratings)
        return subject, Ledger(registry, registry.keys.live)

    def _skips(self, reading: Reading, fetches: Sequence[Fetched]) -> bool:
        return any(
            0 < reading.tally[each.cursor] < min(self.counted.get(each.source, 0), each.offsets[0])
            for each in fetches
        )

    def _mend(self, subject: Subject) -> None:
        """Does nothing where the ledger only moved on, because the deployment has just changed."""

        def reopen(transaction: Transaction) -> None:
            keys, deployment = self._registry.keys.live, transaction.deployment
            if deployment and Ledger(self._registry, keys).read().subject != deployment.live.digest:
                log.warning("%s Those of the live version begin again", LOST)
                transaction.open_ledger(keys, deployment.live.digest)

        if subject.rollout:
            self._stop(subject.rollout, "paused", LOST)
        else:
            self._registry.atomically(reopen)

    def _stop(self, rollout_id: str, state: State, cause: str) -> None:
        if Rollouts(self._registry).stop_if_running(rollout_id, state, cause):
            log.warning("Rollout %s is %s. %s", rollout_id, state, cause)

    def _report(self, batch: Batch) -> None:
        if batch.rejections and time.monotonic() > self._quiet_until:
            self._quiet_until = time.monotonic() + _QUIET_SECONDS
            origin, rejection = batch.rejections[0]
            log.warning("The rating at %s is not counted: %s", origin, rejection.message)
