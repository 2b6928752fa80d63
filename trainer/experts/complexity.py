"""The complexity penalty: how much log-likelihood an expert must add to be kept.

The best of many alternatives fits noise better than the best of a few, so the penalty grows with
the number of preconditions that are as complex as the expert's.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import gammaln

from needrate.common.arrays import Flags, Floats, Integers
from needrate.common.kernels import routine
from needrate.models.attributes import Attribute, Category
from needrate.models.experts.matching import Precondition

_PENALTY_RATE = 0.1
# Past this cap, a larger set of values loses no more priority. It still overfits more, so the
# excess is penalised.
_MAX_LOG_ALTERNATIVES = 12
_EXCESS_PENALTY_RATE = 0.45


class Complexity(NamedTuple):
    """Of some preconditions, with one entry for each."""

    log_alternatives: Floats
    """The log of the number of preconditions that are as complex."""
    penalty: Floats
    """In nats of log-likelihood."""


@routine
def priority(gain: Any, log_alternatives: Any, penalty: Any) -> Any:
    """Simple experts go first. Ranking by gain alone picks complex ones, which overfit."""
    return (gain - penalty) / (log_alternatives * np.sqrt(log_alternatives))


def clause_complexity(
    attribute_count: int, is_category: Flags, widths: Integers, sizes: Integers
) -> Complexity:
    """For clauses that each allow `sizes` of an attribute's `widths` levels."""
    subsets = gammaln(widths + 1) - gammaln(sizes + 1) - gammaln(widths - sizes + 1)
    # Neighbouring cuts are nearly the same clause, so they count for half.
    ways = np.where(is_category, subsets, np.log(widths) / 2)
    log_alternatives = math.log(attribute_count + 1) + np.minimum(ways, _MAX_LOG_ALTERNATIVES)
    excess = np.maximum(ways - _MAX_LOG_ALTERNATIVES, 0)
    return Complexity(
        log_alternatives, _PENALTY_RATE * log_alternatives + _EXCESS_PENALTY_RATE * excess
    )


def complexity_of(
    preconditions: Sequence[Precondition], attributes: Sequence[Attribute]
) -> Complexity:
    clauses = [clause for precondition in preconditions for clause in precondition]
    owners = np.repeat(np.arange(len(preconditions)), list(map(len, preconditions)))
    each = clause_complexity(
        len(attributes),
        np.array([isinstance(attributes[attribute], Category) for attribute, _ in clauses], bool),
        np.array([len(attributes[attribute].shares) for attribute, _ in clauses], np.intp),
        np.array([len(levels) for _, levels in clauses], np.intp),
    )
    totals = (np.bincount(owners, part, len(preconditions)) for part in each)
    return Complexity(*(total.astype(np.float64) for total in totals))
