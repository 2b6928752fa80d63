import json
from datetime import UTC, datetime
from pathlib import Path

import pytest
from click.testing import CliRunner

from needrate.cli import needrate
from needrate.common.kinds import KINDS
from needrate.models import NeedrateError
from needrate.store.customers import CustomerStore
from needrate.store.facts import Fact, Tombstone
from needrate.store.products import ProductStore
from needrate.stream.kafka.producer import now_ms
from needrate.tables.table import Table
from needrate.tables.writer import write_table
from needrate.trainer.settings import Settings
from needrate.trainer.training import train
from support import books, grocer
from support.store import history, on_sale, stored

RATINGS = """Customer;Book;Stars;Time
007;b1;2;2025-03-01
007;B1;5.0;2025-03-02
7;b2;;2025-03-03
007;b3;0;2025-03-04
NULL;b3;4;2025-03-04
8;b4;1;
"""
CUSTOMERS = "customer,AGE,member,book\n007,34,yes,b9\n8,,no,\n"
PRODUCTS = "book,title,price,genres,available\nb1,One,9.5,Crime,0\nb900,New,12,Space,3\n"


@pytest.fixture
def run(registry, servers, tmp_path, monkeypatch):
    registry.publish(books.model())
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("NEEDRATE_REDIS", servers.redis)
    monkeypatch.setenv("NEEDRATE_KAFKA", servers.kafka)
    for name, text in {"r.csv": RATINGS, "c.csv": CUSTOMERS, "p.csv": PRODUCTS}.items():
        (tmp_path / name).write_text(text)

    def run(command, *arguments):
        words = [*command.split(), registry.name, *arguments]
        return CliRunner().invoke(needrate, words, catch_exceptions=False).output

    return run


def test_three_tables_are_loaded_once_and_all_that_is_odd_is_counted(run, registry):
    tables = "r.csv", "--customer-table=c.csv", "--product-table=p.csv", "--partial"
    said = run("load", *tables[1:])
    assert 'the model was not trained on, such as "b900": 1' in said
    said = run("load", *tables)
    for line in (
        'rows off the model\'s scale are left out, such as "0": 1',
        "rows with no customer are guests', and are left out: 1",
        "rows with no rating are stored as purchases: 1",
    ):
        assert line in said
    before = stored(registry)
    assert run("load", *tables).count("; 0 of them changed") == 3
    assert stored(registry) == before

    customers = CustomerStore(registry).recall(["007", "7", "8"])
    assert customers["007"].attributes == {"age": "34", "member": "yes", "customer.book": "b9"}
    assert history(customers["007"]) == {"b1": "5"}
    assert (history(customers["7"]), history(customers["8"])) == ({"b2": None}, {"b4": "1"})
    assert "2025-03-02 00:00:00  b1  5" in run("customer show", "007")


def stream(registry, product, age_ms=3_600_000, **values):
    facts = [Fact(now_ms() - age_ms, 3, "attribute", *named) for named in values.items()]
    ProductStore(registry).add({product: facts})


def products(*lacking, **columns):
    rows = [row | columns for row in books.TABLES["products"].to_dicts()]
    rows = [row for row in rows if row["book"] not in lacking]
    write_table(Path("all.csv"), list(rows[0]), rows)
    return "--product-table=all.csv"


def test_only_a_table_that_is_dated_later_overrides_an_update(run, registry):
    stream(registry, "b1", available=False)
    said = run("load", products(available="yes"))
    assert "b1" not in on_sale(registry)
    assert "streamed values that were left alone, as only --as-of can replace them: 1" in said
    assert "left alone: 1" in run("load", products(available="yes"), "--as-of=2h")
    assert "b1" not in on_sale(registry)
    run("load", products(available="yes"), "--as-of=30m")
    assert "b1" in on_sale(registry)


def test_a_dated_table_that_agrees_with_an_update_does_not_expose_it_to_an_old_copy(run, registry):
    stream(registry, "b1", stock=0)
    for stock, *as_of in (0, "--as-of=10m"), (5,), (5, "--as-of=20m"):
        Path("p.csv").write_text(f"book,stock\nb1,{stock}\n")
        run("load", "--product-table=p.csv", "--partial", *as_of)
        assert "b1" not in on_sale(registry)


def test_an_undated_table_counts_for_a_deleted_product_only_once_an_update_revives_it(
    run, registry
):
    Path("p.csv").write_text("book,stock\nb1,5\nb2,0\n")
    ProductStore(registry).add({name: [Tombstone(1000)] for name in ("b1", "b2")})
    stream(registry, "b2", price=3)
    assert "left alone: 1" in run("load", "--product-table=p.csv", "--partial")
    assert {"b1", "b2"}.isdisjoint(on_sale(registry))


def test_an_edit_wins_in_a_dated_table_of_ratings_that_have_no_times(run, registry):
    for stars, *as_of in (5,), (1, "--as-of=1h"):
        Path("r.csv").write_text(f"customer,book,stars\ne,b1,{stars}\n")
        run("load", "r.csv", *as_of)
    assert history(CustomerStore(registry).record("e")) == {"b1": "1"}


def test_a_padded_rating_is_its_digit(run, registry):
    Path("r.csv").write_text("customer,book,stars\ne,b1,04\n")
    run("load", "r.csv")
    assert history(CustomerStore(registry).record("e")) == {"b1": "4"}


def test_a_later_table_replaces_an_earlier_one(run, registry):
    def price():
        return ProductStore(registry).records(["b1"])["b1"].attributes["price"]

    for value, *as_of in ("9",), ("7",), ("8", "--as-of=2d"), ("5", "--as-of=1d"):
        run("load", products(price=value), *as_of)
        assert price() == value
    run("load", products(price="6"), "--as-of=3d")
    assert price() == "5"


@pytest.mark.parametrize(
    "dates", [[[], []], [["--as-of=5d"], ["--as-of=1d"]], [[], ["--as-of=1d"]]]
)
def test_a_later_exports_edits_win_though_the_reviews_keep_their_dates(run, registry, dates):
    for stars, as_of in zip(((5, 1), (1, 5)), dates, strict=True):
        rows = "".join(f"e,b{at},{given},2025-03-01\n" for at, given in enumerate(stars))
        Path("r.csv").write_text("customer,book,stars,time\n" + rows)
        run("load", "r.csv", *as_of)
    assert history(CustomerStore(registry).record("e")) == {"b0": "1", "b1": "5"}


def test_a_product_that_the_table_lacks_goes_off_sale_until_a_table_has_it(run, registry):
    everything = {row["book"] for row in books.TABLES["products"].to_dicts()} | {"b900"}
    stream(registry, "b2", price=3), stream(registry, "b3", stock=4)
    stream(registry, "b900", title="New")
    said = run("load", products("b1", "b2", "b3"))
    assert on_sale(registry) == everything - {"b1", "b2"}
    assert 'it lacks go off sale, such as "b1": 2' in said and "may be newer, such as" in said
    stream(registry, "b1", age_ms=0, price=9)
    assert "b1" not in on_sale(registry)
    run("load", products("b1", "b3"), "--as-of=1s")
    assert on_sale(registry) == everything - {"b1", "b3", "b900"}
    run("load", products("b4"), "--partial")
    assert on_sale(registry) == everything - {"b900"}


def test_a_table_that_would_take_most_products_off_sale_is_refused_unless_forced(run, registry):
    for table in "--product-table=p.csv", products(stock="0"):
        with pytest.raises(NeedrateError, match=r"would take 2.. of 240 products off sale"):
            run("load", table)
    assert stored(registry) == ({}, {}, {})
    run("load", "--product-table=p.csv", "--force")
    assert on_sale(registry) == {"b900"}


def test_a_tables_other_spelling_is_the_same_product(run, registry):
    Path("p.csv").write_text("book,available\nB13,no\n")
    run("load", "--product-table=p.csv", "--partial")
    assert {"b13", "B13"}.isdisjoint(on_sale(registry))
    Path("p.csv").write_text("book,available\nb14,no\nB14,yes\n")
    run("load", "--product-table=p.csv", "--partial")
    assert {"b14", "B14"} & on_sale(registry) == {"B14"}


def test_a_sell_out_that_is_stored_in_another_spelling_counts(run, registry):
    run("load", products())
    stream(registry, "B13", age_ms=0, available=False)
    assert {"b13", "B13"}.isdisjoint(on_sale(registry))


@pytest.mark.parametrize("given", [range(1, 11), [2, 4, 6, 8, 10], [1, 1.5, 2, 4.5, 5]])
def test_ratings_on_another_scale_are_refused(run, registry, given):
    rows = "".join(f"c{at},b1,{stars}\n" for at, stars in enumerate(given))
    Path("r.csv").write_text("customer,book,stars\n" + rows)
    with pytest.raises(NeedrateError, match=r"r\.csv.*on another scale than the model's 1, 2"):
        run("load", "r.csv")
    assert stored(registry) == ({}, {}, {})


def test_loading_again_does_not_bring_back_a_forgotten_customer(run):
    run("load", "r.csv", "--customer-table=c.csv")
    assert run("customer forget", "8").startswith('Forgot "8"')
    Path("c.csv").touch()  # As a copy of it would be.
    assert "as they were forgotten: 1" in run("load", "r.csv", "--customer-table=c.csv")
    held = json.loads(run("customer show", "8", "--json"))
    assert (held["attributes"], held["ratings"], bool(held["forgotten"])) == ([], [], True)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("r.csv", "who,book,stars\n1,b1,5\n", 'no column "customer".*--customer'),
        ("r.csv", "customer,book,stars\n1,b1,great\n", "one of the ratings 1, 2, 3, 4, 5"),
        ("c.csv", "customer,age\n1,30\n1,31\n", 'several rows for customer "1"'),
        ("p.csv", "book,available\nb1,maybe\n", 'row of "b1": "available" is "maybe"'),
    ],
)
def test_a_bad_table_is_named_and_nothing_is_written(run, registry, tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(NeedrateError, match=f"{name}.*{message}"):
        run("load", "r.csv", "--customer-table=c.csv", "--product-table=p.csv", "--partial")
    assert stored(registry) == ({}, {}, {})


ORDERS = """who,sku,event,invoice,units,when
17850.0,tea1,purchase,536365.0,2,2025-03-02
,tea2,purchase,536365.0,1,2025-03-02
17850.0,tea1,Looked,,,2025-03-01
17850.0,tea1,purchase,536399.0,-2,2025-03-03
17850.0,tea1,purchase,,1,2025-03-04
17850.0,tea1,purchase,,1,2025-03-04
17850.0,tea3,view_cart,,,2025-03-04
,jam1,purchase,536400.0,1,2025-03-05
"""


def test_orders_and_views_are_loaded_in_order_and_a_later_export_doubles_nothing(run, registry):
    registry.publish(grocer.model(), force=True)
    Path("orders.csv").write_text(ORDERS)
    Path("views.csv").write_text("who,sku,when\n17850,jam2,2025-03-06\ncookie,jam2,2025-03-06\n")
    said = run("load", "orders.csv", "views.csv")
    assert "guests', and are left out: 1" in said and "kept only briefly: 1" in said
    before = stored(registry)
    assert run("load", "orders.csv", "views.csv").count("; 0 of them changed") == 2
    assert stored(registry) == before

    header, *rows = ORDERS.splitlines()
    Path("orders.csv").write_text("\n".join([header, "17850,tea1,buy,,1,2025-03-07", *rows]))
    run("load", "orders.csv", "--as-of=1m")
    activity = CustomerStore(registry).recall(["17850"])["17850"].activity
    kinds = [KINDS[kind] for kind in activity.kinds]
    assert list(zip(kinds, activity.products, activity.orders, strict=True)) == [
        ("view", "tea1", ""),
        ("purchase", "tea1", "536365"),
        ("purchase", "tea2", "536365"),
        ("return", "tea1", "536399"),
        *[("purchase", "tea1", "")] * 2,
        ("view", "jam2", ""),
        ("purchase", "tea1", ""),
    ]
    assert activity.times[0] == datetime(2025, 3, 1, tzinfo=UTC).timestamp()


def test_orders_give_what_stays_the_same_for_a_customer_and_no_charges(run, registry):
    rows = [
        {"who": f"c{n}", "sku": f"p{(n + k) % 9}", "when": 1_750_000_000 + k}
        | {"country": ("UK", "France")[n % 2], "device": ("phone", "laptop")[k % 2]}
        for n in range(30)
        for k in range(4)
    ]
    settings = Settings(customer="who", product="sku", time="when")
    table = Table.from_dicts("orders", rows)
    registry.publish(train(table, settings, measure=False, choices=False), force=True)

    def load(*more):
        rows[:0] = more
        write_table(Path("orders.csv"), list(table.columns), Table.from_dicts("", rows).to_dicts())
        return run("load", "orders.csv")

    def countries():
        held = CustomerStore(registry).recall(["c0", "c1", "c2", "c3"])
        return [customer.attributes["country"] for customer in held.values()]

    said = load(rows[0] | {"sku": "Postage"})
    assert "charges, and no products, are left out: 1" in said and "that are new" not in said
    held = CustomerStore(registry).recall(["c0"])["c0"]
    assert (held.attributes, len(held.activity)) == ({"country": "UK"}, 4)
    assert "; 0 of them changed" in load()

    Path("c.csv").write_text("who,country\nc1,France\n")
    run("load", "--customer-table=c.csv", "--as-of=2020-01-01")
    CustomerStore(registry).add({"c2": [Fact(5, 1, "attribute", "country", "Peru", 7)]})
    moved = {"sku": "p1", "when": 1_760_000_000, "country": "Spain"}
    load(*(moved | {"who": who} for who in ("c0", "c1", "c2")))
    assert countries() == ["Spain", "France", "Peru", "France"]
