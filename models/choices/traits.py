"""The numbers that a score is a weighted sum of. Training and serving both make them here."""

from collections.abc import Mapping

import numpy as np

from needrate.common.arrays import Floats, Integers
from needrate.common.kinds import RETURN

from .past import LOOKS, PURCHASES, RECENCIES, Past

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


def length_of(products: Integers | int, longest: int) -> Floats:
    """Of a past with this many products. It rises by 0.35 each time that their number doubles."""
    lengths: Floats = 0.35 * np.ceil(np.log2(1 + np.minimum(products, longest)))
    return lengths


def own_features(past: Past, lengths: Floats, traits: Floats, intervals: Floats) -> Floats:
    """Shape (rows, OWN): what the customer did with this very product. The rest are by row."""
    shared = [np.log(past.steps) / 2, lengths, *(traits[:, TRAITS.index(n)] for n in _OWN_TRAITS)]
    columns = []
    for roles in LOOKS, PURCHASES:
        did, weights = past.has(roles), past.weights[:, roles].sum(axis=1)
        columns += [did, *np.log1p(3 * weights.T), *(did * each / 2 for each in shared)]
    # It peaks when as long has passed as customers usually take to buy the product again.
    lateness = np.log((past.ages + 1) / (intervals + 1))
    due = np.exp(-(lateness**2)) * (intervals > 0)
    return np.array([*columns, np.log1p(3 * past.weights[:, RETURN, 0]), due]).T
