"""The rating scale that a column holds, and which of its ratings mean satisfied."""

import math
from collections.abc import Sequence
from itertools import compress

import numpy as np

from needrate.models.attributes import UNKNOWN, Category
from needrate.models.errors import NeedrateError, suggest
from needrate.models.values import as_number, canonical
from needrate.trainer.tables.table import Table

from .cells import Cells
from .notes import WARNING

MAX_RATINGS = 30


def scale_of(table: Table, column: str, stated: Sequence[str] = ()) -> Category:
    """The `stated` ratings in their order, or else those that the column holds."""
    if stated:
        if not 2 <= len({canonical(one) for one in stated} - {""}) == len(stated) <= MAX_RATINGS:
            raise NeedrateError(
                f'--scale is "{",".join(stated)}"; list 2 to {MAX_RATINGS} different ratings from'
                " worst to best, such as 1,2,3,4,5 or Poor,Average,Good"
            )
        return Category(name=column, values=tuple(stated), shares=(1 / len(stated),) * len(stated))
    cells = Cells(table.columns[column])
    is_rating = np.full(len(cells.keys), True) if cells.is_word.any() else cells.is_number
    count = int(is_rating.sum())
    if count < 2:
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
    return cells.category(column, np.flatnonzero(is_rating))


def satisfied_ratings(scale: Category, chosen: Sequence[str], is_ordered: bool) -> tuple[str, ...]:
    """The chosen ones; by default true or yes, or those above the middle of the scale."""
    if chosen:
        levels = scale.levels(chosen).tolist()
        if UNKNOWN in levels:
            given = chosen[levels.index(UNKNOWN)]
            raise NeedrateError(
                f'"{scale.name}" has no rating "{given}"; {suggest(given, scale.values)}'
            )
        return tuple(scale.values[level] for level in sorted(set(levels)))
    if yes := [label for label in scale.values if canonical(label) in ("true", "yes")]:
        return tuple(yes)
    if {canonical(label) for label in scale.values} in ({"f", "t"}, {"n", "y"}):
        return (scale.values[scale.lookup[True]],)
    steps = np.array([as_number(label) for label in scale.values])
    if is_ordered and np.isnan(steps).any():
        steps = np.arange(len(steps), dtype=float)
    return tuple(compress(scale.values, steps > (steps.min() + steps.max()) / 2))


def notes_on_placeholders(scale: Category) -> list[str]:
    """Shops write 0, -1 or 99 for "not rated", and that would move the middle of the scale."""
    numbers = {as_number(label): label for label in scale.values}
    real = sorted(number for number in numbers if number > 0)
    if any(map(math.isnan, numbers)) or len(real) < 2 or all(-one in numbers for one in numbers):
        return []
    while len(real) > 2 and real[-1] >= 9 and real[-1] != 10 and real[-1] > 1.7 * real[-2]:
        real.pop()
    # A short scale such as 0, 1, 2 usually does start at 0.
    odd = [
        label
        for number, label in numbers.items()
        if number not in real and (number or real[-1] > 3)
    ]
    if not odd:
        return []
    kept = ",".join(label for label in scale.values if label not in odd)
    return [
        f'{WARNING}"{scale.name}" has the rating {" and ".join(odd)}, which counts like any other;'
        f' if that means "not rated", leave it out with --scale {kept}'
    ]
