"""Reads each row's rating, and finds the ratings that stand and the rows that are copies."""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from needrate.common.arrays import Flags, Floats, Integers
from needrate.common.errors import NeedrateError
from needrate.common.lookup import UNKNOWN
from needrate.models.attributes import Category
from needrate.tables.numbering import Ids
from needrate.tables.table import Table

from .lines import Roles
from .privacy import FEWEST_SHARERS
from .sources import Column

_RARE_RATING_ROWS = 5


def ratings_on(
    table: Table, scale: Category, roles: Roles, in_log: bool, may_be_few: bool, notes: list[str]
) -> NDArray[np.int8]:
    """Each row's position on the scale, or UNKNOWN."""
    cells = table.columns[scale.name]
    ratings: NDArray[np.int8] = (
        Column(scale.name, "rating", cells).levels([scale])[0].astype(np.int8)
    )
    if len(np.unique(ratings[ratings != UNKNOWN])) < (1 if may_be_few else 2):
        raise NeedrateError(
            f'{table.source}: "{scale.name}" holds fewer than two of the ratings'
            f" {', '.join(scale.values)}; it has values such as"
            f' "{next(filter(None, cells), "")}", so check --scale'
        )
    notes += _notes_on_unrated(table, cells, ratings == UNKNOWN, roles.get("customer"), in_log)
    return ratings


def _notes_on_unrated(
    table: Table, cells: list[str], is_unrated: Flags, customer: str | None, in_log: bool
) -> list[str]:
    distinct = Ids.of(cells)
    says_something = np.array([*(any(map(str.isalnum, cell)) for cell in distinct.ids), False])
    off_scale = np.flatnonzero(is_unrated & says_something[distinct.rows]).tolist()
    notes = []
    if empty := int(is_unrated.sum()) - len(off_scale):
        notes.append(f"rows with no rating{'' if in_log else ' are left out'}: {empty:,}")
    if off_scale:
        who = table.columns[customer] if customer else [""] * len(cells)
        sharers = Counter(cell for cell, _ in {(cells[row], who[row] or row) for row in off_scale})
        shared = Counter(cells[row] for row in off_scale if sharers[cells[row]] >= FEWEST_SHARERS)
        examples = ", ".join(f'"{cell}"' for cell, _ in shared.most_common(3))
        such = examples and f", such as {examples},"
        fate = "count as not rated" if in_log else "are left out"
        notes.append(f"rows off the scale{such} {fate}: {len(off_scale):,}")
    return notes


def standing(
    times: Floats | None, customers: Integers, products: Integers, notes: list[str]
) -> Flags:
    """With times, a customer's latest rating of a product. Among equals, the last row's."""
    stands = np.ones(len(customers), bool)
    if times is None:
        return stands
    rows = np.flatnonzero((customers != UNKNOWN) & (products != UNKNOWN))
    pairs = customers[rows] * (products.max(initial=0) + 1) + products[rows]
    order = np.lexsort((times[rows], pairs))
    replaced = rows[order[:-1][np.diff(pairs[order]) == 0]]
    if len(replaced):
        notes.append(f"ratings that the customer later replaced are left out: {len(replaced):,}")
    stands[replaced] = False
    return stands


def notes_on_rare(labels: Sequence[str], ratings: Integers) -> list[str]:
    counts = np.bincount(ratings, minlength=len(labels)).tolist()
    return [
        f'the rating "{label}" is kept, but is in only {count} of the rows'
        for label, count in zip(labels, counts, strict=True)
        if count < _RARE_RATING_ROWS
    ]


def originals_of(columns: Sequence[list[str]]) -> tuple[Integers, list[str]]:
    """For each row, the one that it is a copy of, or else itself. And what to tell the user.

    A row and its copy must not be on both sides of a test. But with few columns and values,
    different customers give equal rows by chance. Keeping those together would test the model only
    on combinations that it has never seen.
    """
    count = len(columns[0])
    groups, two_agree = np.zeros(count, np.intp), 1.0
    for cells in columns:
        values = Ids.of(cells, keep_nulls=True).rows + 1
        two_agree *= float(((np.bincount(values) / count) ** 2).sum())
        groups = np.unique(groups * (count + 1) + values, return_inverse=True)[1]
    repeats, rate = count - int(groups.max()) - 1, max(count * two_agree, 1e-12)
    by_chance = count * (1 + math.expm1(-rate) / rate)
    if repeats > 1.5 * by_chance + 0.5:
        return np.unique(groups, return_index=True)[1][groups], [
            f"rows that are copies of another: {repeats:,}; they are kept, and are never tested"
            " against their original"
        ]
    note = f"rows that equal another, about as many as chance would give: {repeats:,}"
    return np.arange(count), [note] if repeats else []
