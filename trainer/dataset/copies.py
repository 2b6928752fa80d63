"""Finds rows that are copies, which must not be on both sides of a test."""

import math
from collections.abc import Sequence

import numpy as np

from needrate.common.arrays import Integers
from needrate.tables.numbering import Ids


def copies_among(columns: Sequence[list[str]]) -> tuple[Integers, int, bool]:
    """Each row's first equal, how many rows repeat one, and whether that is no accident.

    With few columns and values, different customers give equal rows by chance. Keeping those
    together would test the model only on combinations that it has never seen.
    """
    count = len(columns[0])
    groups, two_agree = np.zeros(count, np.intp), 1.0
    for cells in columns:
        values = Ids.of(cells, keep_nulls=True).rows + 1
        two_agree *= float(((np.bincount(values) / count) ** 2).sum())
        groups = np.unique(groups * (count + 1) + values, return_inverse=True)[1]
    repeats, rate = count - int(groups.max()) - 1, max(count * two_agree, 1e-12)
    by_chance = count * (1 + math.expm1(-rate) / rate)
    _, first_rows = np.unique(groups, return_index=True)
    return first_rows[groups], repeats, repeats > 1.5 * by_chance + 0.5
