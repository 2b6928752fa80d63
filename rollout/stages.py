"""The steps of a rollout that runs by itself: a shadow, a rising split, and then its end."""

from dataclasses import dataclass
from typing import Literal

from .counts import Counts
from .verdict import Verdict, shortfall

STAGES = ((None, 200), (0.1, 200), (0.25, 1000))
"""Each share, and how many customers must have rated or bought before it is raised."""
LAST_SHARE = 0.5

_STAGE_TIME = 0.1
_CLEARLY_WORSE_BRIER = 0.05


@dataclass(frozen=True)
class Step:
    action: Literal["ramp", "promoted", "withdrawn", "paused"]
    cause: str
    share: float = 0


def on_verdict(verdict: Verdict) -> Step | None:
    """For `--auto`."""
    if verdict.outcome == "broken":
        return Step("paused", verdict.explanation)
    if verdict.outcome in ("better", "worse", "failing"):
        return Step("promoted" if verdict.outcome == "better" else "withdrawn", verdict.explanation)
    return None


def next_step(
    verdict: Verdict, counts: Counts, share: float | None, time_used: float
) -> Step | None:
    """`time_used` is the share of the rollout's time that has passed.

    A shadow sees only products that the live version shows. So it can stop a candidate that is
    far worse on those, but it never has to prove one better.
    """
    is_far_worse = verdict.interval and verdict.interval.low > _CLEARLY_WORSE_BRIER
    is_decisive = share is not None or is_far_worse or verdict.outcome == "failing"
    if is_decisive and (step := on_verdict(verdict)):
        return step
    if time_used >= 1:
        return Step("withdrawn", f"Its time is up. {verdict.explanation}")
    answered = counts["shadow:customers" if share is None else "candidate:customers"]
    if not answered or verdict.outcome == "guarded" or shortfall(counts, share is None):
        return None
    active = max(
        counts[f"control:{who}"] + counts[f"candidate:{who}"] for who in ("raters", "buyers")
    )
    higher = [*(later for later, _ in STAGES[1:]), LAST_SHARE]
    for number, ((_, enough), raised) in enumerate(zip(STAGES, higher, strict=True), 1):
        if raised and raised > (share or 0):
            is_due = active >= enough or time_used >= number * _STAGE_TIME
            cause = f"it has answered {answered:,} customers, and no harm has shown"
            return Step("ramp", cause, raised) if is_due else None
    return None
