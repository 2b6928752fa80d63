"""Works out customers' vectors from their histories: a Bayesian linear regression for each."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from needrate.common.arrays import (
    Floats,
    FloatTable,
    FloatTables,
    Integers,
    IntegerTable,
    SingleTable,
)
from needrate.common.kernels import kernel, routine
from needrate.common.vector_math import dot
from needrate.models.attributes import Attribute

from .parameters import History
from .vectors import AttributeEffects, add_effect

IMPLICIT_SMOOTHING = 20
"""The products that a customer chose are averaged with this many that say nothing."""
HABIT_SMOOTHING = 10
"""A customer's ratings are counted with this many imaginary ones, at the base rates."""

PRIOR, SHIFT = range(2)


class Tastes(NamedTuple):
    """What is known of some customers. In a model without history, that is their levels."""

    levels: IntegerTable
    starts: Integers
    """Of each one's past ratings, which the next three are by."""
    products: Integers
    ratings: Integers
    pulls: FloatTable
    """Its customer's covariance times this is its part in their shift."""
    vectors: FloatTables
    """Shape (customers, 2, size): the PRIOR by their profile, and the SHIFT by their history."""
    covariances: FloatTables
    """Only of those who have a history."""
    habits: FloatTable
    """Shape (customers, ratings): the log of how much more often than others they give each,
    up to a constant."""


class TasteSolver(NamedTuple):
    values: Floats
    base_rates: Floats
    noise: float
    precisions: Floats
    customer: Floats
    effects: AttributeEffects
    rows: SingleTable
    """Those of `ProductVectors`. A past rating is of a product as it was in training."""
    expected: Floats
    """By product of training, its rating by the experts, for a customer who is unknown."""
    added: FloatTable
    """For each product that came later, its vector and then what is `expected`."""

    @classmethod
    def none(cls, attributes: Sequence[Attribute]) -> Self:
        """For a model without history."""
        nothing, effects = np.zeros(0), AttributeEffects.of({}, attributes, 1)
        rows, added = np.zeros((0, 0), np.float32), np.zeros((0, 0))
        return cls(nothing, nothing, 1.0, nothing, np.zeros(1), effects, rows, nothing, added)

    @classmethod
    def of(
        cls,
        history: History,
        attributes: Sequence[Attribute],
        base_rates: Floats,
        rows: SingleTable,
        expected: Floats,
    ) -> Self:
        size = len(history.customer)
        effects = AttributeEffects.of(history.customer_effects, attributes, size)
        values, customer = np.array(history.values, float), np.array(history.customer, float)
        precisions, added = 1 / np.array(history.customer_variances), np.zeros((0, size))
        noise = float(history.noise)
        return cls(values, base_rates, noise, precisions, customer, effects, rows, expected, added)


@kernel
def solve(
    solver: TasteSolver,
    levels: IntegerTable,
    counts: Integers,
    products: Integers,
    ratings: Integers,
) -> Tastes:
    """The last three are those of `Histories`."""
    count, size = len(counts), len(solver.precisions)
    starts, pulls = np.zeros(count + 1, np.intp), np.empty((len(products), size))
    vectors, covariances = np.zeros((count, 2, size)), np.empty((count, size, size))
    habits, room = np.zeros((count, len(solver.values))), np.empty((3, size + 1))
    tastes = Tastes(levels, starts, products, ratings, pulls, vectors, covariances, habits)
    for customer in range(count if size else 0):
        starts[customer + 1] = starts[customer] + counts[customer]
        _solve(solver, tastes, customer, room)
    return tastes


@routine
def _solve(solver: TasteSolver, tastes: Tastes, customer: int, room: FloatTable) -> None:
    size, trained, habits = len(solver.precisions), len(solver.expected), tastes.habits[customer]
    prior, features, total = room[0], room[1][:size], room[2][:size]
    for at in range(size + 1):
        prior[at] = solver.customer[at]
    for attribute in range(tastes.levels.shape[1]):
        add_effect(solver.effects, attribute, tastes.levels[customer, attribute], 1, prior)
    for at in range(size):
        tastes.vectors[customer, PRIOR, at] = prior[at]
    start, end = tastes.starts[customer], tastes.starts[customer + 1]
    if start == end:
        return
    precision, share = tastes.covariances[customer], 1 / (end - start + IMPLICIT_SMOOTHING)
    precision[:], total[:] = 0, 0
    for past in range(start, end):
        product, rating, pull = tastes.products[past], tastes.ratings[past], tastes.pulls[past]
        row, added = solver.rows[min(product, trained)], product - trained
        for at in range(size):
            features[at] = row[at] if added < 0 else solver.added[added, at]
        expected = solver.expected[product] if added < 0 else solver.added[added, size]
        foreseen, features[0] = expected + features[0] + prior[size], 1
        surprise = solver.values[rating] - foreseen - dot(features, prior)
        weight, implicit = 1 / (solver.noise + row[size]), row[size + 1 :]
        for at in range(size):
            pull[at] = (
                weight * surprise * features[at] + implicit[at] * share * solver.precisions[at]
            )
        add_scaled(total, 1.0, pull)
        for at in range(size):
            add_scaled(precision[at], weight * features[at], features)
        habits[rating] += 1
    for at in range(size):
        precision[at, at] += solver.precisions[at]
    _invert(precision)
    for at in range(size):
        tastes.vectors[customer, SHIFT, at] = dot(total, precision[at])
    for at in range(len(habits)):
        habits[at] = np.log1p(habits[at] / (HABIT_SMOOTHING * solver.base_rates[at]))


@routine
def add_scaled(total: Floats, factor: float, addend: Floats) -> None:
    for at in range(len(total)):
        total[at] += factor * addend[at]


@routine
def _invert(matrix: FloatTable) -> None:
    """In place, by Gauss and Jordan. It is positive definite, so any pivot will do."""
    for pivot in range(len(matrix)):
        row = matrix[pivot]
        inverse, row[pivot] = 1 / row[pivot], 1
        for at in range(len(row)):
            row[at] *= inverse
        for other in range(len(matrix)):
            if other != pivot:
                factor, matrix[other, pivot] = matrix[other, pivot], 0
                add_scaled(matrix[other], -factor, row)
