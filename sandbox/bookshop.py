"""A synthetic bookshop's three tables: made by the formulas below, and rated by nobody."""

from datetime import datetime, timedelta
from itertools import compress, product

import numpy as np

from needrate.common.arrays import Floats
from needrate.tables.table import Table

_GENRES = {
    "Crime": "Alibi Witness Verdict Heist Inquest Ransom",
    "Romance": "Kiss Waltz Wedding Promise Valentine Serenade",
    "Space": "Orbit Nebula Starship Comet Android Galaxy",
    "History": "Empire Siege Treaty Dynasty Crusade Revolt",
    "Cooking": "Kitchen Supper Pantry Feast Bakery Harvest",
}
_ADJECTIVES = ["Last", "Silent", "Golden", "Winter", "Secret", "Northern", "Broken", "Little"]
_OPENED = datetime(2025, 1, 1)


def tables(ratings: int, seed: int) -> dict[str, Table]:
    """By name: ratings, products and customers. The products are the same for every seed."""
    books, genres, quality = _books()
    random = np.random.default_rng(seed)
    count = max(ratings // 20, 2)
    ages, is_member = random.integers(18, 80, count), random.random(count) < 0.3
    # How much each customer likes each genre: partly by age, and mostly their own way.
    liking = random.normal(scale=0.8, size=(count, len(_GENRES)))
    liking += np.outer((ages - 48) / 30, [0, 0, -0.7, 0.7, 0])
    habit = random.normal(scale=0.3, size=count) + 0.3 * is_member
    pleasure = 3.2 + habit[:, None] + quality + liking @ genres.T / genres.sum(axis=1)
    # Customers lean toward books that they will like, and nobody has read the newest yet.
    appetite = (pleasure / 2 + random.gumbel(size=pleasure.shape))[:, :-5]
    who, what = np.unravel_index(np.argsort(-appetite, axis=None)[:ratings], appetite.shape)
    stars = np.rint(pleasure[who, what] + random.normal(scale=0.5, size=len(who))).clip(1, 5)
    minutes = random.integers(0, 500_000, len(who))
    order = np.argsort(minutes, kind="stable")
    ids = np.array([f"c{seed}-{number}" for number in range(count)])
    rated = {
        "customer": ids[who[order]].tolist(),
        "book": np.array(books["book"])[what[order]].tolist(),
        "stars": stars[order].tolist(),
        "time": [f"{_OPENED + timedelta(minutes=m):%F %R}" for m in minutes[order].tolist()],
    }
    customers = {"customer": ids.tolist(), "age": ages.tolist(), "member": is_member.tolist()}
    return {
        name: Table.from_columns(f"synthetic {name}", columns.items())
        for name, columns in {"ratings": rated, "products": books, "customers": customers}.items()
    }


def _books() -> tuple[dict[str, list[object]], Floats, Floats]:
    """Their columns, their genres as a matrix, and how much each pleases anyone."""
    random, names = np.random.default_rng(0), list(_GENRES)
    nouns = [(at, noun) for at, words in enumerate(_GENRES.values()) for noun in words.split()]
    pairs = list(product(_ADJECTIVES, nouns))
    count = len(pairs)
    genres = np.eye(len(names))[[genre for _, (genre, _) in pairs]]
    with_second = np.flatnonzero(random.random(count) < 0.35)
    genres[with_second, random.integers(len(names), size=len(with_second))] = 1
    prices = random.integers(6, 30, count)
    columns: dict[str, list[object]] = {
        "book": [f"b{number}" for number in range(count)],
        "title": [f"The {adjective} {noun}" for adjective, (_, noun) in pairs],
        "genres": ["|".join(compress(names, flags)) for flags in genres],
        "price": [f"{price}.99" for price in prices],
    }
    return columns, genres, random.normal(scale=0.35, size=count) - 0.4 * (prices > 22)
