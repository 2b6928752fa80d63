"""The rating scale that a column holds, and which of its ratings mean satisfied."""

from collections.abc import Sequence

import numpy as np

from needrate.models.attributes import UNKNOWN, Category
from needrate.models.errors import NeedrateError, suggest
from needrate.models.values import as_number, canonical
from needrate.trainer.tables.table import Table

from .columns import Cells

MAX_RATINGS = 30


def scale_of(table: Table, column: str) -> Category:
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
            f" {MAX_RATINGS}; name another column, or round this one to a few steps"
        )
    return cells.category(column, np.flatnonzero(is_rating))


def satisfied_ratings(scale: Category, chosen: Sequence[str]) -> tuple[str, ...]:
    """The chosen ones; by default true or yes, or the numbers above the middle of the scale."""
    if chosen:
        levels = scale.levels(chosen).tolist()
        if UNKNOWN in levels:
            given = chosen[levels.index(UNKNOWN)]
            raise NeedrateError(
                f'"{scale.name}" has no rating "{given}"; {suggest(given, scale.values)}'
            )
        return tuple(scale.values[level] for level in sorted(set(levels)))
    numbers = np.array([as_number(label) for label in scale.values])
    above_middle = numbers > (numbers.min() + numbers.max()) / 2
    return tuple(
        label
        for label, high in zip(scale.values, above_middle, strict=True)
        if high or canonical(label) in ("true", "yes")
    )
