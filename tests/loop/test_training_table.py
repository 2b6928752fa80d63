"""`collect` and the monitor, against a slow and obvious statement of the join."""

import time
from functools import cache

from hypothesis import given, settings
from hypothesis import strategies as st

from needrate.events.decoding.mapping import FieldMapping
from needrate.events.interactions import Interaction
from needrate.events.types import ProfileEvent
from needrate.loop.table_builder import TableBuilder
from needrate.loop.training_tables import merged
from needrate.rollout.counts import UNIT
from needrate.rollout.customer_record import Customer, Rated, Served
from needrate.sandbox import laptops
from needrate.trainer.dataset.sources import Tables
from needrate.trainer.settings import Settings
from needrate.trainer.training import train
from support import books, paper

PRODUCTS = ["everyday", "featherweight", "powerhouse"]

# Few timestamps, so that ties are common. An event's offset is its place in its list.
TIMES = st.integers(0, 6).map(lambda step: step * 200_000)
VISITS = st.lists(
    st.tuples(TIMES, st.lists(st.sampled_from(PRODUCTS), unique=True)), min_size=1, max_size=8
)
RATINGS = st.lists(
    st.tuples(TIMES, st.sampled_from([*PRODUCTS, ""]), st.sampled_from(["Good", "Poor"])),
    max_size=8,
)


@cache
def model():
    roles = Settings(rating="Rating", product="Laptop", satisfied=("Good",))
    return train(laptops.ratings(300, seed=0), roles, measure=False)


def reference(visits, ratings):
    """By visit's offset and product, the label. The latest rating comes last."""
    joined = {}
    for rated_at, product, label in sorted(ratings, key=lambda rating: rating[0]):
        earlier = [(at, n, shown) for n, (at, shown) in enumerate(visits) if at <= rated_at]
        earlier = sorted(visit for visit in earlier if visit[2])
        if not product and earlier and len(earlier[-1][2]) == 1:
            (product,) = earlier[-1][2]
        soon = [
            (at, n)
            for n, (at, own) in enumerate(visits)
            if product in own and at <= rated_at + 300_000
        ]
        about = [n for _, n, shown in earlier if product in shown]
        if about := about or [n for _, n in sorted(soon)[:1]]:
            joined.pop((about[-1], product), None)
            joined[about[-1], product] = label
    return joined


def collected(model, visits, ratings):
    """Each visit's profile holds its offset, as the age."""
    feedback = [
        Interaction("c", product, "rating", at, n, label)
        for n, (at, product, label) in enumerate(ratings)
    ]
    table = TableBuilder(model, feedback)
    for n, (at, products) in enumerate(visits):
        table.add_visit("c", (at, n), ProfileEvent({"Age": n}, products=products))
    return table.build()


def joined_by_collect(visits, ratings):
    table = collected(model(), visits, ratings)
    assert len(table.rows) + table.left_out.total() == len(ratings)
    return [((int(row["Age"]), row["Laptop"]), row["Rating"]) for row in table.rows]


def good(offset):
    """A probability for each visit, so that the Brier score tells which one was joined."""
    return (offset + 1) / 11


@settings(max_examples=500)
@given(VISITS, RATINGS)
def test_collect_writes_the_rows_of_the_reference_and_accounts_for_the_rest(visits, ratings):
    assert sorted(joined_by_collect(visits, ratings)) == sorted(reference(visits, ratings).items())


@settings(max_examples=500)
@given(VISITS, RATINGS)
def test_the_monitor_counts_the_latest_row_that_collect_writes_for_each_product(visits, ratings):
    customer = Customer(exact_ids=True)
    for n, (at, products) in enumerate(visits):
        for product in products:
            customer.serve("live", product, Served(at, n, True, {"Good": good(n)}))
    for n, (at, product, label) in enumerate(ratings):
        customer.rate(product, Rated(at, n, label.lower()))
    counts = customer.counts({"good"}, window_ms=10**7)

    # A record has room for only the latest rating that names no product.
    unnamed = sorted((at, n) for n, (at, product, _) in enumerate(ratings) if not product)
    kept = [one for n, one in enumerate(ratings) if (one[0], n) not in unnamed[:-1]]
    rows = dict(joined_by_collect(visits, kept))
    latest = {product: (n, rows[n, product] == "Good") for n, product in reference(visits, kept)}
    assert counts.get("live:ratings", 0) == len(latest) == len({product for _, product in rows})
    assert counts.get("live:rightly recommended", 0) == sum(hit for _, hit in latest.values())
    brier = sum((good(n) - hit) ** 2 for n, hit in latest.values()) / max(len(latest), 1)
    assert abs(counts.get("live:brier", 0) - brier * UNIT) <= 0.501


def test_a_model_without_products_needs_no_product_after_a_ranking():
    for products in None, [], ["a", "b"]:
        table = collected(paper.model(), [(1, ["c"]), (2, products)], [(3, "", "Good")])
        assert [(row["Age"], row["Rating"]) for row in table.rows] == [("1", "Good")]


def test_one_customer_with_twenty_thousand_events_takes_seconds_not_minutes():
    visits = [(2 * n, [f"product {n % 1000}"]) for n in range(10_000)]
    ratings = [(2 * n + 1, "", "Good") for n in range(10_000)]
    trained, start = model(), time.process_time()
    assert len(collected(trained, visits, ratings).rows) == 10_000
    assert time.process_time() - start < 10


def test_a_flat_visits_columns_may_have_the_names_of_fields_that_it_does_not_use():
    mapping = FieldMapping({"profile": ["."], "order": ["invoice"]})
    table = TableBuilder(model(), [Interaction("c", "everyday", "rating", 2, 0, "Good")], mapping)
    columns = {"activity": "running", "kind": "member", "order": "asc"}
    table.add_visit("c", (1, 0), ProfileEvent(columns | {"top": 3, "invoice": 7}))
    (row,) = table.build().rows
    assert columns.items() <= row.items() and row.keys().isdisjoint({"top", "invoice"})


def test_a_collected_rating_replaces_the_exported_one_and_no_purchase():
    pair = {"customer": "c", "book": "b1"}
    exported = books.table([pair | {"stars": "", "time": "1"}, pair | {"stars": "2", "time": "2"}])
    tables = Tables(exported, books.TABLES["products"], books.TABLES["customers"])
    collected = books.table([pair | {"stars": "5", "time": "3"}])
    whole, doubles = merged(books.model(), tables, collected, "time")
    assert (whole.ratings.columns["stars"], doubles) == (["", "5"], 1)
