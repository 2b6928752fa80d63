"""Explain: the experts and the past ratings that moved each prediction most."""

from dataclasses import dataclass

import numpy as np

from needrate.common.arrays import Flags, Floats, Integers
from needrate.common.ragged import ragged

from .query import Histories
from .scores import HISTORY, LIMIT, NOTHING, Influences, Pairs

_LEAST_SHOWN = 5e-5
_MOST_PASSES = 10  # Picking more than this one by one is slower than sorting.


@dataclass(frozen=True)
class Reasons:
    """Shape (ranks, rows): every row's strongest expert, then every row's next, and so on."""

    experts: Integers
    """NOTHING where a row has no more."""
    weights: Floats
    """Each one's share of its row's evidence."""


@dataclass(frozen=True)
class Because:
    """What each row's history adds: its strongest ratings one by one, and the rest together."""

    shown: Histories
    """By row, from the most favourable rating to the least."""
    effects: Floats
    other_counts: Integers
    other_effects: Floats
    is_limited: Flags
    """Whether the end of the scale has an effect worth showing."""


def reasons(necessary: Pairs, strengths: Floats, most: int | None) -> Reasons:
    strengths = strengths[necessary.experts]
    counts = np.bincount(necessary.rows, minlength=necessary.row_count)
    ranks = np.arange(counts.max(initial=0))[:most, None]
    present = ranks < counts
    pairs = (np.cumsum(counts) - counts + ranks) * present
    weights = strengths[pairs] / necessary.total(strengths)[necessary.rows[pairs]]
    return Reasons(np.where(present, necessary.experts[pairs], NOTHING), weights)


def because(influences: Influences, causes: Floats, most: int | None) -> Because:
    """`causes` are the rows' `Scores.effects`."""
    past, effects = influences.histories, influences.effects
    rows = np.arange(len(past.counts)).repeat(past.counts)
    kept = past.counts if most is None else np.minimum(past.counts, most)
    chosen = _largest(np.abs(effects), rows, past.counts, kept)
    # What speaks for a product is read first.
    rows = rows[chosen]
    chosen = chosen[np.lexsort((-effects[chosen] * influences.directions[rows], rows))]
    return Because(
        shown=Histories(kept, past.products[chosen], past.ratings[chosen]),
        effects=effects[chosen],
        other_counts=past.counts - kept,
        other_effects=causes[:, HISTORY] - np.bincount(rows, effects[chosen], len(kept)),
        is_limited=np.abs(causes[:, LIMIT]) >= _LEAST_SHOWN,
    )


def _largest(sizes: Floats, rows: Integers, counts: Integers, kept: Integers) -> Integers:
    """The positions of each row's `kept` largest sizes. Of equals, the first wins."""
    firsts, passes = counts.cumsum() - counts, kept.max(initial=0)
    if not 0 < passes <= _MOST_PASSES:
        return np.lexsort((-sizes, rows))[ragged(firsts, kept)[1]]
    firsts, counts = firsts[counts > 0], counts[counts > 0]
    for _ in range(passes):
        (largest,) = (sizes == np.maximum.reduceat(sizes, firsts).repeat(counts)).nonzero()
        sizes[largest[largest.searchsorted(firsts)]] = -1
    return np.flatnonzero(sizes < 0)
