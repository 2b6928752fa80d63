"""Drops the experts that are inferior, cover too few rows, or describe too few customers."""

from collections.abc import Sequence

import numpy as np

from needrate.common.arrays import Integers
from needrate.models.experts.matching import Precondition, implications
from needrate.trainer.dataset.examples import Examples

from .learned import LearnedExpert
from .memberships import Memberships

_ROWS_AT_ONCE = 4096
_FEWEST_CUSTOMERS = 4
_ROUNDING = 1e-12


def without_inferior(experts: Sequence[LearnedExpert], tolerance: float) -> list[LearnedExpert]:
    """An expert is inferior if a more general one gives each of its ratings the same confidence."""
    pairs = implications([expert.precondition for expert in experts])
    if not pairs:
        return list(experts)
    general, specific = np.array(pairs).T
    beliefs = np.array([expert.beliefs for expert in experts])
    alike = np.abs(beliefs[general] - beliefs[specific]) <= tolerance + _ROUNDING
    agrees = (beliefs[specific] == 0) | (alike & (beliefs[general] > 0))
    inferior = set(specific[agrees.all(axis=1)].tolist())
    return [expert for position, expert in enumerate(experts) if position not in inferior]


def without_duplicates(
    candidates: list[Precondition], present: list[Precondition], rows: Memberships
) -> list[Precondition]:
    """Of preconditions that the same rows meet, keep the present one, or else the shortest.

    A duplicate would look useful, because two half weights have a smaller L2 penalty than one.
    """
    ranked = [*present, *sorted(candidates, key=len)]
    first: dict[bytes, Precondition] = {}
    for precondition, matches in zip(ranked, rows.sure(ranked), strict=True):
        first.setdefault(matches.tobytes(), precondition)
    kept = set(first.values())
    return [candidate for candidate in candidates if candidate in kept]


def coverage(experts: Sequence[LearnedExpert], examples: Examples) -> Integers:
    """The number of rows for which each expert is necessary."""
    preconditions = [expert.precondition for expert in experts]
    pairs, counts = implications(preconditions), np.zeros(len(experts), np.intp)
    general, specific = np.array(pairs, np.intp).reshape(-1, 2).T
    generals, firsts = np.unique(general, return_index=True)
    for start in range(0, len(examples), _ROWS_AT_ONCE):
        some = examples.take(np.arange(start, min(start + _ROWS_AT_ONCE, len(examples))))
        bits = Memberships(some).sure(preconditions)
        if pairs:
            bits[generals] &= ~np.bitwise_or.reduceat(bits[specific], firsts)
        counts += np.bitwise_count(bits).sum(axis=1, dtype=np.intp)
    return counts


def with_coverage(
    experts: Sequence[LearnedExpert], examples: Examples, least: int
) -> list[LearnedExpert]:
    """Counted once, before any expert is deleted."""
    counts = coverage(experts, examples)
    return [expert for expert, count in zip(experts, counts, strict=True) if count >= least]


def about_groups(experts: Sequence[LearnedExpert], examples: Examples) -> list[LearnedExpert]:
    """Without those that really describe a few busy customers, whose habits factors cover."""
    memberships = Memberships(examples)
    matches = memberships.unpacked(memberships.sure([expert.precondition for expert in experts]))
    customers, who = np.unique(examples.customers, return_inverse=True)
    fewest = min(_FEWEST_CUSTOMERS, len(customers) / 10)
    counts = (np.bincount(who, rows) for rows in matches)
    # Kish's effective sample size: how many equally busy customers would weigh the same.
    return [
        expert
        for expert, rows in zip(experts, counts, strict=True)
        if rows.sum() ** 2 >= fewest * (rows**2).sum()
    ]
