"""Whether the counts so far prove the candidate better or worse, and which step follows.

That includes whether it answers at all, which its ratings can't show: a failed event has none.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal

from .counts import ARMS, Counts
from .guards import lost_earnings, objection, shown
from .measures import FEWEST_ACTIVE, FEWEST_IN_AN_ARM, MEASURES, Measure, samples
from .statistics import Interval, between, growth_needed, paired, sample_ratio_p

Outcome = Literal["waiting", "undecided", "better", "worse", "broken", "guarded", "held", "failing"]

BROKEN_BELOW = 1e-5
"""The p-value of a sample ratio mismatch. It is this low because it is checked constantly."""

FEWEST_FAILURES = 10
"""With fewer, a rollout is held, but not withdrawn."""

_NOTABLE_SHARE = 0.02

FIRST_SHARE = 0.1
STAGES = ((None, 200), (FIRST_SHARE, 200), (0.25, 1000))
"""Each share, and how many customers must have rated or bought before it is raised."""
LAST_SHARE = 0.5

_STAGE_TIME = 0.1
_TIME_TO_LEAD = 0.5
"""A gain that could be proven in time has nearly always put the candidate ahead by then."""
_CLEARLY_WORSE_BRIER = 0.05


@dataclass(frozen=True)
class Verdict:
    outcome: Outcome
    explanation: str
    interval: Interval | None = None
    sample_ratio_p: float | None = None
    more_customers: int | None = None
    """Roughly how many more must be enrolled for a verdict, if that can be told."""
    is_behind: bool = False
    """It is undecided, and the difference so far is not in the candidate's favour."""


def decide(counts: Counts, measure: Measure, in_shadow: bool) -> Verdict:
    """A candidate that does not answer its events is never better, whatever its ratings say."""
    verdict = _by_measure(counts, measure, in_shadow)
    if not (problem := shortfall(counts, in_shadow)):
        return verdict
    if is_failing(counts):
        return replace(verdict, outcome="failing", explanation=problem, more_customers=None)
    if verdict.outcome in ("worse", "broken"):
        return verdict
    return replace(verdict, outcome="held", explanation=problem, more_customers=None)


def _by_measure(counts: Counts, measure: Measure, in_shadow: bool) -> Verdict:
    sizes = counts["control:customers"], counts["candidate:customers"]
    ratio_p = None if in_shadow else sample_ratio_p(*sizes)
    if ratio_p is not None and ratio_p < BROKEN_BELOW:
        text = (
            "The experiment is broken: the arms should be equal, but have {:,} and {:,} customers."
            " Look for dead letters, or for events that only one arm loses."
        )
        return Verdict("broken", text.format(*sizes), None, ratio_p)

    def more(growth: float | None) -> int | None:
        return math.ceil(float(f"{sum(sizes) * (growth - 1):.2g}")) if growth else None

    name, who, done = MEASURES[measure]
    active = counts["paired:raters"] if in_shadow else counts.in_both(who)
    if active < FEWEST_ACTIVE:
        text = f"Too early to say: {active} of the {FEWEST_ACTIVE} customers needed have {done}."
        return Verdict(
            "waiting", text, None, ratio_p, more(FEWEST_ACTIVE / active if active else None)
        )
    if in_shadow:
        interval, compared = paired(counts.brier("paired")), active
    else:
        both = samples(counts, measure)
        if min(sample.count for sample in both) < FEWEST_IN_AN_ARM:
            text = f"Too early to say: each arm needs {FEWEST_IN_AN_ARM} customers who have {done}."
            return Verdict("waiting", text, None, ratio_p)
        interval, compared = between(*both), sum(sample.count for sample in both)

    figures = f"its {name} differs from control's by {shown(interval)}"
    is_ahead = interval.difference < 0 if measure == "brier" else interval.difference > 0
    if not interval.is_proven:
        text = f"The candidate is not yet proven better or worse: {figures}."
        needed = more(growth_needed(interval, compared))
        return Verdict("undecided", text, interval, ratio_p, needed, is_behind=not is_ahead)
    outcome: Outcome = "better" if is_ahead else "worse"
    if outcome == "better" and (harm := objection(counts, measure)):
        text = f"The candidate is not promoted by itself, because {harm}. Yet {figures}."
        return Verdict("guarded", text, interval, ratio_p)
    return Verdict(outcome, f"The candidate is {outcome}: {figures}.", interval, ratio_p)


def notable_failures(reported: Mapping[str, int]) -> dict[str, int]:
    """Of what workers have `tried` and `failed` in each arm, the counts that tell against the
    candidate. There are none unless it fails notably more often than control.
    """
    counts = Counts(reported)
    control, candidate = (counts.ratio(f"{arm}:failed", f"{arm}:tried") or 0 for arm in ARMS)
    is_notable = candidate - control >= _NOTABLE_SHARE
    return {name: counts[name] for name in ("candidate:tried", "candidate:failed") if is_notable}


def is_failing(counts: Counts) -> bool:
    return bool(counts["refusals"]) or counts["candidate:failed"] >= FEWEST_FAILURES


def shortfall(counts: Counts, in_shadow: bool) -> str:
    """How the candidate falls short of answering its events, if it does."""
    if refusals := counts["refusals"]:
        return f"Workers that refuse to load the candidate: {refusals:,}. Their logs say why."
    if failed := counts["candidate:failed"]:
        return (
            f"The candidate failed on {failed:,} of {counts['candidate:tried']:,} events."
            " The workers' logs say why."
        )
    for unit in ("events", "customers") if in_shadow else ():
        answered, due = counts[f"shadow:{unit}"], counts[f"control:{unit}"]
        if answered < (1 - _NOTABLE_SHARE) * due:
            return (
                f"The candidate has answered only {answered:,} of {due:,} {unit}, so the rollout"
                " is held. If that lasts, read the workers' logs."
            )
    return ""


@dataclass(frozen=True)
class Step:
    """Of a rollout that runs by itself: a shadow, a rising split, and then its end."""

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
    if loss := lost_earnings(counts):
        return Step("withdrawn", f"It could not be promoted, because {loss}.")
    if verdict.is_behind and share == LAST_SHARE and time_used >= _TIME_TO_LEAD:
        return Step("withdrawn", f"It is not ahead after half its time. {verdict.explanation}")
    answered = counts["shadow:customers" if share is None else "candidate:customers"]
    if not answered or verdict.outcome == "guarded" or shortfall(counts, share is None):
        return None
    active = max(map(counts.in_both, ("raters", "buyers", "converted")))
    higher = [*(later for later, _ in STAGES[1:]), LAST_SHARE]
    for number, ((_, enough), raised) in enumerate(zip(STAGES, higher, strict=True), 1):
        if raised and raised > (share or 0):
            is_due = active >= enough or time_used >= number * _STAGE_TIME
            cause = f"it has answered {answered:,} customers, and no harm has shown"
            return Step("ramp", cause, raised) if is_due else None
    return None
