"""Synthetic models with tags and a catalogue, and customers for them, all drawn from a seed."""

from functools import cache

import numpy as np

from needrate.models import Model
from needrate.models.attributes import Category, Number, Tag
from needrate.models.document import Document, ProductTable, Ratings
from needrate.models.experts.expert import Expert, condition_allowing
from needrate.models.factors.parameters import Calibration, History

LABELS = ("1", "2", "3", "4", "5")
GENRES = ("crime", "space", "food")
OF_CUSTOMERS = (
    Category(name="use", values=("work", "play", "gift"), shares=(0.5, 0.3, 0.2)),
    Number(name="age", cuts=(30, 50), shares=(0.3, 0.4, 0.3)),
)
OF_PRODUCTS = (
    Number(name="price", cuts=(10, 20), shares=(0.3, 0.3, 0.4)),
    Category(name="brand", values=("acme", "bolt", "core"), shares=(0.4, 0.4, 0.2)),
)
TAGS = tuple(Tag(column="genres", tag=tag, separator="|", shares=(0.6, 0.4)) for tag in GENRES)
PROFILES = [{}, {"use": "play"}, {"age": 50}, {"use": "work", "age": 25}]


def some(random, values):
    return values[random.integers(len(values))]


def description(random):
    """A product's columns as text. Each is sometimes unknown."""
    cells = {
        "price": str(random.integers(1, 31)),
        "brand": some(random, OF_PRODUCTS[1].values),
        "genres": "|".join(genre for genre in GENRES if random.random() < 0.4),
        "stocked": some(random, ["true", "false"]),
    }
    return {name: cell if random.random() < 0.9 else "" for name, cell in cells.items()}


def history(random, document, length):
    ids = document.products.ids
    return {ids[at]: some(random, LABELS) for at in random.permutation(len(ids))[:length]}


def document(seed, products, method="fitted", written_as=2, with_history=False, **options):
    random = np.random.default_rng(seed)
    ids = tuple(f"p{number}" for number in random.permutation(products))
    rows = [description(random) for _ in ids]
    attributes = (*OF_CUSTOMERS, *OF_PRODUCTS)
    if written_as == 1:  # As such a file is upgraded.
        attributes += (Category(name="item", values=ids, shares=(1 / products,) * products),)
        catalogue = ProductTable(
            column="item",
            ids=ids,
            columns={name: tuple(row[name] for row in rows) for name in ("price", "brand")},
            rating_counts=np.zeros((products, len(LABELS)), int),
            base_rates=[_shares(random) for _ in ids],
            popularity=attributes[-1].shares,
            is_complete=False,
        )
    else:
        attributes += TAGS
        counts = np.zeros((products, len(LABELS)), int)
        counts[::2] = [random.integers(0, 9, len(LABELS)) for _ in ids[::2]]
        catalogue = ProductTable(
            column="item",
            ids=ids,
            titles=tuple(f'The 100% "{name}" é' for name in ids),
            columns={name: tuple(row[name] for row in rows) for name in rows[0]},
            rating_counts=counts,
        )
    return Document(
        method=method,
        ratings=Ratings(
            column="stars", labels=LABELS, base_rates=_shares(random), satisfied=("4", "5")
        ),
        attributes=attributes,
        products=catalogue,
        catch_all=(-0.6, -0.2, 0.3, 0.5, 0) if method == "fitted" else None,
        experts=tuple(_expert(random, number, attributes) for number in range(12)),
        history=_history(random, products, **options) if with_history else None,
    )


@cache
def model(products=200, **options):
    return Model(document(1, products, **options))


def _shares(random):
    counts = random.integers(4, 16, len(LABELS))
    return tuple((counts / counts.sum()).tolist())


def _expert(random, number, attributes):
    when = {}
    for at in sorted(random.permutation(len(attributes))[: random.integers(1, 4)]):
        count = len(attributes[at].shares)
        first = int(random.integers(count))
        levels = range(first, min(first + int(random.integers(1, count)), count))
        when[attributes[at].name] = condition_allowing(attributes[at], levels)
    return Expert(id=number, when=when, beliefs=_shares(random), weight=0.5, rows=10)


def _history(random, products, packed=False, spread=0.3, size=4):
    def vectors(*shape):
        return random.normal(scale=spread, size=shape).round(3)

    def effects(attributes, width):
        return {one.name: (vectors(len(one.shares), width) / 2).tolist() for one in attributes}

    rows = vectors(products, 2 * size + 1)
    rows[:, size] = random.uniform(0, 0.2, products).round(3)
    return History(
        values=(1, 2, 3, 4, 5),
        noise=0.6,
        customer=vectors(size + 1).tolist(),
        customer_variances=random.uniform(0.2, 1, size).round(3).tolist(),
        customer_effects=effects(OF_CUSTOMERS, size + 1),
        new_product=(*vectors(size).tolist(), 0.3),
        product_effects=effects((*OF_PRODUCTS, *TAGS), size),
        products=rows.astype(np.float16) if packed else rows,
        calibration=Calibration(gain=0.9, sharpness=0.1, sharpness_if_known=0.3, habit_weight=0.6),
        experts_share=0.25,
    )
