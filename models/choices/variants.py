"""A product's sizes and colours. Choices know each family by its first variant, the *head*.

Each variant has its family's interest, less its handicap.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from needrate.common.arrays import Floats, Integers, Singles, SingleTable
from needrate.common.kernels import kernel
from needrate.common.values import is_null
from needrate.recommend.catalogue import Catalogue
from needrate.recommend.scores import NOTHING

from .logits import Runs
from .past import Past

_SHARE_POWER = 0.25
_NOT_THEIRS = -0.5
"""For the other variants of a product of which the customer has chosen one."""


def heads_of(catalogue: Catalogue, column: str) -> Integers:
    """By product."""
    return _heads(_family_names(catalogue, column, range(len(catalogue))), 0, {})


def families(catalogue: Catalogue, column: str | None) -> Callable[[str], str]:
    """Gives one name for every spelling and variant of a product."""
    names = _family_names(catalogue, column, range(len(catalogue))) if column else catalogue.ids
    lookup = catalogue.lookup
    return lambda product: names[at] if (at := lookup[product]) >= 0 else product


def _family_names(catalogue: Catalogue, column: str, products: Iterable[int]) -> list[str]:
    """One with no parent is its own, so a parent's row joins its variants."""
    pairs = zip(catalogue.cells(column, products), products, strict=True)
    return [catalogue.ids[at] if is_null(cell) or not cell else cell for cell, at in pairs]


def _heads(names: list[str], first: int, by_name: dict[str, int]) -> Integers:
    return np.array([by_name.setdefault(name, at) for at, name in enumerate(names, first)], np.intp)


@dataclass(frozen=True)
class Variants:
    column: str
    customers: Floats
    """By product of training, and last for any other."""
    by_name: dict[str, int]
    heads: Integers
    handicaps: Singles
    """By product: 0 for the most chosen of its family, and a little less for the others."""

    @classmethod
    def of(cls, catalogue: Catalogue, column: str, customers: Floats) -> Self:
        by_name = dict[str, int]()
        heads = _heads(_family_names(catalogue, column, range(len(catalogue))), 0, by_name)
        return cls(column, customers, by_name, heads, _handicaps(heads, customers))

    def updated(self, catalogue: Catalogue, listed: Integers) -> Self:
        """For a catalogue that may differ at these positions, which rise."""
        names, count = _family_names(catalogue, self.column, listed.tolist()), len(self.heads)
        before = self.heads[listed[listed < count]].tolist()
        if list(map(self.by_name.get, names[: len(before)])) != before:
            return self.of(catalogue, self.column, self.customers)
        if len(catalogue) == count:
            return self
        by_name = self.by_name.copy()
        heads = np.append(self.heads, _heads(names[len(before) :], count, by_name))
        return replace(
            self, by_name=by_name, heads=heads, handicaps=_handicaps(heads, self.customers)
        )


@kernel
def _handicaps(heads: Integers, customers: Floats) -> Singles:
    most, handicaps = np.zeros(len(heads)), np.zeros(len(heads), np.float32)
    for product in range(len(customers) - 1):
        most[heads[product]] = max(most[heads[product]], customers[product])
    for product in range(len(heads)):
        own = customers[min(product, len(customers) - 1)]
        if own < most[heads[product]]:
            handicaps[product] = _SHARE_POWER * np.log((1 + own) / (1 + most[heads[product]]))
    return handicaps


@kernel
def keep_heads(heads: Integers, logits: SingleTable) -> None:
    """So that a family counts once."""
    for row in logits:
        for product in range(len(heads)):
            row[product] = row[product] if heads[product] == product else np.float32(-np.inf)


@kernel
def of_variants(
    heads: Integers, handicaps: Singles, past: Past, logs: SingleTable, left_out: Runs
) -> tuple[SingleTable, Runs]:
    """From the interests in the families, and those that are left out, to their variants'."""
    by_variant, count = np.empty(logs.shape, np.float32), 0
    starts, closed = np.zeros(len(logs) + 1, np.intp), np.empty(logs.size + 1, np.intp)
    theirs, is_closed = np.full(len(heads), NOTHING), np.zeros(len(heads), np.bool_)
    for customer in range(len(logs)):
        families = left_out.products[left_out.starts[customer] : left_out.starts[customer + 1]]
        for row in range(past.starts[customer], past.starts[customer + 1]):
            theirs[past.products[row]] = past.variants[row]
        for head in families:
            is_closed[head] = True
        for product in range(len(heads)):
            head, handicap = np.uint32(heads[product]), handicaps[product]
            if theirs[head] != NOTHING:
                handicap = np.float32(0 if theirs[head] == product else _NOT_THEIRS)
            by_variant[customer, product], closed[count] = logs[customer, head] + handicap, product
            count += is_closed[head]
        starts[customer + 1] = count
        for head in past.products[past.starts[customer] : past.starts[customer + 1]]:
            theirs[head] = NOTHING
        for head in families:
            is_closed[head] = False
    return by_variant, Runs(starts, closed[:count])
