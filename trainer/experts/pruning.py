"""Drops the experts that are inferior, cover too few rows, or describe too few customers."""

from collections.abc import Sequence

import numpy as np

from needrate.common.arrays import Integers
from needrate.models.experts.matching import Matcher, Precondition, implications
from needrate.trainer.dataset.examples import Examples

from .learned import LearnedExpert

_ROWS_AT_ONCE = 1024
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
    candidates: list[Precondition], present: list[Precondition], examples: Examples
) -> list[Precondition]:
    """Of preconditions that the same rows meet, keep the present one, or else the shortest.

    A duplicate would look useful, because two half weights have a smaller L2 penalty than one.
    """
    ranked = [*present, *sorted(candidates, key=len)]
    matches = Matcher(examples.attributes, ranked).matching_bits(examples.levels)
    first: dict[bytes, Precondition] = {}
    for precondition, rows in zip(ranked, matches, strict=True):
        first.setdefault(rows.tobytes(), precondition)
    kept = set(first.values())
    return [candidate for candidate in candidates if candidate in kept]


def coverage(experts: Sequence[LearnedExpert], examples: Examples) -> Integers:
    """The number of rows for which each expert is necessary."""
    matcher = Matcher(examples.attributes, [expert.precondition for expert in experts])
    counts = np.zeros(len(experts), np.intp)
    for start in range(0, len(examples), _ROWS_AT_ONCE):
        bits = matcher.necessary_bits(examples.levels[start : start + _ROWS_AT_ONCE])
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
    matcher = Matcher(examples.attributes, [expert.precondition for expert in experts])
    matches = np.unpackbits(
        matcher.matching_bits(examples.levels).view(np.uint8), axis=1, count=len(examples)
    )
    customers, who = np.unique(examples.customers, return_inverse=True)
    fewest = min(_FEWEST_CUSTOMERS, len(customers) / 10)
    counts = (np.bincount(who, rows) for rows in matches)
    # Kish's effective sample size: how many equally busy customers would weigh the same.
    return [
        expert
        for expert, rows in zip(experts, counts, strict=True)
        if rows.sum() ** 2 >= fewest * (rows**2).sum()
    ]
