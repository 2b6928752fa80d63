"""Steps 1 and 2 of the `paper` method: mine rules level by level, and group them into experts."""

import math
from collections.abc import Iterator, Sequence
from fractions import Fraction
from itertools import combinations, groupby

import numpy as np

from needrate.common.arrays import Flags
from needrate.common.errors import NeedrateError
from needrate.trainer.dataset.examples import Examples
from needrate.trainer.settings import Settings

from .learned import LearnedExpert

_Item = tuple[int, int]
"""An attribute's position and one of its levels."""


def mine(examples: Examples, attributes: Sequence[int], settings: Settings) -> list[LearnedExpert]:
    """One expert for each precondition over `attributes` that has a rule above both thresholds."""
    # Exact fractions: in floats, 7 of 25 rows falls short of 0.28.
    least_rows = math.ceil(Fraction(str(settings.min_support)) * len(examples))
    confidence = Fraction(str(settings.min_confidence))
    rated = [_bitset(examples.ratings == rating) for rating in range(examples.rating_count)]
    rows_of = {
        (attribute, level): _bitset(examples.levels[:, attribute] == level)
        for attribute in sorted(attributes)
        for level in range(len(examples.attributes[attribute].shares))
    }
    clauses = {item: (item[0], frozenset(item[1:])) for item in rows_of}

    experts = []
    candidates: list[tuple[_Item, ...]] = [(item,) for item in rows_of]
    counted = 0
    for length in range(1, settings.max_conditions + 1):
        counted += len(candidates)
        frequent = []
        for items in candidates:
            rows = rows_of[items[0]]
            for item in items[1:]:
                rows &= rows_of[item]
            if (total := rows.bit_count()) < least_rows:
                continue
            counts = [(rows & rating).bit_count() for rating in rated]
            if max(counts) < least_rows:
                continue
            frequent.append(items)
            needed = max(least_rows, -(-confidence.numerator * total // confidence.denominator))
            beliefs = tuple(count / total if count >= needed else 0.0 for count in counts)
            if any(beliefs):
                experts.append(
                    LearnedExpert(tuple(clauses[item] for item in items), beliefs, total)
                )
        if length < settings.max_conditions:
            candidates = _capped(_longer(frequent), settings, counted)
    return experts


def _longer(frequent: list[tuple[_Item, ...]]) -> Iterator[tuple[_Item, ...]]:
    """Apriori's join: the item sets one longer, all of whose parts are frequent."""
    known = set(frequent)
    for _, siblings in groupby(frequent, key=lambda items: items[:-1]):
        for first, second in combinations(siblings, 2):
            items = (*first, second[-1])
            if first[-1][0] != second[-1][0] and known.issuperset(combinations(items, len(first))):
                yield items


def _capped(
    candidates: Iterator[tuple[_Item, ...]], settings: Settings, counted: int
) -> list[tuple[_Item, ...]]:
    kept = []
    for items in candidates:
        kept.append(items)
        if counted + len(kept) > settings.max_candidates:
            raise NeedrateError(
                f"mining passed {settings.max_candidates:,} candidates at {len(items)} conditions;"
                f" raise --min-support above {settings.min_support:g}, set --max-conditions to"
                f" {len(items) - 1}, --ignore some columns, or raise --max-candidates"
            )
    return kept


def _bitset(flags: Flags) -> int:
    return int.from_bytes(np.packbits(flags).tobytes())
