"""The rating scale that a column holds, and which of its ratings mean satisfied."""

import math
import re
import shlex
from collections.abc import Mapping, Sequence
from itertools import compress, pairwise

import numpy as np

from needrate.common.errors import NeedrateError, suggest
from needrate.common.lookup import UNKNOWN
from needrate.common.values import as_number, as_numbers, canonical, is_null, to_text
from needrate.models.attributes import Category
from needrate.tables.table import Table

from .cells import Cells

MAX_RATINGS = 30

_CODE = re.compile(r"-?(9+|9+[5-8]|(\d)\2+|255)")
_MOST_CODES = 3
_STARS_AND_POINTS = (5, 7)
"""Scales that end at these start at 1."""


def scale_of(
    table: Table, column: str, stated: Sequence[str] = (), may_be_few: bool = False
) -> Category | None:
    """The `stated` ratings in their order, or else those that the column holds.

    None if it holds fewer than two, and they `may_be_few`.
    """
    if stated:
        if not 2 <= len({*map(canonical, stated)} - {""}) == len(stated) <= MAX_RATINGS:
            raise NeedrateError(
                f'--scale is "{",".join(stated)}"; list 2 to {MAX_RATINGS} different ratings from'
                " worst to best, such as 1,2,3,4,5 or Poor,Average,Good"
            )
        return Category(name=column, values=tuple(stated), shares=(1 / len(stated),) * len(stated))
    cells = Cells(table.columns[column])
    is_rating = np.full(len(cells.keys), True) if cells.is_word.any() else cells.is_number
    count = int(is_rating.sum())
    if count < 2:
        if may_be_few:
            return None
        found = "one rating" if count else "no ratings"
        raise NeedrateError(
            f'{table.source}: "{column}" holds {found}; training needs rows of two or more ratings'
        )
    if count > MAX_RATINGS:
        raise NeedrateError(
            f'{table.source}: "{column}" holds {count:,} different values, and a scale may have'
            f" {MAX_RATINGS}; name another column, round this one to a few steps, or list the"
            " ratings with --scale"
        )
    scale = cells.category(column, np.flatnonzero(is_rating))
    _refuse_placeholders(scale, table.source)
    return scale


def satisfied_ratings(scale: Category, chosen: Sequence[str], is_ordered: bool) -> tuple[str, ...]:
    """The chosen ones; by default the scale's better half, or with no order, true or yes."""
    if chosen:
        levels = scale.levels(chosen).tolist()
        if UNKNOWN in levels:
            given = chosen[levels.index(UNKNOWN)]
            raise NeedrateError(
                f'"{scale.name}" has no rating "{given}"; {suggest(given, scale.values)}'
            )
        return tuple(scale.values[level] for level in sorted(set(levels)))
    steps = as_numbers(scale.values)
    if is_ordered:
        if (np.diff(steps) < 0).all():  # Such as school grades, where 1 is the best.
            steps = -steps
        elif not (np.diff(steps) > 0).all():
            steps = np.arange(len(steps), dtype=float)
    elif yes := [label for label in scale.values if canonical(label) in ("true", "yes")]:
        return tuple(yes)
    elif {canonical(label) for label in scale.values} in ({"f", "t"}, {"n", "y"}):
        return (scale.values[scale.lookup[True]],)
    return tuple(compress(scale.values, steps > (steps.min() + steps.max()) / 2))


def _refuse_placeholders(scale: Category, source: str) -> None:
    """As a rating, one would move the middle of the scale, and might be the only satisfied one."""
    if not (odd := _placeholders(dict(zip(scale.values, scale.shares, strict=True)))):
        return
    real = [label for label in scale.values if label not in odd]
    order = ", from worst to best" if np.isnan(as_numbers(real)).any() else ""
    quoted = " and ".join(f'"{label:.40}"' for label in odd[:3])
    raise NeedrateError(
        f'{source}: "{scale.name}" has {quoted}{" and others" * (len(odd) > 3)}, which may mean'
        f' "not rated"; to leave those rows out, give --scale {shlex.quote(",".join(real))}{order}.'
        " If they are ratings, list them in --scale too. In Python, that is the parameter `scale`"
    )


def _placeholders(shares: Mapping[str, float]) -> list[str]:
    """What a shop wrote for "not rated", such as 0, -1 or 99, by each rating's share of the rows.

    >>> [_placeholders(dict.fromkeys(labels.split(), 0.1)) for labels in ("-1 1 3 5 99", "0 1 2")]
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
