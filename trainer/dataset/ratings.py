"""Chooses the rows that training learns from, and finds those that are copies."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from needrate.common.arrays import Flags, Floats, Integers
from needrate.common.errors import NeedrateError
from needrate.common.lookup import UNKNOWN
from needrate.common.values import is_null
from needrate.models.attributes import Category
from needrate.tables.numbering import Ids
from needrate.tables.table import Table
from needrate.tables.times import times_of

from .privacy import FEWEST_SHARERS
from .sources import Column

_RARE_RATING_ROWS = 5


@dataclass(frozen=True)
class Rated:
    table: Table
    ratings: Integers
    times: Floats | None
    notes: list[str]


def rated_rows(
    table: Table, scale: Category, time: str | None, pair: tuple[str | None, str | None]
) -> Rated:
    """Those on the scale, and with times, only the latest for each `pair` of ids."""
    cells = table.columns[scale.name]
    ratings = Column(scale.name, "rating", cells).levels([scale])[0].astype(np.intp)
    keep = ratings != UNKNOWN
    unrated = np.flatnonzero(~keep).tolist()
    who = table.columns[pair[0]] if pair[0] else [""] * len(cells)
    notes = _notes_on_unrated([cells[row] for row in unrated], [who[row] or row for row in unrated])
    if len(np.unique(ratings[keep])) < 2:
        raise NeedrateError(
            f'{table.source}: "{scale.name}" holds fewer than two of the ratings'
            f' {", ".join(scale.values)}; it has values such as "{cells[0]}", so check --scale'
        )
    times = times_of(table, time) if time else None
    if times is not None:
        if undated := int(np.isinf(times[keep]).sum()):
            notes.append(f"rows with no time count as the oldest: {undated:,}")
        if pair[0] and pair[1]:
            latest = _latest(keep, times, *(Ids.of(table.columns[str(name)]) for name in pair))
            if replaced := int(keep.sum() - latest.sum()):
                notes.append(f"ratings that the customer later replaced are left out: {replaced:,}")
            keep = latest
        times = times[keep]
    counts = np.bincount(ratings[keep], minlength=len(scale.values)).tolist()
    notes += [
        f'the rating "{label}" is kept, but is in only {count} of the rows'
        for label, count in zip(scale.values, counts, strict=True)
        if count < _RARE_RATING_ROWS
    ]
    return Rated(table if keep.all() else table.where(keep.tolist()), ratings[keep], times, notes)


def _notes_on_unrated(cells: list[str], customers: list[object]) -> list[str]:
    off_scale = [cell for cell in cells if any(map(str.isalnum, cell)) and not is_null(cell)]
    notes = []
    if empty := len(cells) - len(off_scale):
        notes.append(f"rows with no rating are left out: {empty:,}")
    if off_scale:
        sharers = Counter(cell for cell, _ in set(zip(cells, customers, strict=True)))
        shared = Counter(cell for cell in off_scale if sharers[cell] >= FEWEST_SHARERS)
        examples = ", ".join(f'"{cell}"' for cell, _ in shared.most_common(3))
        such = examples and f", such as {examples},"
        notes.append(f"rows off the scale{such} are left out: {len(off_scale):,}")
    return notes


def _latest(keep: Flags, times: Floats, first: Ids, second: Ids) -> Flags:
    """Of ratings given at the same time, the last row stands."""
    rows = np.flatnonzero(keep & (first.rows != UNKNOWN) & (second.rows != UNKNOWN))
    pairs = first.rows[rows] * len(second.ids) + second.rows[rows]
    order = np.lexsort((times[rows], pairs))
    latest = keep.copy()
    latest[rows[order[:-1][np.diff(pairs[order]) == 0]]] = False
    return latest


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
