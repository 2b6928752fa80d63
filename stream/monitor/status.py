"""How the live version and the latest rollout stand. `rollout status --json` prints this."""

from datetime import datetime

from pydantic import BaseModel

from needrate.models.document import Quality
from needrate.registry.documents import Rollout, State
from needrate.registry.presence import Process, running
from needrate.registry.store import Registry
from needrate.rollout.statistics import Interval
from needrate.rollout.tally import Figures, Tally
from needrate.rollout.verdict import Measure, Outcome, judge

from .count_store import Ledger


class Input(BaseModel):
    """What could not be counted."""

    anonymous_share: float | None
    malformed_ratings: int
    skipped_ratings: int

    @staticmethod
    def of(tally: Tally) -> "Input":
        return Input(
            anonymous_share=tally.ratio("anonymous", "events"),
            malformed_ratings=tally["malformed"],
            skipped_ratings=tally["skipped"],
        )


class LiveStatus(Input):
    version: int
    figures: Figures
    held_back: Quality | None


class RolloutStatus(Input):
    id: str
    seed: str
    state: State
    cause: str
    started: datetime
    share: float | None
    judge: Measure
    auto: bool
    versions: dict[str, int]
    arms: dict[str, Figures]
    interval: Interval | None
    sample_ratio_p: float | None
    verdict: Outcome
    explanation: str


class Status(BaseModel):
    name: str
    live: LiveStatus
    rollout: RolloutStatus | None
    processes: list[Process]

    @property
    def is_monitored(self) -> bool:
        return any(process.role == "monitor" for process in self.processes)


def status(registry: Registry) -> Status:
    live, deployment = registry.find(None), registry.deployment()
    has_satisfaction = bool(live.ratings.satisfied)
    tally = Ledger(registry, registry.keys.live).read().tally
    rollout = deployment.rollout if deployment else None
    return Status(
        name=registry.name,
        live=LiveStatus(
            **dict(Input.of(tally)),
            version=live.version,
            figures=tally.figures("live", has_satisfaction),
            held_back=live.held_back,
        ),
        rollout=_of_rollout(registry, rollout, has_satisfaction) if rollout else None,
        processes=running(registry),
    )


def _of_rollout(registry: Registry, rollout: Rollout, has_satisfaction: bool) -> RolloutStatus:
    tally, in_shadow = Ledger(registry, registry.keys.rollout).read().tally, rollout.share is None
    verdict = judge(tally, rollout.judge, in_shadow)
    tried = (
        tally.figures("shadow", False)
        if in_shadow
        else tally.figures("candidate", has_satisfaction)
    )
    return RolloutStatus(
        **dict(Input.of(tally)),
        **rollout.model_dump(exclude={"control", "candidate"}),
        versions={"control": rollout.control.version, "candidate": rollout.candidate.version},
        arms={"control": tally.figures("control", has_satisfaction), "candidate": tried},
        interval=verdict.interval,
        sample_ratio_p=verdict.sample_ratio_p,
        verdict="broken" if rollout.state == "paused" else verdict.outcome,
        explanation=rollout.cause if rollout.state == "paused" else verdict.words,
    )
