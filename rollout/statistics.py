"""Sequential tests, which stay valid however often the result is checked."""

import math
from dataclasses import dataclass

ALPHA = 0.05
PLANNED_CUSTOMERS = 5000
"""The interval is tuned to be narrowest near this sample size. It is valid at any size."""

_RHO_SQUARED = (-2 * math.log(ALPHA) + math.log(1 - 2 * math.log(ALPHA))) / PLANNED_CUSTOMERS


@dataclass(frozen=True)
class Sample:
    """One value a customer: how many there are, their sum, and the sum of their squares."""

    count: int
    total: float
    squares: float

    @property
    def mean(self) -> float:
        return self.total / self.count

    @property
    def variance_of_mean(self) -> float:
        return max(self.squares / self.count - self.mean**2, 0) / self.count


@dataclass(frozen=True)
class Interval:
    difference: float
    low: float
    high: float


def between(control: Sample, candidate: Sample) -> Interval:
    """For the candidate's mean minus control's."""
    variance = control.variance_of_mean + candidate.variance_of_mean
    return _around(candidate.mean - control.mean, variance, control.count + candidate.count)


def paired(differences: Sample) -> Interval:
    return _around(differences.mean, differences.variance_of_mean, differences.count)


def _around(difference: float, variance: float, customers: int) -> Interval:
    """The asymptotic confidence sequence of Waudby-Smith and others (arXiv 2103.06476)."""
    scaled = customers * _RHO_SQUARED
    m = scaled + 1
    margin = math.sqrt(variance * 2 * m / scaled * math.log(math.sqrt(m) / ALPHA))
    return Interval(difference, difference - margin, difference + margin)


def sample_ratio_p(first: int, second: int) -> float:
    """The p-value of a chi-square test for sample ratio mismatch, between arms meant to match."""
    return math.erfc(abs(first - second) / math.sqrt(2 * max(first + second, 1)))
