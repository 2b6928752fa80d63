"""The sums over all customers, and the metrics that follow from them."""

from collections import Counter
from dataclasses import dataclass

from .customer_record import UNIT
from .spending import spending
from .statistics import Sample


@dataclass(frozen=True)
class ArmMetrics:
    """How one arm is doing. A mean is None while there is nothing to take it over."""

    customers: int
    raters: int
    ratings: int
    satisfaction: float | None
    """Net satisfaction, from -1 to 1. A prediction's field of this name is a probability."""
    brier: float | None
    accuracy: float | None
    rightly_recommended: float | None
    buyers: int = 0
    value: float | None = None
    """Spent for each customer, with the largest totals capped."""


class Counts(Counter[str]):
    """By names such as "control:raters", which are also the fields in Redis."""

    def satisfaction(self, arm: str) -> Sample:
        """Over all customers, rating or not, so that a model can't win by recommending less."""
        return self._sample(f"{arm}:customers", f"{arm}:satisfaction")

    def gladness(self, arm: str) -> Sample:
        """Net satisfaction among those who rated."""
        return self._sample(f"{arm}:raters", f"{arm}:satisfaction")

    def value(self, arm: str) -> Sample:
        return spending(self, arm)

    def brier(self, arm: str) -> Sample:
        return self._sample(f"{arm}:raters", f"{arm}:brier")

    def figures(self, arm: str, has_satisfaction: bool) -> ArmMetrics:
        def mean(total: str, count: str, unit: int = 1) -> float | None:
            return self.ratio(f"{arm}:{total}", f"{arm}:{count}", unit)

        return ArmMetrics(
            customers=self[f"{arm}:customers"],
            raters=self[f"{arm}:raters"],
            ratings=self[f"{arm}:ratings"],
            satisfaction=mean("satisfaction", "customers", UNIT) if has_satisfaction else None,
            brier=mean("brier", "raters", UNIT),
            accuracy=mean("right", "ratings"),
            rightly_recommended=mean("rightly recommended", "recommended"),
            buyers=self[f"{arm}:buyers"],
            value=round(self.value(arm).mean, 4) if self[f"{arm}:buyers"] else None,
        )

    def ratio(self, total: str, count: str, unit: int = 1) -> float | None:
        return round(self[total] / unit / self[count], 4) if self[count] else None

    def _sample(self, count: str, name: str) -> Sample:
        return Sample(self[count], self[name] / UNIT, self[f"{name} squared"] / UNIT**2)
