"""Whether the counts so far prove the candidate better or worse."""

from dataclasses import dataclass
from typing import Literal

from .counts import Counts
from .statistics import Interval, between, paired, sample_ratio_p

Measure = Literal["brier", "satisfaction"]
Outcome = Literal["waiting", "undecided", "better", "worse", "broken"]

FEWEST_RATERS = 100
FEWEST_IN_AN_ARM = 30
BROKEN_BELOW = 1e-5
"""The p-value of a sample ratio mismatch. It is this low because it is checked constantly."""

MEASURE_NAMES = {"brier": "Brier score", "satisfaction": "net satisfaction"}


@dataclass(frozen=True)
class Verdict:
    outcome: Outcome
    explanation: str
    interval: Interval | None = None
    sample_ratio_p: float | None = None


def decide(counts: Counts, measure: Measure, in_shadow: bool) -> Verdict:
    sizes = counts["control:customers"], counts["candidate:customers"]
    ratio_p = None if in_shadow else sample_ratio_p(*sizes)
    if ratio_p is not None and ratio_p < BROKEN_BELOW:
        text = (
            "The experiment is broken: the arms should be equal, but have {:,} and {:,} customers."
            " Look for dead letters, or for events that only one arm loses."
        )
        return Verdict("broken", text.format(*sizes), None, ratio_p)

    raters = counts["paired:raters"] if in_shadow else counts["control:raters"]
    raters += counts["candidate:raters"]
    if raters < FEWEST_RATERS:
        text = f"Too early to say: {raters} of the {FEWEST_RATERS} customers needed have rated."
        return Verdict("waiting", text, None, ratio_p)
    if in_shadow:
        interval = paired(counts.brier("paired"))
    else:
        samples = list(map(getattr(counts, measure), ("control", "candidate")))
        if min(sample.count for sample in samples) < FEWEST_IN_AN_ARM:
            text = f"Too early to say: each arm needs {FEWEST_IN_AN_ARM} customers who have rated."
            return Verdict("waiting", text, None, ratio_p)
        interval = between(*samples)

    figures = (
        f"its {MEASURE_NAMES[measure]} differs from control's by {interval.difference:+.4f}"
        f" ({interval.low:+.4f} to {interval.high:+.4f})"
    )
    if interval.low <= 0 <= interval.high:
        text = f"The candidate is not yet proven better or worse: {figures}."
        return Verdict("undecided", text, interval, ratio_p)
    outcome: Outcome = "better" if (interval.low > 0) == (measure == "satisfaction") else "worse"
    return Verdict(outcome, f"The candidate is {outcome}: {figures}.", interval, ratio_p)
