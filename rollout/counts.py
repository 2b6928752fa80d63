"""The sums over all customers, and the metrics that follow from them.

What customers spend is counted in bands, each √2 times as high as the last, so that the few largest
totals can be capped afterwards. The cap is the top of the band that holds the 99th percentile of
all buyers, in both arms together, so it favours neither.
"""

import math
from collections import Counter
from dataclasses import dataclass

from .statistics import Sample

UNIT = 10_000
"""Means are counted in whole ten-thousandths, so that subtracting one is exact."""

ARMS = "control", "candidate"
CAPPED_SHARE = 0.01

_STEPS = 10_000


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
    clickers: int = 0
    converted: int = 0
    """The customers who ordered. Unlike for `buyers`, the order needs no value."""
    returners: int = 0
    """Those of them who returned something."""


class Counts(Counter[str]):
    """By names such as "control:raters", which are also the fields in Redis."""

    def satisfaction(self, arm: str) -> Sample:
        """Over all customers, rating or not, so that a model can't win by recommending less."""
        return self._sample(f"{arm}:customers", f"{arm}:satisfaction")

    def satisfaction_of_raters(self, arm: str) -> Sample:
        return self._sample(f"{arm}:raters", f"{arm}:satisfaction")

    def clicks(self, arm: str) -> Sample:
        """A customer counts 1 however often they click, so a bot is one customer."""
        return self._share(f"{arm}:clickers", f"{arm}:customers")

    def conversion(self, arm: str) -> Sample:
        return self._share(f"{arm}:converted", f"{arm}:customers")

    def returns(self, arm: str) -> Sample:
        """Over those who ordered, or selling more would count against it."""
        return self._share(f"{arm}:returners", f"{arm}:converted")

    def in_both(self, name: str) -> int:
        return sum(self[f"{arm}:{name}"] for arm in ARMS)

    def value(self, arm: str) -> Sample:
        """Spent, over all the arm's customers, whether they bought or not."""
        most, total, squares = self.value_cap() or 0, 0.0, 0.0
        for band in self._bands():
            buyers, steps, squared = (
                self[f"{arm}:{name} {band}"] for name in ("band", "spent", "spent squared")
            )
            step, is_capped = _top(band) / _STEPS, _top(band) > most
            total += buyers * most if is_capped else steps * step
            squares += buyers * most**2 if is_capped else squared * step**2
        return Sample(self[f"{arm}:customers"], total, squares)

    def value_cap(self) -> float | None:
        if not (bands := self._bands()):
            return None
        buyers = {band: self.in_both(f"band {band}") for band in bands}
        room = CAPPED_SHARE * sum(buyers.values())
        for band in reversed(bands):
            if (room := room - buyers[band]) < 0:
                break
        return _top(band)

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
            **{name: self[f"{arm}:{name}"] for name in ("clickers", "converted", "returners")},
        )

    def ratio(self, total: str, count: str, unit: int = 1) -> float | None:
        return round(self[total] / unit / self[count], 4) if self[count] else None

    def _bands(self) -> list[int]:
        named = (name.partition(":band ")[2] for name, count in self.items() if count)
        return sorted({int(band) for band in named if band})

    def _share(self, some: str, among: str) -> Sample:
        return Sample(self[among], self[some], self[some])

    def _sample(self, count: str, name: str) -> Sample:
        return Sample(self[count], self[name] / UNIT, self[f"{name} squared"] / UNIT**2)


def buyer_counts(total: float) -> dict[str, int]:
    """One buyer's part. It is in steps of the band's top, so that no currency can overflow it."""
    band = math.ceil(2 * math.log2(total))
    steps = round(total / _top(band) * _STEPS)
    return {
        "buyers": 1,
        f"band {band}": 1,
        f"spent {band}": steps,
        f"spent squared {band}": steps**2,
    }


def _top(band: int) -> float:
    return math.pow(2, band / 2)
