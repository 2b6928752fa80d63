"""The arrays that a model answers with."""

from typing import NamedTuple

import numpy as np

from needrate.common.arrays import Flags, FlagTable, Floats, FloatTable, Integers, IntegerTable
from needrate.common.kernels import kernel

NOTHING = -1
CAUSES = ("experts", "reputation", "profile", "history", "limit")
EXPERTS, REPUTATION, PROFILE, HISTORY, LIMIT = range(len(CAUSES))
LEAST_SHOWN = 5e-5
"""A smaller effect rounds to 0."""


class Reasons(NamedTuple):
    """Each row's strongest necessary experts, the strongest first."""

    counts: Integers
    experts: IntegerTable
    weights: FloatTable
    """Each one's share of its row's evidence."""


class Because(NamedTuple):
    """The parts of each row's expected rating, with its strongest past ratings one by one."""

    causes: FloatTable
    """Shape (rows, CAUSES). Where none are given, it has no columns."""
    counts: Integers
    products: IntegerTable
    ratings: IntegerTable
    effects: FloatTable
    """These three go from the most favourable rating to the least."""
    other_counts: Integers


class Scores(NamedTuple):
    """What a model says of some rows, each a customer with a product."""

    probabilities: FloatTable
    """Shape (rows, ratings)."""
    ignorance: Floats
    abstains: Flags
    ask_next: Integers
    """For an abstention or a close call, the attribute to ask about; otherwise NOTHING."""
    reasons: Reasons
    because: Because


class Inputs(NamedTuple):
    """What some queries gave the model."""

    codes: IntegerTable
    """Shape (queries, attributes): the levels that were scored. A ranking gives no product's."""
    unknown: FlagTable
    """Shape (queries, columns), like the next."""
    unseen: FlagTable
    """Unknown, not for being absent, but for a value that training never saw."""


@kernel
def no_scores(rows: int, ratings: int, experts: int, causes: int, past_ratings: int) -> Scores:
    """They know nothing, and have room for this many of each in a row."""
    none, ignorance, ask_next = np.zeros((3, rows), np.intp), np.ones(rows), np.full(rows, NOTHING)
    reasons = Reasons(none[0], np.empty((rows, experts), np.intp), np.empty((rows, experts)))
    named, effects = np.empty((2, rows, past_ratings), np.intp), np.empty((rows, past_ratings))
    because = Because(np.empty((rows, causes)), none[1], named[0], named[1], effects, none[2])
    probabilities, abstains = np.empty((rows, ratings)), np.zeros(rows, np.bool_)
    return Scores(probabilities, ignorance, abstains, ask_next, reasons, because)
