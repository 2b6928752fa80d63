"""The rating scale that a column holds, and which of its ratings mean satisfied."""

import shlex
from collections.abc import Sequence
from itertools import compress

import numpy as np

from needrate.common.errors import NeedrateError, suggest
from needrate.common.lookup import UNKNOWN
from needrate.common.values import as_numbers, canonical
from needrate.models.attributes import Category
from needrate.tables.table import Table

from .cells import Cells
from .placeholders import placeholders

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
    scale = cells.category(column, np.flatnonzero(is_rating))
    _refuse_placeholders(scale, table.source)
    return scale


def _refuse_placeholders(scale: Category, source: str) -> None:
    """As a rating, one would move the middle of the scale, and might be the only satisfied one."""
    if not (odd := placeholders(dict(zip(scale.values, scale.shares, strict=True)))):
        return
    real = [label for label in scale.values if label not in odd]
    order = ", from worst to best" if np.isnan(as_numbers(real)).any() else ""
    quoted = " and ".join(f'"{label:.40}"' for label in odd[:3])
    raise NeedrateError(
        f'{source}: "{scale.name}" has {quoted}{" and others" * (len(odd) > 3)}, which may mean'
        f' "not rated"; to leave those rows out, give --scale {shlex.quote(",".join(real))}{order}.'
        " If they are ratings, list them in --scale too. In Python, that is the parameter `scale`"
    )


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
