"""The status of the live version and the latest rollout. `rollout status --json` prints this."""

from datetime import datetime

from pydantic import BaseModel

from needrate.models.document import Quality
from needrate.registry.documents import Rollout, State
from needrate.registry.presence import Process, running
from needrate.registry.store import Registry
from needrate.rollout.counts import ArmMetrics, Counts
from needrate.rollout.statistics import Interval
from needrate.rollout.verdict import Measure, Outcome, decide
from needrate.store.progress import Progress

from .count_store import CountStore


class Uncounted(BaseModel):
    """What could not be counted."""

    anonymous_share: float | None
    malformed_ratings: int
    skipped_ratings: int
    """Events that --only left out, and those that are not ratings on a topic with both kinds."""

    @staticmethod
    def of(counts: Counts) -> "Uncounted":
        return Uncounted(
            anonymous_share=counts.ratio("anonymous", "events"),
            malformed_ratings=counts["malformed"],
            skipped_ratings=counts["skipped"],
        )


class LiveStatus(Uncounted):
    version: int
    figures: ArmMetrics
    held_back: Quality | None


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


class Status(BaseModel):
    name: str
    live: LiveStatus
    rollout: RolloutStatus | None
    processes: list[Process]
    store: dict[str, int] = {}
    """What `monitor --remember` has made of the records that it read."""

    @property
    def is_monitored(self) -> bool:
        return any(process.role == "monitor" for process in self.processes)


def status(registry: Registry) -> Status:
    live, deployment = registry.find(None), registry.deployment()
    has_satisfaction = bool(live.ratings.satisfied)
    counts = CountStore(registry, registry.keys.live).read().counts
    rollout = deployment.rollout if deployment else None
    return Status(
        name=registry.name,
        live=LiveStatus(
            **dict(Uncounted.of(counts)),
            version=live.version,
            figures=counts.figures("live", has_satisfaction),
            held_back=live.held_back,
        ),
        rollout=_of_rollout(registry, rollout, has_satisfaction) if rollout else None,
        processes=running(registry),
        store=Progress(registry).counts(),
    )


def _of_rollout(registry: Registry, rollout: Rollout, has_satisfaction: bool) -> RolloutStatus:
    counts = CountStore(registry, registry.keys.rollout).read().counts
    in_shadow = rollout.share is None
    verdict = decide(counts, rollout.judge, in_shadow)
    candidate = (
        counts.figures("shadow", False)
        if in_shadow
        else counts.figures("candidate", has_satisfaction)
    )
    return RolloutStatus(
        **dict(Uncounted.of(counts)),
        **rollout.model_dump(exclude={"control", "candidate"}),
        versions={"control": rollout.control.version, "candidate": rollout.candidate.version},
        arms={"control": counts.figures("control", has_satisfaction), "candidate": candidate},
        interval=verdict.interval,
        sample_ratio_p=verdict.sample_ratio_p,
        verdict="broken" if rollout.state == "paused" else verdict.outcome,
        explanation=rollout.cause if rollout.state == "paused" else verdict.explanation,
    )
