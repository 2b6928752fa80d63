"""Finds what shops write for "not rated", such as 0, -1 or 99, among a column's ratings."""

import math
import re
from collections.abc import Mapping
from itertools import pairwise

from needrate.common.values import as_number, is_null, to_text

_CODE = re.compile(r"-?(9+|9+[5-8]|(\d)\2+|255)")
_MOST_CODES = 3
_STARS_AND_POINTS = (5, 7)
"""Scales that end at these start at 1."""


def placeholders(shares: Mapping[str, float]) -> list[str]:
    """From each rating's share of the rows.

    >>> [placeholders(dict.fromkeys(labels.split(), 0.1)) for labels in ("-1 1 3 5 99", "0 1 2")]
    [['-1', '99'], []]
    """
    numbers = {label: as_number(label) for label in shares}
    words = [label for label in shares if math.isnan(numbers[label])]
    if len(shares) - len(words) < 2:
        odd = [label for label in shares if label not in words or _is_no_word(label)]
        return odd if len(shares) - len(odd) > 1 else []
    real = _real({numbers[label]: shares[label] for label in shares if label not in words})
    return [label for label in shares if numbers[label] not in real]


def _is_no_word(label: str) -> bool:
    """ "None" may be an answer, beside "Mild" and "Severe"."""
    return label in ("?", "-") or (is_null(label) and label != "None")


def _real(shares: Mapping[float, float]) -> list[float]:
    real = sorted(shares)
    # A code at one end would hide one at the other, by making the scale seem wide.
    for low in range(min(_MOST_CODES, len(real) - 2), -1, -1):
        for high in range(min(_MOST_CODES, len(real) - 2 - low), -1, -1):
            middle = real[low : len(real) - high]
            lowest = real[:low]
            if (
                all(number < 0 for number in lowest)
                and _are_codes(lowest, middle)
                and _are_codes(real[len(real) - high :], middle)
            ):
                return _without_zero(_without_negatives(middle), shares)
    return real


def _are_codes(numbers: list[float], scale: list[float]) -> bool:
    """Whether they all lie far beyond the scale, or a little beyond it and look like 9 or 99."""
    step, span = max(b - a for a, b in pairwise(scale)), scale[-1] - scale[0]
    gaps = [max(scale[0] - number, number - scale[-1]) for number in numbers]
    if all(_CODE.fullmatch(to_text(number)) for number in numbers):
        return all(gap >= max(0.75 * span, 3 * step) for gap in gaps)
    return len(numbers) == 1 and len(scale) > 2 and gaps[0] >= max(20 * step, 3 * span)


def _without_negatives(scale: list[float]) -> list[float]:
    """A scale that really goes below zero reaches about as far there as above it."""
    others = [number for number in scale if number >= 0]
    is_lopsided = len(scale) - len(others) <= 2 <= len(others) and others[-1] >= -2 * scale[0]
    return others if is_lopsided else scale


def _without_zero(scale: list[float], shares: Mapping[float, float]) -> list[float]:
    if scale[0] != 0 or len(scale) < 3 or scale[-1] < _STARS_AND_POINTS[0]:
        return scale
    is_apart = scale[-1] <= 10 and scale[1] > max(b - a for a, b in pairwise(scale[1:]))
    is_heap = len(scale) > 4 and shares[0] > max(0.15, 3 * shares[scale[1]])
    has_no_zero = scale[-1] in _STARS_AND_POINTS and scale[1] >= 1
    return scale[1:] if is_apart or is_heap or has_no_zero else scale
