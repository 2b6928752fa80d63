"""Whether the counts so far prove the candidate better or worse."""

from dataclasses import dataclass
from typing import Literal

from .statistics import Interval, between, paired, sample_ratio_p
from .tally import Tally

Measure = Literal["brier", "satisfaction"]
Outcome = Literal["waiting", "undecided", "better", "worse", "broken"]

FEWEST_RATERS = 100
FEWEST_IN_AN_ARM = 30
BROKEN_BELOW = 1e-5
"""Far below the usual level, because this test too is watched all the time."""

_NAMES = {"brier": "Brier score", "satisfaction": "satisfaction"}


@dataclass(frozen=True)
class Verdict:
    outcome: Outcome
    words: str
    interval: Interval | None = None
    sample_ratio_p: float | None = None


def judge(tally: Tally, measure: Measure, in_shadow: bool) -> Verdict:
    sizes = tally["control:customers"], tally["candidate:customers"]
    ratio_p = None if in_shadow else sample_ratio_p(*sizes)
    if ratio_p is not None and ratio_p < BROKEN_BELOW:
        words = (
            "The experiment is broken: the arms should be equal, but have {:,} and {:,} customers."
            " Look for dead letters, or for events that only one arm loses."
        )
        return Verdict("broken", words.format(*sizes), None, ratio_p)

    raters = tally["paired:raters"] if in_shadow else tally["control:raters"]
    raters += tally["candidate:raters"]
    if raters < FEWEST_RATERS:
        words = f"Too early to say: {raters} of the {FEWEST_RATERS} customers needed have rated."
        return Verdict("waiting", words, None, ratio_p)
    if in_shadow:
        interval = paired(tally.brier("paired"))
    else:
        samples = list(map(getattr(tally, measure), ("control", "candidate")))
        if min(sample.count for sample in samples) < FEWEST_IN_AN_ARM:
            words = f"Too early to say: each arm needs {FEWEST_IN_AN_ARM} customers who have rated."
            return Verdict("waiting", words, None, ratio_p)
        interval = between(*samples)

    figures = (
        f"its {_NAMES[measure]} differs from control's by {interval.difference:+.4f}"
        f" ({interval.low:+.4f} to {interval.high:+.4f})"
    )
    if interval.low <= 0 <= interval.high:
        words = f"The candidate is not yet proven better or worse: {figures}."
        return Verdict("undecided", words, interval, ratio_p)
    outcome: Outcome = "better" if (interval.low > 0) == (measure == "satisfaction") else "worse"
    return Verdict(outcome, f"The candidate is {outcome}: {figures}.", interval, ratio_p)
