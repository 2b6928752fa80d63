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

    @property
    def is_proven(self) -> bool:
        return self.low > 0 or self.high < 0


def between(control: Sample, candidate: Sample) -> Interval:
    """For the candidate's mean minus control's."""
    variance = control.variance_of_mean + candidate.variance_of_mean
    return _around(candidate.mean - control.mean, variance, control.count + candidate.count)


def relative(control: Sample, candidate: Sample) -> Interval | None:
    """For the candidate's gain as a share of control's mean, unless that mean may be 0.

    This is Fieller's interval, so it holds 0 just when that of `between` does.
    """
    squared_width = _width(control.count + candidate.count) ** 2
    a, c = (each.mean**2 - squared_width * each.variance_of_mean for each in (control, candidate))
    if a <= 0 or control.mean < 0:
        return None
    b = control.mean * candidate.mean
    root = math.sqrt(max(b**2 - a * c, 0))
    return Interval(candidate.mean / control.mean - 1, (b - root) / a - 1, (b + root) / a - 1)


def paired(differences: Sample) -> Interval:
    return _around(differences.mean, differences.variance_of_mean, differences.count)


def _around(difference: float, variance: float, customers: int) -> Interval:
    """The asymptotic confidence sequence of Waudby-Smith and others (arXiv 2103.06476)."""
    margin = math.sqrt(variance) * _width(customers)
    return Interval(difference, difference - margin, difference + margin)


def _width(customers: float) -> float:
    """In standard errors."""
    scaled = customers * _RHO_SQUARED
    return math.sqrt(2 * (scaled + 1) / scaled * math.log(math.sqrt(scaled + 1) / ALPHA))


def growth_needed(interval: Interval, customers: int) -> float | None:
    """How many times as many it takes to leave 0, if the difference stays. None if over 100."""
    error, growth = (interval.high - interval.difference) / _width(customers), 1.0
    while error / math.sqrt(growth) * _width(customers * growth) >= abs(interval.difference):
        if (growth := growth * 1.05) > 100:
            return None
    return growth


def sample_ratio_p(first: int, second: int) -> float:
    """The p-value of a chi-square test for sample ratio mismatch, between arms meant to match."""
    return math.erfc(abs(first - second) / math.sqrt(2 * max(first + second, 1)))
