"""The numbers that a score is a weighted sum of. Training and serving both make them here."""

from collections.abc import Mapping

import numpy as np

from needrate.common.arrays import Floats, FloatTable, Integers
from needrate.common.kernels import kernel, routine
from needrate.common.kinds import RETURN

from .past import LOOKS, PURCHASES, RECENCIES, RECENCY_COUNT, Past

SALES = (
    "customers",
    "buyers",
    "this week",
    "short trend",
    "trend",
    "long trend",
    "youth",
    "repeat rate",
    "good share",
    "interval",
    "variant",
)
"""What training counts of each product. All are 0 for one that nobody has chosen.

With variants, the head has its family's counts, and `variant` is each one's own customers.
"""
TRAITS = (
    "customers",
    "customers squared",
    "buyers",
    "new",
    "short trend",
    "trend",
    "long trend",
    "youth",
    "repeat rate",
    "good share",
    "expected customers if new",
    "expected trend if new",
    "expected customers if rare",
    "expected trend if rare",
)
CONTEXTS = ("always", "length", "no past", "earlier")
"""The last is for a time before the tables end, when today's trends were still to come."""
GAINS = ("always", "length", "customers", "new", "trend", "seen")
PRODUCT_GAINS = slice(2, 5)
_OWN_TRAITS = ("customers", "trend", "repeat rate")
_OWN = ("once", *RECENCIES, "steps", "length", *_OWN_TRAITS)
OWN = (*(f"{did}: {name}" for did in ("looked", "bought") for name in _OWN), "returned", "due")
_OWN_COUNT, INTERVAL = len(_OWN), len(_OWN_TRAITS)


def count_trait(name: str, counts: Floats) -> Floats:
    """A trend's counts have faded, so they are scaled up."""
    return np.log1p((3 if name.endswith("trend") else 1) * counts)


def traits_of(sales: Mapping[str, Floats], prospects: Floats) -> Floats:
    """Shape (products, TRAITS)."""
    customers = sales["customers"]
    logs, new = np.log1p(customers), np.exp(-3 * customers)
    expected = prospects[:, 0], np.log(np.maximum(prospects[:, 1], 0.3))
    traits = [
        logs,
        logs**2 / 5,
        count_trait("buyers", sales["buyers"]),
        new,
        *(count_trait(name, sales[name]) for name in ("short trend", "trend", "long trend")),
        sales["youth"],
        np.log1p(20 * sales["repeat rate"]),
        2 * sales["good share"],
        *(each * new for each in expected),
        *(each * (1 - new) / (1 + customers) for each in expected),
    ]
    return np.array(traits).T


def gain_traits(traits: Floats) -> Floats:
    """The columns of PRODUCT_GAINS."""
    return traits[:, [TRAITS.index(name) for name in GAINS[PRODUCT_GAINS]]]


def own_traits(traits: Floats, intervals: Floats) -> FloatTable:
    """What `own_features` needs of each product."""
    return np.column_stack([*(traits[:, TRAITS.index(name)] for name in _OWN_TRAITS), intervals])


@routine
def length_of(products: int, longest: int) -> float:
    """Of a past with this many products. It rises by 0.35 each time that their number doubles."""
    return float(0.35 * np.ceil(np.log2(1 + min(products, longest))))


@routine
def fill_own(
    past: Past, customer: int, row: int, length: float, traits: Floats, own: Floats
) -> None:
    """By OWN, what the customer did with the row's very product. It has these `own_traits`."""
    own[:] = 0
    for role in LOOKS:
        _add_role(past, row, role, own[:_OWN_COUNT])
    for role in PURCHASES:
        _add_role(past, row, role, own[_OWN_COUNT:])
    for part in (own[:_OWN_COUNT], own[_OWN_COUNT:]):
        if part[1]:
            for at in range(1, 1 + RECENCY_COUNT):
                part[at] = np.log(1 + 3 * part[at]) if part[at] else 0.0
            shared = part[1 + RECENCY_COUNT :]
            part[0], shared[0], shared[1] = 1, np.log(past.steps[customer]) / 4, length / 2
            for at in range(INTERVAL):
                shared[2 + at] = traits[at] / 2
    own[-2] = np.log(1 + 3 * past.weights[row, RETURN, 0])
    if traits[INTERVAL] > 0:  # It peaks when customers usually buy the product again.
        own[-1] = np.exp(-(np.log(waited(past, row, traits)) ** 2))


@routine
def waited(past: Past, row: int, traits: Floats) -> float:
    """Since they bought the row's product, as a share of its usual interval."""
    return float((past.ages[row] + 1) / (traits[INTERVAL] + 1))


@routine
def _add_role(past: Past, row: int, role: int, part: Floats) -> None:
    for recency in range(RECENCY_COUNT):
        part[1 + recency] += past.weights[row, role, recency]


@kernel
def own_features(past: Past, rows: Integers, longest: int, traits: FloatTable) -> FloatTable:
    """Shape (rows, OWN), for some `rows` in rising order, from every product's `own_traits`."""
    features, customer = np.empty((len(rows), 2 * _OWN_COUNT + 2)), 0
    for at in range(len(rows)):
        while rows[at] >= past.starts[customer + 1]:
            customer += 1
        length = length_of(past.starts[customer + 1] - past.starts[customer], longest)
        fill_own(past, customer, rows[at], length, traits[past.products[rows[at]]], features[at])
    return features
