"""A log in each customer's order, with returns and reviews settled."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from needrate.common.arrays import Flags, Floats, Integers
from needrate.common.kinds import PURCHASE, RETURN
from needrate.models.choices.past import roles_of, steps_of
from needrate.models.choices.variants import heads_of
from needrate.models.document import Document
from needrate.recommend.actions import Actions
from needrate.trainer.dataset.log import Log

_USUAL_GAP = 86_400
_CLOCKS_THAT_AGREE = 3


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
    def of(cls, log: Log, satisfying: Flags) -> Self:
        times, end = _times(log)
        products, kinds, orders, ratings = log.products, log.kinds, log.orders, log.ratings
        # Nothing may follow from the rows' own order, which an export is free to choose.
        customers = log.draws.argsort(kind="stable").argsort().astype(np.int32)[log.customers]
        draws = np.sort(log.draws)
        keys = products, kinds, orders, kinds >= RETURN, np.nan_to_num(times, nan=-np.inf)
        order = np.lexsort((*keys, customers))
        counts = np.bincount(customers, minlength=len(draws))
        in_order = (column[order] for column in (products, kinds, times, orders, ratings))
        actions, kept = Actions(counts, *in_order).settlement()  # type: ignore[arg-type]
        actions, profiles = actions.where(kept), log.profiles[order[kept]]
        roles = roles_of(actions.columns, satisfying).astype(np.int8)
        return cls(actions, roles, profiles, draws, end)  # type: ignore[arg-type]

    def where(self, kept: Flags) -> Self:
        actions, roles, profiles = self.actions.where(kept), self.roles[kept], self.profiles[kept]
        return replace(self, actions=actions, roles=roles, profiles=profiles)

    @cached_property
    def steps(self) -> Integers:
        return steps_of(self.actions.columns)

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


def pooled(log: Log, model: Document) -> tuple[Log, Integers]:
    """With each variant as the head of its family. And by product, that head."""
    assert model.products
    if not (column := model.products.parent_column):
        return log, np.arange(len(model.products.ids))
    heads = heads_of(model.catalogue(), column)
    return replace(log, products=heads.astype(np.int32)[log.products]), heads


def _times(log: Log) -> tuple[Floats, float | None]:
    """With NaN for none. A few wrong clocks must not move the end, so it takes several ids."""
    if log.times is not None and np.isfinite(times := log.times).any():
        latest = np.full(len(log.draws), -np.inf)
        np.maximum.at(latest, log.customers, times)
        latest = np.sort(latest[np.isfinite(latest)])
        end = float(latest[-min(_CLOCKS_THAT_AGREE, len(latest) // 50 + 1)])
        times = np.where(np.isfinite(times), np.minimum(times, end), np.nan)
        if np.nanmin(times) < end:
            return times, end
    return np.full(len(log), np.nan), None
