"""What two arms can be compared by. Each measure takes one bounded value from a customer."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from .counts import ARMS, Counts
from .statistics import Interval, Sample, between, relative

Measure = Literal["brier", "satisfaction", "value", "clicks", "conversion"]

FEWEST_ACTIVE = 100
FEWEST_IN_AN_ARM = 30


class Terms(NamedTuple):
    name: str
    active: str
    """The count of the customers who have done what it measures."""
    done: str


MEASURES: dict[Measure, Terms] = {
    "value": Terms("value for each customer", "buyers", "bought"),
    "conversion": Terms("conversion", "converted", "ordered"),
    "clicks": Terms("share of customers who click", "clickers", "clicked"),
    "satisfaction": Terms("net satisfaction", "raters", "rated"),
    "brier": Terms("Brier score", "raters", "rated"),
}
OF_RATINGS = "brier", "satisfaction"


@dataclass(frozen=True)
class Comparison:
    control: float
    candidate: float
    interval: Interval
    """For the candidate's mean minus control's."""
    relative: Interval | None
    """The same as a share of control's mean, once that is known well enough."""


def samples(counts: Counts, measure: Measure) -> list[Sample]:
    return list(map(getattr(counts, measure), ARMS))


def compare(counts: Counts, measure: Measure) -> Comparison | None:
    """None while it is too early to say."""
    if counts.in_both(MEASURES[measure].active) < FEWEST_ACTIVE:
        return None
    control, candidate = samples(counts, measure)
    if min(control.count, candidate.count) < FEWEST_IN_AN_ARM:
        return None
    intervals = between(control, candidate), relative(control, candidate)
    return Comparison(control.mean, candidate.mean, *intervals)
