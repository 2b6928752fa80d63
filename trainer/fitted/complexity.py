"""What an expert must gain to be worth having: more, the more rivals it was picked from."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import gammaln

from needrate.models.attributes import Attribute, Category, Floats, Integers
from needrate.models.matching import Precondition

_FEE = 0.1
_SIMPLE_FIRST = 1.5
# A set of very many values is no harder to read than one of many, but luck earns it more.
_MOST_CHOICE = 12
_LUCK = 0.45


@dataclass(frozen=True)
class Charge:
    """`choice` is the log of the number of preconditions like this one. `fee` is in nats."""

    choice: Floats
    fee: Floats

    def __add__(self, other: Self) -> Self:
        return type(self)(self.choice + other.choice, self.fee + other.fee)

    def merit(self, gains: Floats) -> Floats:
        """Simple experts go first. Ranking by gain alone picks intricate ones, which fit noise."""
        return (gains - self.fee) / self.choice**_SIMPLE_FIRST


def clause_charges(
    attribute_count: int, is_category: bool | Sequence[bool], widths: Integers, sizes: Integers
) -> Charge:
    """For clauses that each allow `sizes` of an attribute's `widths` levels."""
    subsets = gammaln(widths + 1) - gammaln(sizes + 1) - gammaln(widths - sizes + 1)
    # Neighbouring cuts are nearly the same clause, so they count for half.
    ways = np.where(is_category, subsets, np.log(widths) / 2)
    choice = math.log(attribute_count + 1) + np.minimum(ways, _MOST_CHOICE)
    return Charge(choice, _FEE * choice + _LUCK * np.maximum(ways - _MOST_CHOICE, 0))


def charges_of(preconditions: Sequence[Precondition], attributes: Sequence[Attribute]) -> Charge:
    clauses = [clause for precondition in preconditions for clause in precondition]
    owners = np.repeat(np.arange(len(preconditions)), list(map(len, preconditions)))
    each = clause_charges(
        len(attributes),
        [isinstance(attributes[attribute], Category) for attribute, _ in clauses],
        np.array([len(attributes[attribute].shares) for attribute, _ in clauses], np.intp),
        np.array([len(levels) for _, levels in clauses], np.intp),
    )
    totals = (np.bincount(owners, part, len(preconditions)) for part in (each.choice, each.fee))
    return Charge(*(total.astype(np.float64) for total in totals))
