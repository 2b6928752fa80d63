"""Counts what is fetched in every scope, and acts on a rollout's verdict."""

import logging
import time
from collections.abc import Callable, Mapping, Sequence
from datetime import timedelta

from needrate.common.errors import NeedrateError
from needrate.common.kinds import Meaning
from needrate.common.troubles import NOTICE_SECONDS
from needrate.events.decoding.mapping_check import FEEDBACK_FIELDS, MappingLog
from needrate.events.decoding.scale_watch import OTHER_SCALE
from needrate.registry.documents import Deployment, Version
from needrate.registry.redis_client import RedisUnavailable
from needrate.registry.registry import Registry
from needrate.registry.rollouts import Rollouts
from needrate.registry.transaction import Transaction
from needrate.rollout.counts import Counts
from needrate.rollout.verdict import FEWEST_FAILURES, Outcome, Step, decide, next_step, on_verdict
from needrate.store.customers import CustomerStore
from needrate.stream.health.heartbeats import Process, clock, running
from needrate.stream.health.probes import Health
from needrate.stream.interaction_reader import InteractionReader, Readings, labels_of
from needrate.stream.kafka.fetched import Gap
from needrate.stream.kafka.producer import now_ms

from .answers import Decoded, Fetched
from .counting import FetchedEvents
from .identities import Identities
from .joins import JoinWatch
from .journals import Derived, Journals
from .monitor_settings import MonitorSettings
from .scope import Scope
from .showing_writer import store_showings
from .standings import with_reports
from .tally import Tally

log = logging.getLogger(__name__)

LOST = "Redis lost some of its counts."

_SECONDS_BETWEEN_WARNINGS = 10


class Tracker:
    def __init__(
        self, registry: Registry, settings: MonitorSettings, health: Health | None = None
    ) -> None:
        self._health = health or Health("monitor")
        self._registry, self._settings = registry, settings
        self._window_ms = settings.window // timedelta(milliseconds=1)
        self.counted: dict[str, int] = {}
        """By field, the offsets that Redis has reached, unless it went back to an older copy."""
        remembering = settings.remembering
        self._customers = CustomerStore(registry, remembering.expiry) if remembering else None
        self._last_verdict: tuple[str, Outcome] | None = None
        self._quiet_until = 0.0
        self.joins = JoinWatch(self._health.troubles, settings.topics.output_topic)
        self._check = MappingLog(settings.mapping, FEEDBACK_FIELDS)
        self._reader: InteractionReader | None = None
        self._reader_is_for: tuple[object, ...] | None = None
        self._means: Mapping[str, Meaning] = {}
        self._family: Callable[[str], str] = str
        self._model_digest = ""
        self._journals = Journals(
            registry, self._customers, self._window_ms, settings.most_visitors
        )
        self._off_scale = self._health.troubles.new("rejects", "Ratings fit the scale again")
        self._due: tuple[tuple[str, str, float], int] | None = None
        """The rollout's next step forward, and since when by Redis's clock it has been due."""

    def count(self, fetches: Sequence[Fetched]) -> None:
        self._deployment()
        live = self._registry.find(None)
        decoded = Decoded(self._registry.name, fetches, self._read_feedback(fetches, live))
        staying = set[str]()
        if self._customers:
            served = (answer.customer_id for _, some in decoded.answers for _, answer in some)
            staying = self._customers.keep(set(filter(None, served)))
        derived = self._journals.add(decoded, self._family, staying, now_ms())
        for scope_of in Scope.of_versions, Scope.of_holdout:
            while scope := scope_of(self._deployment(), self._registry.keys):
                if self._count_in(scope, decoded, derived, staying, live):
                    break
        for fetched in fetches:
            if fetched.source.topic == self._settings.topics.feedback_topic:
                self._check.see(record.value for record in fetched.records if record.value)
            elif self._customers and fetched.source.topic == self._settings.topics.output_topic:
                store_showings(fetched.records, self._registry.name, self._customers)
        self.counted |= {fetched.offset_field: fetched.offsets.stop for fetched in fetches}

    def _deployment(self) -> Deployment:
        if deployment := self._registry.deployment():
            return deployment
        raise NeedrateError(
            f'Redis no longer has "{self._registry.name}", so nothing can be counted; restore it,'
            " or publish again"
        )

    def _count_in(
        self,
        scope: Scope,
        decoded: Decoded,
        derived: Mapping[str, Derived],
        staying: set[str],
        live: Version,
    ) -> bool:
        """False if the counts changed meanwhile, so that it must be done again."""
        fetches, tally = decoded.fetches, Tally(self._registry, scope.keys)
        events = FetchedEvents(scope, decoded, derived, live.ratings.satisfied)
        if self._customers:
            events.follow(Identities.read(self._customers, events.by_customer, events.logins))
        snapshot = tally.read(events.customers, list(events.sent))
        has_gap = scope.is_test and any(self._missing(snapshot.counts, got) for got in fetches)
        if snapshot.scope_id != scope.id or has_gap:
            self._handle_lost_counts(scope, has_gap)
            return False
        update = events.update(snapshot, self._window_ms, now_ms())
        update.most_visitors = self._settings.most_visitors
        update.staying |= staying
        if scope.is_holdout:
            return tally.write(scope.id, update)
        update.outcomes["lost"] += (
            lost := sum(self._missing(snapshot.outcomes, got) for got in fetches)
        )
        if not tally.write(scope.id, update):
            return False
        if lost:
            self._report_loss(f"Redis went back to an older copy, without {lost:,} ratings")
        self._report(events, sum(len(fetched.records) for fetched in fetches))
        self.joins.see_ratings(update.outcomes["joined"], events.early)
        return True

    def check_rollout(self) -> None:
        deployment = self._registry.deployment()
        if not deployment or not (rollout := deployment.running):
            return
        scope = Scope.of_versions(deployment, self._registry.keys)
        snapshot = (tally := Tally(self._registry, scope.keys)).read()
        if snapshot.scope_id != rollout.id:
            self._handle_lost_counts(scope)
            return
        workers = [process for process in running(self._registry) if process.role == "worker"]
        counts = with_reports(snapshot.counts, rollout, deployment.live, workers)
        if counts["candidate:failed"] >= max(
            FEWEST_FAILURES, snapshot.counts["candidate:failed"] + 1
        ):
            tally.record_failures(rollout.id, counts)
        verdict = decide(counts, rollout.judge, in_shadow=rollout.share is None)
        step = on_verdict(verdict) if rollout.auto else None
        if rollout.schedule:
            step = next_step(verdict, counts, rollout.share, rollout.schedule.time_used())
        if step and step.action in ("ramp", "promoted"):
            step = step if self._have_reported(workers, rollout.id, step) else None
        else:
            self._due = None
        if verdict.interval:
            tally.record_interval(counts, verdict.interval, is_last=bool(step))
        if self._last_verdict != (rollout.id, verdict.outcome):
            self._last_verdict = rollout.id, verdict.outcome
            log.info("Rollout %s: %s", rollout.id, verdict.explanation)
        if step:
            self._take(rollout.id, step)

    def _have_reported(self, workers: Sequence[Process], rollout_id: str, step: Step) -> bool:
        """Since this step fell due. Ratings can outrun the heartbeat that tells of failures."""
        due = rollout_id, step.action, step.share
        if not self._due or self._due[0] != due:
            self._due = due, clock(self._registry)
        return all(worker.heard > self._due[1] for worker in workers)

    def _read_feedback(self, fetches: Sequence[Fetched], live: Version) -> dict[int, Readings]:
        topics, mapping = self._settings.topics, self._settings.mapping
        shared = self._settings.shared(live.columns)
        self._learn_words(live)
        is_for = (labels := labels_of(live.ratings)), (means := self._means), shared
        if not self._reader or self._reader_is_for != is_for:
            self._reader = InteractionReader(labels, means, mapping, shared, self._check)
            self._reader_is_for = is_for
        feedback = self._reader.read_all(
            {
                position: [record for record in fetched.records if not isinstance(record, Gap)]
                for position, fetched in enumerate(fetches)
                if fetched.source.topic == topics.feedback_topic
            }
        )
        if problem := self._reader.scale.problem:
            self._off_scale.begin(problem)
        else:
            self._off_scale.end()
        return feedback

    def _learn_words(self, live: Version) -> None:
        """A version that can't be loaded must not stop the counting."""
        if self._model_digest != live.digest:
            try:
                model = self._registry.load(live)
                self._means, self._family = model.document.log_columns.kind_means, model.family
            except RedisUnavailable:
                raise
            except NeedrateError as error:
                log.error("%s; its variants and its own words for kinds are not known", error)
            self._model_digest = live.digest

    def _missing(self, reached: Counts, fetched: Fetched) -> int:
        """How many offsets Redis lacks, which were counted before these."""
        name = fetched.offset_field
        expected = min(self.counted.get(name, 0), fetched.offsets[0])
        return max(expected - reached[name], 0) if reached[name] else 0

    def _report_loss(self, what: str) -> None:
        advice = "; turn on its appendonly, and keep maxmemory-policy at noeviction"
        self._health.troubles.loss.begin(what + advice, NOTICE_SECONDS)

    def _handle_lost_counts(self, scope: Scope, has_gap: bool = False) -> None:
        """Pause a rollout, or restart the other counts.

        Does nothing if the counts were only reset, because the deployment has just changed.
        """

        def restart(transaction: Transaction) -> None:
            if not (deployment := transaction.deployment):
                return
            holdout = deployment.running_holdout
            is_current = scope.id in (deployment.live.digest, holdout and holdout.id)
            if is_current and (
                has_gap or Tally(self._registry, scope.keys).read().scope_id != scope.id
            ):
                whose = "holdout" if scope.is_holdout else "live version"
                self._report_loss(f"{LOST} The {whose}'s counts restart from zero")
                transaction.reset_counts(scope.keys, scope.id)

        if scope.rollout:
            self._take(scope.rollout, Step("paused", LOST))
        else:
            self._registry.atomically(restart)

    def _take(self, rollout_id: str, step: Step) -> None:
        if Rollouts(self._registry).take(rollout_id, step):
            done = f"raised to {step.share:.0%}" if step.action == "ramp" else step.action
            log.warning("Rollout %s is %s: %s", rollout_id, done, step.cause)

    def _report(self, events: FetchedEvents, records: int) -> None:
        """Ratings on another scale have a trouble of their own."""
        rejected = [why for _, why in events.rejections if why.kind != OTHER_SCALE]
        self._health.note_events(records, events.usable + len(rejected))
        if rejected:
            self._health.note_rejected(len(rejected), rejected[0].message)
        if events.rejections and time.monotonic() > self._quiet_until:
            self._quiet_until = time.monotonic() + _SECONDS_BETWEEN_WARNINGS
            origin, rejection = events.rejections[0]
            log.warning("The record at %s is not counted: %s", origin, rejection.message)
