"""What follows from sales alone: the lists of bestsellers, and what may be said of popularity."""

import numpy as np

from needrate.common.arrays import Singles
from needrate.recommend.why import CHOSEN, POPULAR, POPULAR_THIS_WEEK, SOLD

from .choices import LEAST_REPEAT_RATE, Choices
from .shelf import sales_of
from .surges import Surges
from .traits import count_trait

_SALES_POWER = 3
"""So that satisfaction and the customer's past reorder only products that sell about alike."""
_POPULAR_SHARE = 0.1
_FEWEST_CUSTOMERS = 3


class Sales:
    """As training counted them. Arrays are by product, and last for one that came later."""

    def __init__(self, choices: Choices) -> None:
        sales = sales_of(choices, np.arange(len(choices.neighbours.counts) + 1))
        self.of_variants, customers = sales["variant"], sales["customers"]
        self.is_bought_again = sales["repeat rate"] >= LEAST_REPEAT_RATE
        # The first count that training had: a log with no times has no trend.
        self._recent, ever = (
            next((name for name in names if sales[name].any()), "customers")
            for names in (("trend", "buyers"), ("buyers",))
        )
        self.recent = sales[self._recent]
        # Among those with no trend, all-time sales decide.
        self._leads = {
            kind: _SALES_POWER * count_trait(name, sales[name]) + 0.01 * np.log1p(customers)
            for kind, name in {"trending": self._recent, "bestsellers": ever}.items()
        }
        self.standings = CHOSEN * (customers > 0) | SOLD * (sales["buyers"] > 0)
        counted = {POPULAR: customers}
        counted |= {} if choices.end is None else {POPULAR_THIS_WEEK: sales["this week"]}
        for bit, counts in counted.items() if customers.any() else ():
            least = max(np.quantile(counts[customers > 0], 1 - _POPULAR_SHARE), _FEWEST_CUSTOMERS)
            self.standings |= bit * (counts >= least)

    def lead(self, kind: str, surges: Surges, size: int) -> Singles:
        """What takes the place of popularity in such a list, for a catalogue of this size."""
        logits, trained = np.zeros(size, np.float32), self._leads[kind][:-1]
        logits[: len(trained)] = trained
        if kind == "trending" and len(surges.products):
            today = count_trait(self._recent, surges.shares * self.recent.sum())
            gains = today - count_trait(
                self._recent, self.recent.take(surges.products, mode="clip")
            )
            logits[surges.products] += _SALES_POWER * gains.clip(0)
        return logits
