"""How each rollout and the holdout stand: their figures, their verdicts and how they ended."""

import re
from collections import Counter
from collections.abc import Sequence
from datetime import datetime, timedelta

from pydantic import BaseModel

from needrate.recommend.query import Baseline
from needrate.registry.documents import Change, Pointer, Rollout, State, Version
from needrate.registry.registry import Registry
from needrate.registry.rollouts import PASSED
from needrate.rollout.counts import ARMS, ArmMetrics, Counts
from needrate.rollout.guards import lost_earnings, objection
from needrate.rollout.measures import MEASURES, Comparison, Measure, compare
from needrate.rollout.statistics import Interval, sample_ratio_p
from needrate.rollout.verdict import BROKEN_BELOW, STAGES, Outcome, decide, notable_failures
from needrate.stream.health.heartbeats import Process, running

from .tally import Tally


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


class Standing(Uncounted):
    """Of a test with two arms."""

    id: str
    seed: str
    started: datetime
    ended: datetime | None
    baseline: Baseline | None
    """The list that control gets, if not a version's."""
    arms: dict[str, ArmMetrics]
    sample_ratio_p: float | None
    comparisons: dict[Measure, Comparison]
    """By each measure for which enough customers have acted."""
    value_cap: float | None
    lost_earnings: str
    """How the candidate is proven to earn less, if it is."""

    @property
    def is_uneven(self) -> bool:
        return self.sample_ratio_p is not None and self.sample_ratio_p < BROKEN_BELOW


class HoldoutStatus(Standing):
    """Its control got the baseline, and its candidate whatever was live."""

    share: float


class RolloutStatus(Standing):
    state: State
    ending: str
    """Its state, or else `rolled back` after a promotion, or `passed` for a shadow."""
    cause: str
    share: float | None
    judge: Measure
    auto: bool
    versions: dict[str, int]
    rules: int | None
    interval: Interval | None
    verdict: Outcome
    explanation: str
    harm: str
    """Why it would not be promoted by itself, even if its measure were better."""
    decide_by: datetime | None
    """When a rollout that `retrain` started is withdrawn, if it is still undecided."""
    more_customers: int | None

    @property
    def customers(self) -> int:
        sizes = [arm.customers for arm in self.arms.values()]
        return max(sizes) if self.share is None else sum(sizes)

    @property
    def summary(self) -> str:
        """How it ended, and the start of the cause."""
        cause = "it had been promoted" if self.ending == "rolled back" else self.cause
        return ": ".join(filter(None, [self.ending, re.split(r"[:.]", cause)[0]]))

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


def has_satisfaction(version: Version) -> bool:
    return version.has_ratings and bool(version.ratings.satisfied)


def rollouts(registry: Registry, most: int = 0) -> list[RolloutStatus]:
    """The latest first. 0 gives all."""
    is_rated, deployment = has_satisfaction(registry.find(None)), registry.deployment()
    if not deployment or not deployment.rollout:
        return []
    counts = Tally(registry, registry.keys.rollout).read().counts
    if deployment.running:
        counts = with_reports(counts, deployment.running, deployment.live, running(registry))
    past = [
        (ended.rollout, Counts(ended.counts)) for ended in reversed(registry.past_rollouts(most))
    ]
    listed = [(deployment.rollout, counts), *past][: most or None]
    any_promoted = any(rollout.state == "promoted" for rollout, _ in listed)
    undone = _rolled_back(registry.history() if any_promoted else ())
    return [_of_rollout(each, counts, is_rated, each.id in undone) for each, counts in listed]


def holdout(registry: Registry) -> HoldoutStatus | None:
    """The latest, which may have ended."""
    if not (deployment := registry.deployment()) or not deployment.holdout:
        return None
    counts = Tally(registry, registry.keys.holdout).read().counts
    is_rated = has_satisfaction(registry.find(None))
    return HoldoutStatus(
        **dict(Uncounted.of(counts)),
        **deployment.holdout.model_dump(),
        arms={arm: counts.figures(arm, is_rated) for arm in ARMS},
        value_cap=counts.value_cap(),
        sample_ratio_p=sample_ratio_p(*(counts[f"{arm}:customers"] for arm in ARMS)),
        comparisons=_comparisons(counts, is_rated),
        lost_earnings=lost_earnings(counts),
    )


def _rolled_back(history: Sequence[Change]) -> set[str | None]:
    """The ids of the promoted rollouts that a rollback undid."""
    live, promoted, undone = 0, dict[int, str | None](), set[str | None]()
    for change in history:
        if change.action == "promote" and change.version != live:
            promoted[change.version] = change.rollout
        elif change.action == "rollback":
            undone.add(promoted.pop(live, None))
        if change.action in ("activate", "rollback"):
            live = change.version
    return undone


def _comparisons(counts: Counts, is_rated: bool) -> dict[Measure, Comparison]:
    measures = (each for each in MEASURES if is_rated or each != "satisfaction")
    return {each: found for each in measures if (found := compare(counts, each))}


def _of_rollout(rollout: Rollout, counts: Counts, is_rated: bool, is_undone: bool) -> RolloutStatus:
    schedule, is_running = rollout.schedule, rollout.state == "running"
    in_shadow = rollout.share is None
    verdict = decide(counts, rollout.judge, in_shadow)
    candidate = (
        counts.figures("shadow", False) if in_shadow else counts.figures("candidate", is_rated)
    )
    ending = "rolled back" if is_undone else "passed" if rollout.cause == PASSED else rollout.state
    return RolloutStatus(
        **dict(Uncounted.of(counts)),
        **rollout.model_dump(exclude={"control", "candidate", "schedule"}),
        versions={"control": rollout.control.version, "candidate": rollout.candidate.version},
        arms={"control": counts.figures("control", is_rated), "candidate": candidate},
        ending=ending,
        harm=objection(counts, rollout.judge),
        comparisons=_comparisons(counts, is_rated),
        lost_earnings=lost_earnings(counts),
        interval=verdict.interval,
        sample_ratio_p=verdict.sample_ratio_p,
        verdict="broken" if rollout.state == "paused" else verdict.outcome,
        explanation=rollout.cause if rollout.state == "paused" else verdict.explanation,
        decide_by=schedule.begins + timedelta(seconds=schedule.seconds) if schedule else None,
        more_customers=verdict.more_customers if is_running else None,
        value_cap=counts.value_cap(),
    )


def with_reports(
    counts: Counts, rollout: Rollout, live: Pointer, processes: Sequence[Process]
) -> Counts:
    """The monitor's counts, and what workers' heartbeats say of the candidate's failures."""
    reported, refusal = Counter[str](), f"Refused version {rollout.candidate.version}:"
    for process in processes:
        reported.update(process.trials.get(rollout.id, {}))
    refusals = sum(process.troubles.get("model", "").startswith(refusal) for process in processes)
    if rollout.control != live:  # The candidate makes its baseline too, so control is no yardstick.
        reported["control:failed"] = 0
    failures = notable_failures(reported)
    is_news = failures.get("candidate:failed", 0) >= counts["candidate:failed"]
    return Counts({**counts, **(failures if is_news else {}), "refusals": refusals})
