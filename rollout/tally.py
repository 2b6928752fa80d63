"""Reads the sums of all customers' counts."""

from collections import Counter
from dataclasses import dataclass

from .customers import UNIT
from .statistics import Sample


@dataclass(frozen=True)
class Figures:
    """How one arm is doing. A mean is None while there is nothing to take it over."""

    customers: int
    raters: int
    ratings: int
    satisfaction: float | None
    brier: float | None
    accuracy: float | None
    rightly_recommended: float | None


class Tally(Counter[str]):
    def satisfaction(self, arm: str) -> Sample:
        """Over all customers, so that recommending less can't pass for recommending better."""
        return self._sample(f"{arm}:customers", f"{arm}:satisfaction")

    def brier(self, arm: str) -> Sample:
        return self._sample(f"{arm}:raters", f"{arm}:brier")

    def figures(self, arm: str, has_satisfaction: bool) -> Figures:
        def mean(total: str, count: str, unit: int = 1) -> float | None:
            return self.ratio(f"{arm}:{total}", f"{arm}:{count}", unit)

        return Figures(
            customers=self[f"{arm}:customers"],
            raters=self[f"{arm}:raters"],
            ratings=self[f"{arm}:ratings"],
            satisfaction=mean("satisfaction", "customers", UNIT) if has_satisfaction else None,
            brier=mean("brier", "raters", UNIT),
            accuracy=mean("right", "ratings"),
            rightly_recommended=mean("rightly recommended", "recommended"),
        )

    def ratio(self, total: str, count: str, unit: int = 1) -> float | None:
        return round(self[total] / unit / self[count], 4) if self[count] else None

    def _sample(self, count: str, name: str) -> Sample:
        return Sample(self[count], self[name] / UNIT, self[f"{name} squared"] / UNIT**2)
