"""A product's sizes and colours. Choices know each family by its first variant, the *head*."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from needrate.common.arrays import Floats, Integers
from needrate.common.values import is_null
from needrate.recommend.actions import Actions
from needrate.recommend.catalogue import Catalogue
from needrate.recommend.choosing import Cells, Interest
from needrate.recommend.why import Logits

_SHARE_POWER = 0.25
_NOT_THEIRS = -0.5
"""For the other variants of a product of which the customer has chosen one."""


def heads_of(catalogue: Catalogue, column: str) -> Integers:
    """By product."""
    names, heads = _family_names(catalogue, column), dict[str, int]()
    return np.array([heads.setdefault(name, at) for at, name in enumerate(names)], np.intp)


def families(catalogue: Catalogue, column: str | None) -> Callable[[str], str]:
    names, lookup = _family_names(catalogue, column) if column else catalogue.ids, catalogue.lookup
    return lambda product: names[at] if (at := lookup[product]) >= 0 else product


def _family_names(catalogue: Catalogue, column: str) -> list[str]:
    """By product. One with no parent is its own, so a parent's row joins its variants."""
    pairs = zip(catalogue.cells(column, range(len(catalogue))), catalogue.ids, strict=True)
    return [name if is_null(cell) else cell or name for cell, name in pairs]


@dataclass(frozen=True)
class Variants:
    heads: Integers
    handicaps: Floats
    """By product: 0 for the most chosen of its family, and a little less for the others."""

    @classmethod
    def of(cls, catalogue: Catalogue, column: str, customers: Floats) -> Self:
        heads, logs = heads_of(catalogue, column), _SHARE_POWER * np.log1p(customers)
        most = np.zeros(len(heads))
        np.maximum.at(most, heads, logs)
        return cls(heads, logs - most[heads])

    def pooled(self, actions: Actions) -> Actions:
        return replace(actions, products=self.heads[actions.products])


class VariantInterest:
    """Each variant has its family's interest, less its handicap."""

    def __init__(
        self, variants: Variants, family: Interest, past: Integers, anchors: Integers
    ) -> None:
        """`past` has the variants in the customer's activity, the oldest first."""
        self._heads, self._family = variants.heads, family
        self._theirs, self._anchors = self._by_head(past), self._by_head(anchors)
        self._handicaps = variants.handicaps.copy()
        self._handicaps[np.isin(self._heads, list(self._theirs))] = _NOT_THEIRS
        self._handicaps[list(self._theirs.values())] = 0
        self.logs = family.logs[self._heads] + self._handicaps
        self.left_out = np.flatnonzero(np.isin(self._heads, family.left_out))

    def logits(self, products: Integers) -> Logits:
        heads, rows = np.unique(self._heads[products], return_inverse=True)
        logits = _renamed(self._family.logits(heads), rows, self._theirs)
        return replace(
            logits,
            logs=self.logs[products],
            popularity=logits.popularity + self._handicaps[products],
            anchors=logits.anchors and _renamed(logits.anchors, rows, self._anchors),
            is_often=None if logits.is_often is None else logits.is_often[rows],
            surges=None if logits.surges is None else logits.surges[rows],
        )

    def logs_of_unlisted(self, cells: Sequence[Cells]) -> Floats:
        return self._family.logs_of_unlisted(cells)

    def logits_of_unlisted(self, cells: Sequence[Cells]) -> Logits:
        logits, rows = self._family.logits_of_unlisted(cells), np.arange(len(cells))
        anchors = logits.anchors and _renamed(logits.anchors, rows, self._anchors)
        return replace(_renamed(logits, rows, self._theirs), anchors=anchors)

    def _by_head(self, products: Integers) -> dict[int, int]:
        return dict(zip(self._heads[products].tolist(), products.tolist(), strict=True))


def _renamed(logits: Logits, rows: Integers, variants: dict[int, int]) -> Logits:
    """These rows, with reasons that name the very variants that were chosen."""
    past = np.array([variants[head] for head in logits.past.tolist()], np.intp)
    by_row = {name: getattr(logits, name)[rows] for name in ("by_past", "lifts", "popularity")}
    return replace(logits, past=past, **by_row)
