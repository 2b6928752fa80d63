"""A synthetic shop whose true tastes are known, and can change."""

from collections.abc import Iterable
from itertools import count
from typing import Any

import numpy as np

from needrate.models import Model
from needrate.tables.table import Table
from needrate.trainer.settings import Settings

Event = dict[str, Any]
Row = dict[str, str]

USES = ["work", "games", "travel", "study"]
AGES = ["young", "middle", "old"]
PRODUCTS = [f"p{number}" for number in range(12)]
SETTINGS = Settings(rating="rating", product="product", satisfied=("good",))

_RATING_SHARE = 0.5


class Shop:
    """Each visitor is new. Half of them rate the first product that they are shown."""

    def __init__(self, seed: int) -> None:
        self.random, self._numbers = np.random.default_rng(seed), count()
        self.change_tastes()
        self.export = [
            visit["profile"]
            | {"product": product, "rating": self.rating(visit["profile"], product)}
            for visit, product in zip(
                self.visits(6000), self.random.choice(PRODUCTS, 6000).tolist(), strict=True
            )
        ]
        """Ratings from before needrate, when every product was shown alike."""

    def change_tastes(self) -> None:
        """A product's quality, and how well it suits each use. Age means nothing."""
        odds = self.random.normal(0, 0.5, len(PRODUCTS))
        odds = odds + self.random.normal(0, 1, (len(USES), len(PRODUCTS)))
        self._chances = 1 / (1 + np.exp(-odds))

    @property
    def perfect(self) -> float:
        return float(self._chances.max(axis=1).mean())

    def table(self) -> Table:
        return Table.from_dicts("the export", self.export)

    def chance(self, profile: Row, product: str) -> float:
        """Of a satisfied rating."""
        return float(self._chances[USES.index(profile["use"]), PRODUCTS.index(product)])

    def worth(self, model: Model) -> float:
        """The true share of visitors whom its first choice satisfies."""
        profiles = [{"use": use, "age": age} for use in USES for age in AGES]
        return self.mean_chance(profiles, model.predict(profiles, top=1))

    def mean_chance(self, profiles: Iterable[Row], answers: Iterable[Event]) -> float:
        firsts = (answer["predictions"][0]["product"] for answer in answers)
        return float(np.mean(list(map(self.chance, profiles, firsts))))

    def visits(self, total: int) -> list[Event]:
        uses, ages = (self.random.choice(values, total).tolist() for values in (USES, AGES))
        return [
            {"event_id": f"e{n}", "customer_id": f"c{n}", "profile": {"use": u, "age": a}, "top": 1}
            for u, a, n in zip(uses, ages, self._numbers, strict=False)
        ]

    def rating(self, profile: Row, product: str) -> str:
        return "good" if self.random.random() < self.chance(profile, product) else "poor"

    def feedback(self, visit: Event, answer: Event) -> Row | None:
        if self.random.random() >= _RATING_SHARE:
            return None
        product = answer["predictions"][0]["product"]
        rating = self.rating(visit["profile"], product)
        return {"customer_id": visit["customer_id"], "product": product, "rating": rating}
