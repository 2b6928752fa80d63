"""Whether a table could teach anything about ids, and how experts and factors then share it."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from needrate.common.arrays import Floats
from needrate.common.lookup import UNKNOWN
from needrate.common.values import as_numbers
from needrate.models.attributes import Category
from needrate.trainer.dataset.examples import Examples
from needrate.trainer.dataset.preparation import Prepared
from needrate.trainer.settings import Settings

MOST_VALUES_IN_EXPERTS = 50

_LEAST_AGREEMENT = 0.95
_FEWEST_RATINGS = 100
_WIDEST_SCALE = 200


@dataclass(frozen=True)
class Plan:
    values: Floats
    """The number that each rating stands for."""
    personal: list[int]
    """The attributes that stay the same for each customer, unlike those of a visit."""
    for_experts: list[int]
    """The rest have so many values that an expert could only list them."""
    has_many_products: bool

    @classmethod
    def of(cls, prepared: Prepared, settings: Settings) -> Self | None:
        examples = prepared.examples
        is_wanted = settings.customer and settings.method == "fitted" and not settings.no_history
        if not is_wanted or examples.product is None:
            return None
        if (examples.products != UNKNOWN).sum() < _FEWEST_RATINGS:
            return None
        wide = {
            at
            for at, attribute in enumerate(examples.attributes)
            if isinstance(attribute, Category) and len(attribute.values) > MOST_VALUES_IN_EXPERTS
        }
        has_many_products = examples.product in wide
        if not has_many_products and len(np.unique(examples.customers)) == len(examples):
            return None  # Nobody has a history, and experts can name each product.
        personal = _personal(examples)
        hidden = wide & {examples.product, *examples.fixed, *personal}
        for_experts = [at for at in range(len(examples.attributes)) if at not in hidden]
        values = _values(prepared, is_ordered=bool(settings.scale))
        return cls(values, personal, for_experts, has_many_products) if np.ptp(values) else None


def _personal(examples: Examples) -> list[int]:
    _, firsts, who = np.unique(examples.customers, return_index=True, return_inverse=True)
    originals, repeats = firsts[who], len(examples) - len(firsts)
    return [
        at
        for at, levels in enumerate(examples.levels.T)
        if at != examples.product
        and at not in examples.fixed
        and (levels != levels[originals]).sum() <= (1 - _LEAST_AGREEMENT) * repeats
    ]


def _values(prepared: Prepared, is_ordered: bool) -> Floats:
    """Numbers stand for themselves, and ordered words for their places. Of other words, all that
    is known is whether they mean satisfied.
    """
    labels = prepared.scale.labels
    numbers = as_numbers(labels)
    if not np.isnan(numbers).any():
        # The model file holds vectors and their variances in 16 bits.
        fits = np.abs(numbers).max() <= _WIDEST_SCALE
        return numbers if fits else (1 + np.argsort(np.argsort(numbers))).astype(np.float64)
    if is_ordered:
        return np.arange(1.0, len(labels) + 1)
    return np.array([float(label in prepared.scale.satisfied) for label in labels])
