import pytest

from needrate.models import NeedrateError
from needrate.trainer import successor
from needrate.trainer.dataset.sources import Tables
from needrate.trainer.successor import Retrainer
from support import books


def test_the_latest_ratings_may_all_be_by_new_customers_but_not_every_rating():
    def attempt(earlier):
        later = [row | {"customer": f"cookie-{row['customer']}"} for row in books.EARLIER[1000:]]
        tables = Tables(books.table(earlier + later), *map(books.TABLES.get, others))
        return Retrainer(books.model(), tables, (), print).attempt(len(later))

    others = "products", "customers"
    assert "On the latest 550 ratings" in attempt(books.EARLIER[:200]).comparison
    with pytest.raises(NeedrateError, match="none of the customers that were rated"):
        attempt([])


def test_thinned_ratings_stay_purchases_beside_the_rows_that_never_had_one(monkeypatch):
    def remember(tables, *_, **__):
        seen.append(tables.ratings.columns["stars"])
        return books.model()

    def lead(*_):
        return 3  # So that a half-life is chosen.

    seen, unrated = [], [row | {"stars": ""} for row in books.EARLIER[:500]]
    monkeypatch.setattr(successor, "train", remember)
    monkeypatch.setattr(Retrainer, "_lead", lead)
    tables = Tables(books.table(unrated + books.EARLIER), books.TABLES["products"])
    Retrainer(books.model(), tables, (), print).attempt(400)
    even, *_, thinned = seen
    assert (even.count(""), len(thinned)) == (500, len(tables.ratings) - 100)
    assert thinned.count("") > 500 and all(thinned[-20:])
