"""Estimates how satisfied customers would have been with a model's first choices.

A rating counts if its product is the one that the model would have put first. It is weighted by
one over the probability that the product was shown, so that a rarely shown one speaks for the
visits on which it was not. This is self-normalised inverse propensity scoring.

The weights are then scaled, so that each first choice counts as often as the model would make it.
Otherwise, one that was hardly ever shown would drop out, and leave a narrow interval on the rest.
"""

import math
from dataclasses import dataclass

import numpy as np

from needrate.common.arrays import Floats, Integers
from needrate.common.lookup import UNKNOWN
from needrate.common.values import Names, as_numbers, is_null
from needrate.tables.table import PROPENSITY, Table

from .outcomes import Outcomes

_Z = 1.96
_FEWEST_APART = 20
"""Products with fewer ratings as a first choice are scaled together."""


@dataclass(frozen=True)
class Estimate:
    """The share of ratings that would be satisfied, with a 95% interval."""

    satisfied: float
    low: float
    high: float
    rows: int
    """How many ratings are of the model's own first choice."""
    as_served: float
    """The share among all that have a propensity."""
    unrated: float
    """The share of first choices of which nothing is known. The interval allows for any rating."""

    def __str__(self) -> str:
        return (
            f"Had it been live, {self.satisfied:.1%} of the ratings of its first choices would be"
            f" satisfied (95% interval {self.low:.1%} to {self.high:.1%}, from {self.rows:,}"
            f" ratings). Of what was really shown, {self.as_served:.1%} were."
        ) + bool(self.unrated) * (
            f" For {self.unrated:.1%} of visits it would choose a product that nobody rated there;"
            " explore more, or for longer."
        )


def propensities_in(table: Table) -> Floats:
    """NaN for a row that has none."""
    name = Names(table.columns).find(PROPENSITY)
    numbers = as_numbers(table.columns[name]) if name else np.full(len(table), np.nan)
    return np.where((numbers > 0) & (numbers <= 1), numbers, np.nan)


def count_invalid(table: Table) -> int:
    """Cells of the propensity's column that are filled in, but with no probability."""
    cells = table.columns.get(Names(table.columns).find(PROPENSITY) or "", [])
    return sum(not is_null(cell) for cell in cells if cell) - int(
        (propensities_in(table) > 0).sum()
    )


def off_policy(outcomes: Outcomes, propensities: Floats) -> Estimate | None:
    """None if no rating with a propensity is of a product that the model would have chosen."""
    model, has = outcomes.model, ~np.isnan(propensities)
    if not has.any() or not model.catalogue:
        return None
    cases = outcomes.cases.where(has)
    satisfied = model.document.ratings.satisfying()[outcomes.ratings[has]]
    firsts = np.array([top[0] if len(top) else UNKNOWN for top in cases.lists(model, 1)])
    if not (agrees := (firsts == cases.products) & (firsts != UNKNOWN)).any():
        return None
    weights = _scaled(agrees / propensities[has], firsts)
    unrated = max(1 - weights.sum() / (firsts != UNKNOWN).sum(), 0)
    share = float(weights @ satisfied / weights.sum())
    errors = by_customer(cases.customers, weights * (satisfied - share)) / weights.sum()
    # The sample's size is the lower of two: by its weights, and by its spread among customers.
    size = weights.sum() ** 2 / (weights**2).sum()
    if variance := float((errors**2).sum()):
        size = min(size, max(share * (1 - share) / variance, 1))
    low, high = ((1 - unrated) * end for end in _wilson(share, size))
    share, low, high, served, unrated = np.round(
        [share, low, high + unrated, satisfied.mean(), unrated], 4
    ).tolist()
    return Estimate(share, low, high, int(agrees.sum()), served, unrated)


def _scaled(weights: Floats, firsts: Integers) -> Floats:
    """So that a group's add up to the number of its rows, unless all are 0."""
    _, products = np.unique(firsts, return_inverse=True)
    is_apart = np.bincount(products, weights > 0) >= _FEWEST_APART
    groups = np.where(is_apart[products], products + 1, 0)
    rows, totals = np.bincount(groups, firsts != UNKNOWN), np.bincount(groups, weights)
    return np.asarray(weights * (rows / np.maximum(totals, 1))[groups])


def by_customer(customers: Integers, values: Floats) -> Floats:
    """Their sums, since one person's ratings are not independent."""
    return np.bincount(people_of(customers), values).astype(np.float64)


def people_of(customers: Integers) -> Integers:
    """Numbers them from 0. A row with no customer is a person of its own."""
    people = np.where(customers == UNKNOWN, -1 - np.arange(len(customers)), customers)
    return np.unique(people, return_inverse=True)[1]


def _wilson(share: float, size: float) -> tuple[float, float]:
    shrinkage = _Z**2 / size
    margin = _Z * math.sqrt(share * (1 - share) / size + shrinkage / (4 * size))
    centre = share + shrinkage / 2
    return (centre - margin) / (1 + shrinkage), (centre + margin) / (1 + shrinkage)
