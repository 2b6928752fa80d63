"""Ranking by score: the chance of being chosen, times that of then satisfying."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from needrate.common.arrays import Floats, Integers, IntegerTable, SingleTable
from needrate.common.kernels import kernel

from .actions import ActionColumns
from .candidates import Entries
from .objective import effect_of, rounded
from .query import ListKind
from .why import Logits, Whys, explained, no_whys

Cells = Mapping[str, str]
"""What a query says of a product, by column."""


class Request(NamedTuple):
    """What a query asks, as far as that changes interest."""

    repeats: bool | None = None
    kind: ListKind = "for_you"
    anchors: Integers = np.zeros(0, np.intp)
    is_baseline: bool = False
    """Then nothing about the customer changes the order."""


class Interests(Protocol):
    """Of a batch of customers. A row is a customer's position with a product's.

    `unlisted` describes the UNKNOWN products in turn. Each counts as if it alone were added.
    """

    logs: SingleTable
    """By customer and product, the logarithm of the probability that it is their next choice."""

    def left_out(self, customer: int) -> Integers:
        """What they have or rejected, which a ranking of the catalogue must not hold."""

    def logs_of(
        self, owners: Integers, products: Integers, unlisted: Sequence[Cells]
    ) -> Floats: ...

    def logits(
        self, owners: Integers, products: Integers, unlisted: Sequence[Cells], most: int | None
    ) -> Logits:
        """It names at most so many past products in a row."""


class Chooser(Protocol):
    satisfaction_power: float

    @property
    def heads(self) -> Integers | None:
        """If products have variants: by product, the first of its family."""

    def interests(
        self,
        levels: IntegerTable,
        actions: ActionColumns,
        nows: Floats,
        requests: Sequence[Request],
    ) -> Interests: ...

    def likeness(self, product: int, others: Integers) -> Floats: ...

    def seconds(self, actions: int) -> float:
        """Roughly how long it takes for a customer with this many actions."""


class Chosen(NamedTuple):
    """By row of some lists. Without choices, the first two are empty."""

    logs: Floats
    """Of the interests."""
    scores: Floats
    whys: Whys


def chosen(
    interests: Interests,
    entries: Entries,
    unlisted: Sequence[Cells],
    satisfaction: Floats,
    power: float,
    reasons: int | None,
) -> Chosen:
    """`satisfaction` is by row, or empty if it has no part in the scores."""
    rows = entries.queries, entries.products, unlisted
    logs = interests.logs_of(*rows)
    scores = scores_of(logs, entries.boosts, entries.sinkings, satisfaction, power)
    if reasons == 0:
        return Chosen(logs, scores, no_whys(len(logs), 0))
    logits = interests.logits(*rows, reasons)
    return Chosen(logs, scores, explained(entries, logs, logits, satisfaction, power))


@kernel
def scores_of(
    logs: Floats, boosts: Floats, sinkings: Floats, satisfaction: Floats, power: float
) -> Floats:
    scores = np.empty(len(logs))
    for row in range(len(logs)):
        effect = effect_of(satisfaction[row], power) if len(satisfaction) else 0.0
        scores[row] = rounded(logs[row] + (boosts[row] + sinkings[row]) + effect)
    return scores
