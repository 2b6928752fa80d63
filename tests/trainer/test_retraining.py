import pytest

from needrate.models import NeedrateError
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
