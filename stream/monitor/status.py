"""The status of the live version and the latest rollout. `rollout status --json` prints this."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from typing import get_args

from pydantic import BaseModel

from needrate.common.errors import NeedrateError
from needrate.common.troubles import Kind
from needrate.models.document import Quality
from needrate.registry.documents import Rollout, State, Version
from needrate.registry.redis_client import translated_errors
from needrate.registry.registry import Registry
from needrate.rollout.counts import ArmMetrics, Counts
from needrate.rollout.statistics import Interval
from needrate.rollout.verdict import STAGES, Measure, Outcome, decide, notable_failures
from needrate.store.progress import Progress
from needrate.stream.health.heartbeats import Process, running, write_refusal
from needrate.stream.interaction_reader import labels_of

from .tally import Tally

_OUTCOMES = (
    "joined",
    "no prediction",
    "too late",
    "malformed",
    "purchases",
    "skipped",
    "lost",
    "repeated",
    "views",
    "carts",
    "dislikes",
)
_ALWAYS_SHOWN = 4


class Uncounted(BaseModel):
    """What could not be counted."""

    anonymous_share: float | None
    malformed_ratings: int
    skipped_ratings: int
    """Events that --only left out, and those that are not ratings on a topic with both kinds."""
    dropped_visitors: int = 0
    """Past --max-visitors. What they rate or buy later is counted for no arm."""

    @staticmethod
    def of(counts: Counts) -> "Uncounted":
        return Uncounted(
            anonymous_share=counts.ratio("anonymous", "events"),
            malformed_ratings=counts["malformed"],
            skipped_ratings=counts["skipped"],
            dropped_visitors=counts["visitors dropped"],
        )


class LiveStatus(Uncounted):
    version: int
    figures: ArmMetrics
    held_back: Quality | None
    has_ratings: bool = True


class RolloutStatus(Uncounted):
    id: str
    seed: str
    state: State
    cause: str
    started: datetime
    share: float | None
    judge: Measure
    auto: bool
    versions: dict[str, int]
    arms: dict[str, ArmMetrics]
    interval: Interval | None
    sample_ratio_p: float | None
    verdict: Outcome
    explanation: str
    ended: datetime | None
    decide_by: datetime | None
    """When a rollout that `retrain` started is withdrawn, if it is still undecided."""
    more_customers: int | None
    value_cap: float | None

    @property
    def customers(self) -> int:
        sizes = [arm.customers for arm in self.arms.values()]
        return max(sizes) if self.share is None else sum(sizes)

    @property
    def summary(self) -> str:
        """Its state, and the start of its cause."""
        return ": ".join(filter(None, [self.state, re.split(r"[:.]", self.cause)[0]]))

    @property
    def outlook(self) -> str:
        if self.state != "running" or self.verdict not in ("waiting", "undecided"):
            return ""
        parts = []
        if self.decide_by and (enough := dict(STAGES).get(self.share)):
            then = "A split follows" if self.share is None else "Its share rises"
            parts.append(f"{then} once {enough:,} customers have rated or bought.")
        if not (self.decide_by and self.share is None):  # That shadow needs no verdict.
            parts.append(self._need)
        if self.decide_by:
            parts.append(f"If undecided, it ends at {self.decide_by:%F %R} UTC.")
        return " ".join(filter(None, parts))

    @property
    def _need(self) -> str:
        if self.more_customers:
            need = "At least" if self.verdict == "waiting" else "If this difference holds, about"
            return f"{need} {self.more_customers:,} more customers are needed."
        return "The arms are so close that no verdict is in sight." * (self.verdict == "undecided")


class Status(BaseModel):
    name: str
    live: LiveStatus
    rollout: RolloutStatus | None
    processes: list[Process]
    store: dict[str, int] = {}
    """What `monitor --remember` has made of the records that it read."""
    ratings: dict[str, int] = {}
    """What became of every record that the monitor has read from the feedback topic."""
    troubles: list[str] = []

    @property
    def is_monitored(self) -> bool:
        return any(process.role == "monitor" for process in self.processes)


def status(registry: Registry, rollout_id: str | None = None) -> Status:
    """With the latest rollout, or else the one with this id."""
    live, deployment = registry.find(None), registry.deployment()
    has_satisfaction = _has_satisfaction(live)
    counts = Tally(registry, registry.keys.live).read().counts
    listed = rollouts(registry, most=0 if rollout_id else 1)
    found = [rollout for rollout in listed if rollout_id in (None, rollout.id)]
    if rollout_id and not found:
        raise NeedrateError(
            f'"{registry.name}" has no rollout "{rollout_id}"; see `needrate rollout list`'
        )
    processes = running(registry)
    outcomes, stored = rating_outcomes(registry), Progress(registry).counts()
    needs_monitor = bool(stored or any(outcomes.values()) or (deployment and deployment.running))
    failing = [
        f"Rollout {rollout.id}: {rollout.explanation}"
        for rollout in found
        if rollout.state == "running" and rollout.verdict == "failing"
    ]
    return Status(
        name=registry.name,
        live=LiveStatus(
            **dict(Uncounted.of(counts)),
            version=live.version,
            figures=counts.figures("live", has_satisfaction),
            held_back=live.held_back,
            has_ratings=bool(labels_of(live.ratings)),
        ),
        rollout=found[0] if found else None,
        processes=processes,
        store=stored,
        ratings=outcomes,
        troubles=[*_troubles(registry, processes, needs_monitor), *failing],
    )


def _has_satisfaction(version: Version) -> bool:
    return bool(labels_of(version.ratings) and version.ratings.satisfied)


def rating_outcomes(registry: Registry) -> dict[str, int]:
    with translated_errors(registry.client):
        counts = registry.client.hmget(registry.keys.ratings, _OUTCOMES)
    named = zip(_OUTCOMES, counts, strict=True)
    return {outcome.replace(" ", "_"): int(count or 0) for outcome, count in named}


def describe_outcomes(outcomes: Mapping[str, int]) -> str:
    return "; ".join(
        f"{name.replace('_', ' ')}: {count:,}"
        for at, (name, count) in enumerate(outcomes.items())
        if count or at < _ALWAYS_SHOWN
    )


def _troubles(registry: Registry, processes: list[Process], needs_monitor: bool) -> list[str]:
    """The gravest first."""
    found, roles = [write_refusal(registry)], {process.role for process in processes}
    if "worker" not in roles:
        found.append(f"No worker is running; start `needrate serve {registry.name}`")
    for kind in get_args(Kind):
        troubled = (process for process in processes if kind in process.troubles)
        found += [f"A {process.role} says: {process.troubles[kind]}" for process in troubled]
    if needs_monitor and "monitor" not in roles:
        found.append(f"No monitor is running; start `needrate monitor {registry.name}`")
    return list(dict.fromkeys(filter(None, found)))


def rollouts(registry: Registry, most: int = 0) -> list[RolloutStatus]:
    """The latest first. 0 gives all."""
    has_satisfaction = _has_satisfaction(registry.find(None))
    deployment = registry.deployment()
    if not deployment or not deployment.rollout:
        return []
    counts = Tally(registry, registry.keys.rollout).read().counts
    if deployment.running:
        counts = with_reports(counts, deployment.running, running(registry))
    past = [
        (ended.rollout, Counts(ended.counts)) for ended in reversed(registry.past_rollouts(most))
    ]
    listed = [(deployment.rollout, counts), *past][: most or None]
    return [_of_rollout(rollout, counts, has_satisfaction) for rollout, counts in listed]


def _of_rollout(rollout: Rollout, counts: Counts, has_satisfaction: bool) -> RolloutStatus:
    schedule, is_running = rollout.schedule, rollout.state == "running"
    in_shadow = rollout.share is None
    verdict = decide(counts, rollout.judge, in_shadow)
    candidate = (
        counts.figures("shadow", False)
        if in_shadow
        else counts.figures("candidate", has_satisfaction)
    )
    return RolloutStatus(
        **dict(Uncounted.of(counts)),
        **rollout.model_dump(exclude={"control", "candidate", "schedule"}),
        versions={"control": rollout.control.version, "candidate": rollout.candidate.version},
        arms={"control": counts.figures("control", has_satisfaction), "candidate": candidate},
        interval=verdict.interval,
        sample_ratio_p=verdict.sample_ratio_p,
        verdict="broken" if rollout.state == "paused" else verdict.outcome,
        explanation=rollout.cause if rollout.state == "paused" else verdict.explanation,
        decide_by=schedule.begins + timedelta(seconds=schedule.seconds) if schedule else None,
        more_customers=verdict.more_customers if is_running else None,
        value_cap=counts.value_cap(),
    )


def with_reports(counts: Counts, rollout: Rollout, processes: Sequence[Process]) -> Counts:
    """The monitor's counts, and what workers' heartbeats say of the candidate's failures."""
    reported, refusal = Counter[str](), f"Refused version {rollout.candidate.version}:"
    for process in processes:
        reported.update(process.trials.get(rollout.id, {}))
    refusals = sum(process.troubles.get("model", "").startswith(refusal) for process in processes)
    failures = notable_failures(reported)
    is_news = failures.get("candidate:failed", 0) >= counts["candidate:failed"]
    return Counts({**counts, **(failures if is_news else {}), "refusals": refusals})
