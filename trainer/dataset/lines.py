"""Chooses the rows that count, and reads their kinds, ratings and times."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from needrate.common.arrays import Flags, Floats, Integers
from needrate.common.kinds import PURCHASE, Meaning
from needrate.common.lookup import UNKNOWN
from needrate.tables.log_rows import LEFT_OUT, LogRows
from needrate.tables.numbering import Ids
from needrate.tables.table import KIND, ORIGIN, Table
from needrate.tables.times import times_of

Roles = Mapping[str, str]
"""By option, such as "customer", the column that it names."""


@dataclass(frozen=True)
class Lines:
    """A table, and what its columns with a role say of each row."""

    table: Table
    roles: Roles
    kinds: NDArray[np.int8]
    ratings: NDArray[np.int8]
    times: Floats | None
    prices: Floats | None = None

    @classmethod
    def of_ratings(cls, table: Table, roles: Roles, ratings: NDArray[np.int8]) -> Self:
        times = times_of(table, roles["time"]) if "time" in roles else None
        kinds = np.full(len(table), PURCHASE, np.int8)
        return cls(table.without([ORIGIN, KIND]), roles, kinds, ratings, times)

    @classmethod
    def of_log(
        cls,
        table: Table,
        roles: Roles,
        ratings: NDArray[np.int8],
        means: Mapping[str, Meaning],
        notes: list[str],
    ) -> Self:
        """Its kinds may be LEFT_OUT."""
        read = ("kind", "quantity", "value", "price", "customer", "rating")
        rows = LogRows.of(table, kind_means=means, **{role: roles.get(role) for role in read})
        notes += rows.notes
        lines = cls.of_ratings(table, roles, ratings)
        lines.table.columns.pop(roles.get("price", ""), None)  # It names the usual price.
        return replace(lines, kinds=rows.kinds, prices=rows.prices)

    @property
    def is_rated(self) -> Flags:
        return self.ratings > UNKNOWN

    @property
    def counts(self) -> Flags:
        return self.kinds > LEFT_OUT

    @cached_property
    def orders(self) -> Ids:
        return Ids.of_column(self.table, self.roles.get("order"))

    def cells(self, names: Collection[str], rows: Integers) -> dict[str, list[str]]:
        """Of those columns that the table has, in some rows, which rise."""
        columns = {name: cells for name, cells in self.table.columns.items() if name in names}
        if len(rows) == len(self.table):
            return columns
        return Table("", columns).take(rows.tolist()).columns

    def where(self, kept: Flags) -> Self:
        if kept.all():
            return self
        return type(self)(
            self.table.where(kept.tolist()),
            self.roles,
            self.kinds[kept],
            self.ratings[kept],
            None if self.times is None else self.times[kept],
            None if self.prices is None else self.prices[kept],
        )
