"""The synthetic bookshop's ratings, and models that are trained on most of them."""

from functools import cache

from needrate.sandbox import bookshop
from needrate.tables.table import Table
from needrate.trainer.dataset.sources import Tables
from needrate.trainer.settings import Settings
from needrate.trainer.training import train

TABLES = bookshop.tables(4000, seed=1)
EARLIER, LATER = (TABLES["ratings"].to_dicts()[part] for part in (slice(3200), slice(3200, None)))


def table(rows):
    return Table.from_dicts("synthetic ratings", rows)


def trained(rows, **chosen):
    tables = Tables(table(rows), TABLES["products"], TABLES["customers"])
    usual = {"rating": "stars", "product": "book", "customer": "customer", "time": "time"}
    return train(
        tables, Settings(**usual, tags=("genres",), max_experts=3, **chosen), measure=False
    )


@cache
def model():
    return trained(EARLIER)


def histories(rows):
    """By customer."""
    found = {}
    for row in rows:
        found.setdefault(row["customer"], {})[row["book"]] = row["stars"]
    return found


def predictions(model, earlier, later):
    """One for each of the later rows, through the public interface."""
    people = {row["customer"]: row for row in TABLES["customers"].to_dicts()}
    profiles, past = [people[row["customer"]] | row for row in later], histories(earlier)
    answers = model.predict(profiles, history=[past.get(row["customer"]) for row in later])
    return [answer["predictions"][0] for answer in answers]
