"""Synthetic laptop ratings: made by the formula below, and given by nobody."""

import numpy as np

from needrate.tables.table import Table

RATING = "Rating"
PRODUCT = "Laptop"

_RATINGS = np.array(["Poor", "Average", "Good"])
_ATTRIBUTES = {
    "Age": ["young", "middle", "older"],
    "Expertise": ["novice", "expert"],
    "Use": ["office", "study", "games", "video"],
    "Travel": ["rarely", "often"],
    "Budget": ["tight", "loose"],
}
# How much each laptop pleases anyone, and how much more or less it pleases certain people.
_APPEAL = {
    "featherweight": (0.2, {"Travel=often": 2.2, "Use=games": -2.8, "Use=video": -1.4}),
    "powerhouse": (-0.3, {"Use=games": 2.8, "Use=video": 2.2, "Travel=often": -1.8}),
    "everyday": (0.0, {"Budget=tight": 1.6, "Expertise=expert": -1.6, "Age=older": 1.0}),
}


def ratings(rows: int, seed: int) -> Table:
    """Synthetic customers, each with the laptop they bought and the rating they gave it."""
    random = np.random.default_rng(seed)
    columns = {name: random.choice(values, rows) for name, values in _ATTRIBUTES.items()}
    bought = random.choice(list(_APPEAL), rows)
    pleasure = random.logistic(scale=0.6, size=rows)
    for laptop, (general, effects) in _APPEAL.items():
        pleasure += general * (bought == laptop)
        for condition, effect in effects.items():
            name, value = condition.split("=")
            pleasure += effect * (bought == laptop) * (columns[name] == value)
    columns |= {PRODUCT: bought, RATING: _RATINGS[np.searchsorted([-0.9, 0.7], pleasure)]}
    return Table("synthetic laptop ratings", {name: c.tolist() for name, c in columns.items()})
