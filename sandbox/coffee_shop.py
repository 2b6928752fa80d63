"""A synthetic coffee shop's orders and reviews: made by the rules below, and placed by nobody."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import count
from operator import itemgetter
from random import Random
from typing import NamedTuple

from needrate.tables.table import Table


class _Habit(NamedTuple):
    """What the customers who brew in one way buy."""

    brewer: str
    accessory: str  # with the brewer
    refill: str  # again and again
    coffees: tuple[str, ...]
    upgrades: tuple[str, ...]  # later, in this order, and once each


_HABITS = (
    _Habit(
        "Pour-over Dripper",
        "Glass Carafe",
        "Paper Filters",
        ("Ethiopian Beans", "Kenyan Beans", "Colombian Beans"),
        ("Gooseneck Kettle", "Hand Grinder", "Brewing Scale"),
    ),
    _Habit(
        "Espresso Machine",
        "Tamper",
        "Descaler",
        ("Espresso Blend", "Italian Roast", "Decaf Espresso"),
        ("Milk Jug", "Electric Grinder", "Knock Box"),
    ),
    _Habit(
        "French Press",
        "Measuring Scoop",
        "Brown Sugar",
        ("Sumatran Beans", "Breakfast Blend", "Colombian Beans"),
        ("Storage Tin", "Hand Grinder", "Milk Frother"),
    ),
    _Habit(
        "Cold Brew Bottle",
        "Ice Tray",
        "Vanilla Syrup",
        ("Cold Brew Blend", "Brazilian Beans"),
        ("Tall Glasses", "Steel Straws", "Travel Flask"),
    ),
    _Habit(
        "Teapot",
        "Tea Strainer",
        "Honey",
        ("Earl Grey", "Green Tea", "Masala Chai"),
        ("Tea Cups", "Tea Caddy", "Gooseneck Kettle"),
    ),
)
_TREATS = "Biscotti", "Dark Chocolate", "Shortbread"
_GIFTS = "Stoneware Mug", "Tasting Box", "Coffee Atlas"
_EQUIPMENT = frozenset(
    title for habit in _HABITS for title in (habit.brewer, habit.accessory, *habit.upgrades)
)
_OPENED, _EXPORTED = datetime(2025, 1, 1), datetime(2026, 1, 1)


class _Line(NamedTuple):
    time: datetime
    order: int
    customer: str | None
    title: str
    quantity: int


def orders(rows: int, seed: int) -> Table:
    """A row for each line of an order. A guest has no customer, and a return a quantity of -1."""
    random, numbers = Random(seed), count(1001)
    lines: list[_Line] = []
    customers = (f"c{seed}-{number}" for number in count())
    while len(lines) < rows:
        customer = next(customers) if random.random() < 0.8 else None
        lines += (line for line in _lines(customer, numbers, random) if line.time < _EXPORTED)
    lines = sorted(lines[:rows], key=lambda line: line.time)
    columns: dict[str, list[object]] = {
        "order": [line.order for line in lines],
        "customer": [line.customer for line in lines],
        "sku": [line.title.lower().replace(" ", "-") for line in lines],
        "title": [line.title for line in lines],
        "quantity": [line.quantity for line in lines],
        "date": [f"{line.time:%F %R}" for line in lines],
    }
    return Table.from_columns("synthetic orders", columns.items())


def reviews(orders: Table) -> Table:
    """Each customer's stars for each product that they ordered, as of their last order of it."""
    known = (row for row in orders.to_dicts() if "customer" in row)
    latest = {(row["customer"], row["sku"]): row["date"] for row in known}
    rows = [
        {"customer": customer, "sku": sku, "stars": _stars(customer, sku), "date": date}
        for (customer, sku), date in latest.items()
    ]
    return Table.from_dicts("synthetic reviews", sorted(rows, key=itemgetter("date")))


def _lines(customer: str | None, numbers: Iterator[int], random: Random) -> Iterator[_Line]:
    time = _OPENED + timedelta(minutes=random.randrange(525_600))
    gifts = [random.choice(_GIFTS), random.choice(_TREATS)]
    for basket in _baskets(random) if customer else [gifts]:
        order = next(numbers)
        for title in basket:
            yield _Line(time, order, customer, title, 1)
            if title in _EQUIPMENT and random.random() < 0.02:
                yield _Line(time + timedelta(days=5), order, customer, title, -1)
        time += timedelta(days=random.uniform(14, 42))


def _baskets(random: Random) -> Iterator[list[str]]:
    """One customer's orders, from the first."""
    habit = random.choice(_HABITS)
    favourite, upgrades = random.choice(habit.coffees), list(habit.upgrades)
    chances = {habit.brewer: 1, habit.accessory: 0.6, habit.refill: 0.6, favourite: 0.8}
    yield [title for title, chance in chances.items() if random.random() < chance]
    while random.random() < 0.7:
        basket = [favourite if random.random() < 0.7 else random.choice(habit.coffees)]
        if random.random() < 0.5:
            basket.append(habit.refill)
        if upgrades and random.random() < 0.6:
            basket.append(upgrades.pop(0))
        if random.random() < 0.2:
            basket.append(random.choice(_TREATS + _GIFTS))
        yield basket


def _stars(customer: str, sku: str) -> int:
    quality, generosity = Random(sku).gauss(3.7, 0.7), Random(customer).gauss(0, 0.5)
    return min(max(round(Random(customer + sku).gauss(quality + generosity, 0.4)), 1), 5)
