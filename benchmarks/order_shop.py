"""A synthetic shop with orders and no ratings, whose true tastes are known, and can change."""

import time
from dataclasses import dataclass, field
from itertools import count

import numpy as np

from needrate.models import Model
from needrate.tables.table import Table
from needrate.trainer.settings import Settings

from .changing_shop import Event, Row

SETTINGS = Settings(product="sku", customer="customer", order="order", time="time", value="paid")
TOP = 5

_TASTES, _SUITING = 6, 25
_PRODUCTS = [f"p{number}" for number in range(_TASTES * _SUITING)]
_UNSUITED = 0.01
_RETURNING, _OWN_ORDER = 0.3, 0.1
_CLICKED, _BOUGHT = 0.2, 0.4
"""Of a listed product with an appeal of 1, and then of that click."""
_VIEWS = 2
_EXPORTED_DAYS = 60


@dataclass
class _Person:
    id: str
    taste: int
    activity: list[Event] = field(default_factory=list)


class OrderShop:
    """A visitor views two products and gets a list. They may buy from it, or what they came for."""

    def __init__(self, seed: int, exported_orders: int = 3000) -> None:
        self._random, self._numbers = np.random.default_rng(seed), count()
        self._prices = self._random.lognormal(3, 0.3, len(_PRODUCTS)).round(2)
        self._buyers: list[_Person] = []
        self._visiting: dict[str, _Person] = {}
        self.change_tastes()
        ages = np.sort(self._random.uniform(1, _EXPORTED_DAYS, exported_orders))[::-1]
        self.export: list[Row] = []
        for placed in (time.time() - 86_400 * ages).astype(int).tolist():
            order = self._order(person := self._person(), self._wanted(person, 3), placed)
            shared = {"customer": person.id, "order": order["order"], "time": str(placed)}
            self.export += (
                shared | {"sku": line["product"], "paid": str(line["value"])}
                for line in order["products"]
            )

    def change_tastes(self) -> None:
        """Which products suit which taste, and how well."""
        suited = self._random.permutation(len(_PRODUCTS)) % _TASTES
        appeal = self._random.uniform(0.1, 1, len(_PRODUCTS))
        self._appeal = np.where(suited == np.arange(_TASTES)[:, None], appeal, _UNSUITED)

    def table(self) -> Table:
        return Table.from_dicts("synthetic orders", self.export)

    @property
    def perfect(self) -> float:
        """The `worth` of the most appealing products, for a shop that knew each visitor's taste."""
        return float(np.sort(self._appeal)[:, -TOP:].sum(axis=1).mean())

    def worth(self, model: Model, visitors: int = 600) -> float:
        """The true appeal of its average list, to which the sales through it are proportional."""
        people = [self._person() for _ in range(visitors)]
        pasts = [person.activity + self._views(person) for person in people]
        answers = model.predict([{}] * visitors, activity=pasts, top=TOP, repeats=True, reasons=0)
        return float(
            np.mean([self._appeals(*pair).sum() for pair in zip(people, answers, strict=True)])
        )

    def visits(self, total: int) -> tuple[list[Event], list[Event]]:
        """Of different people. And the views that came before them."""
        self._visiting = {person.id: person for person in (self._person() for _ in range(total))}
        visits, views = [], []
        for person in self._visiting.values():
            person.activity += (viewed := self._views(person))
            views += (
                {"customer_id": person.id, "kind": "view", "product": each["product"]}
                for each in viewed
            )
            ids = {"event_id": f"e{next(self._numbers)}", "customer_id": person.id}
            visits.append(ids | {"activity": person.activity[-50:], "top": TOP, "repeats": True})
        return visits, views

    def feedback(self, answer: Event) -> list[Event]:
        person = self._visiting[answer["customer_id"]]
        listed = np.array([each["product"] for each in answer["predictions"]])
        clicked = listed[
            self._random.random(len(listed)) < _CLICKED * self._appeals(person, answer)
        ]
        bought = clicked[self._random.random(len(clicked)) < _BOUGHT].tolist()
        if self._random.random() < _OWN_ORDER:
            bought += self._wanted(person, 3)
        events = [
            {"kind": "view", "product": each, "list_id": answer["event_id"]}
            for each in clicked.tolist()
        ]
        events += [self._order(person, bought, time.time())] if bought else []
        return [{"customer_id": person.id} | event for event in events]

    def _appeals(self, person: _Person, answer: Event) -> np.ndarray:
        return self._appeal[
            person.taste, [int(each["product"][1:]) for each in answer["predictions"]]
        ]

    def _person(self) -> _Person:
        if self._buyers and self._random.random() < _RETURNING:
            return self._buyers[self._random.integers(len(self._buyers))]
        return _Person(f"c{next(self._numbers)}", int(self._random.integers(_TASTES)))

    def _wanted(self, person: _Person, count: int) -> list[str]:
        chances = self._appeal[person.taste] / self._appeal[person.taste].sum()
        return [_PRODUCTS[at] for at in self._random.choice(len(_PRODUCTS), count, False, chances)]

    def _views(self, person: _Person) -> list[Event]:
        return [{"product": each, "time": time.time()} for each in self._wanted(person, _VIEWS)]

    def _order(self, person: _Person, products: list[str], placed: float) -> Event:
        order, products = f"o{next(self._numbers)}", list(dict.fromkeys(products))
        if not any("order" in each for each in person.activity):
            self._buyers.append(person)
        person.activity += ({"product": each, "order": order, "time": placed} for each in products)
        lines = [
            {"product": each, "value": float(self._prices[int(each[1:])])} for each in products
        ]
        return {"order": order, "event_id": order, "products": lines}
