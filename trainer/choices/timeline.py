"""A log in each customer's order, with returns and reviews settled, and no id that floods it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from needrate.common.arrays import Flags, Floats, Integers
from needrate.common.kinds import PURCHASE, RETURN
from needrate.models.choices.past import roles_of, steps_of
from needrate.recommend.actions import Actions
from needrate.trainer.dataset.log import Log

_USUAL_GAP = 86_400
_NEVER_A_FLOOD = 1000
_FLOOD_FACTOR = 3
_BUSY_SHARE = 0.002
_FEWEST_BUSY = 3
"""An id floods the log if it has several times the rows of the busiest customers but a few."""


@dataclass(frozen=True)
class Timeline:
    actions: Actions
    roles: Integers
    profiles: Integers
    """These two are by action."""
    draws: NDArray[np.uint32]
    """By customer."""
    end: float | None
    """None if no times tell the actions apart."""

    @classmethod
    def of(cls, log: Log, satisfying: Flags, notes: list[str]) -> Self:
        floods = _floods(log, notes)
        rows, draws = np.flatnonzero(~floods[log.customers]), np.sort(log.draws[~floods])
        times, end = _times(log, rows)
        columns = log.customers, log.products, log.kinds, log.orders, log.ratings
        customers, products, kinds, orders, ratings = (column[rows] for column in columns)
        # Nothing may follow from the rows' own order, which an export is free to choose.
        customers = np.lexsort((log.draws, floods)).argsort().astype(np.int32)[customers]
        keys = products, kinds, orders, kinds >= RETURN, np.nan_to_num(times, nan=-np.inf)
        order = np.lexsort((*keys, customers))
        counts = np.bincount(customers, minlength=len(draws))
        in_order = (column[order] for column in (products, kinds, times, orders, ratings))
        actions, kept = Actions(counts, *in_order).settlement()  # type: ignore[arg-type]
        actions, profiles = actions.where(kept), log.profiles[rows[order[kept]]]
        roles = roles_of(actions, satisfying).astype(np.int8)
        return cls(actions, roles, profiles, draws, end)  # type: ignore[arg-type]

    def where(self, kept: Flags) -> Self:
        actions, roles, profiles = self.actions.where(kept), self.roles[kept], self.profiles[kept]
        return replace(self, actions=actions, roles=roles, profiles=profiles)

    @cached_property
    def steps(self) -> Integers:
        return steps_of(self.actions)

    @cached_property
    def span(self) -> float:
        """In seconds, without the few earliest actions."""
        assert self.end is not None
        first = np.nanquantile(self.actions.times, 0.01)
        return float(self.end - (first if first < self.end else np.nanmin(self.actions.times)))

    def gaps(self) -> tuple[float, float]:
        """The median seconds between a customer's looks, and between their orders."""
        actions, medians = self.actions, []
        for rows in actions.kinds < PURCHASE, actions.kinds == PURCHASE:
            gaps = np.diff(actions.times[rows])[np.diff(actions.owners[rows]) == 0]
            medians.append(float(np.median(gaps[gaps > 0])) if (gaps > 0).any() else _USUAL_GAP)
        return medians[0], medians[1]


def _floods(log: Log, notes: list[str]) -> Flags:
    """By customer."""
    counts = np.bincount(log.customers, minlength=len(log.draws))
    busy = max(int(_BUSY_SHARE * len(counts)), _FEWEST_BUSY)
    usual = np.sort(counts)[-busy] if len(counts) > busy else np.inf
    floods: Flags = counts > (most := max(_FLOOD_FACTOR * usual, _NEVER_A_FLOOD))
    if floods.any():
        notes.append(
            f"ids with over {most:,} rows, far more than other customers, are left out of choices:"
            f" {floods.sum():,}, with {counts[floods].sum():,} rows"
        )
    return floods


def _times(log: Log, rows: Integers) -> tuple[Floats, float | None]:
    """With NaN for none. A few wrong clocks must not move the end, so it takes several ids."""
    if log.times is not None and np.isfinite(times := log.times[rows]).any():
        latest = np.full(len(log.draws), -np.inf)
        np.maximum.at(latest, log.customers[rows], times)
        latest = np.sort(latest[np.isfinite(latest)])
        end = float(latest[-min(_FEWEST_BUSY, len(latest) // 50 + 1)])
        times = np.where(np.isfinite(times), np.minimum(times, end), np.nan)
        if np.nanmin(times) < end:
            return times, end
    return np.full(len(rows), np.nan), None
