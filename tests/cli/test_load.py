import json
import os
from pathlib import Path

import pytest
from click.testing import CliRunner

from needrate.cli import needrate
from needrate.models import NeedrateError
from needrate.store.customers import CustomerStore
from needrate.store.products import ProductStore
from needrate.store.records import Fact
from needrate.stream.kafka.producer import now_ms
from support import books
from support.store import history, stored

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
    for name, text in {"r.csv": RATINGS, "c.csv": CUSTOMERS, "p.csv": PRODUCTS}.items():
        (tmp_path / name).write_text(text)

    def run(command, *arguments):
        words = [*command.split(), registry.name, *arguments]
        return CliRunner().invoke(needrate, words, catch_exceptions=False).output

    return run


def test_three_tables_are_loaded_once_and_all_that_is_odd_is_counted(run, registry):
    tables = "r.csv", "--customer-table=c.csv", "--product-table=p.csv"
    said = run("load", "--customer-table=c.csv", "--product-table=p.csv")
    assert 'the model was not trained on, such as "b900": 1' in said
    said = run("load", *tables)
    for line in (
        'rows off the model\'s scale are left out, such as "0": 1',
        "rows with no id are left out: 1",
        "rows with no rating are stored as purchases: 1",
    ):
        assert line in said
    before = stored(registry)
    assert run("load", *tables).count("; 0 of them changed") == 3
    assert stored(registry) == before

    customers = CustomerStore(registry).recall(["007", "7", "8"])
    assert customers["007"].attributes == {"age": "34", "member": "yes", "customer.book": "b9"}
    assert history(customers["007"]) == {"b1": "2", "B1": "5"}
    assert (history(customers["7"]), history(customers["8"])) == ({"b2": None}, {"b4": "1"})
    assert "2025-03-01 00:00:00  b1  2" in run("customer show", "007")


def test_an_export_wins_over_older_updates_and_loses_to_newer_ones(run, registry):
    store, hour = ProductStore(registry), 3_600_000

    def price():
        return store.records(["b1"])["b1"].attributes["price"]

    store.add({"b1": [Fact(now_ms() - hour, 0, "attribute", "price", 20)]})
    run("load", "--product-table=p.csv", "--as-of=2h")
    assert price() == 20
    os.utime("p.csv", (0, now_ms() / 1000 - 4000))
    run("load", "--product-table=p.csv")
    assert price() == 20
    os.utime("p.csv")
    run("load", "--product-table=p.csv")
    assert price() == "9.5"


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
        ("r.csv", "user,book,stars\n1,b1,5\n", 'no column "customer".*--customer'),
        ("r.csv", "customer,book,stars\n1,b1,great\n", "one of the ratings 1, 2, 3, 4, 5"),
        ("c.csv", "customer,age\n1,30\n1,31\n", 'several rows for customer "1"'),
        ("p.csv", "book,available\nb1,maybe\n", 'row of "b1": "available" is "maybe"'),
    ],
)
def test_a_bad_table_is_named_and_nothing_is_written(run, registry, tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(NeedrateError, match=f"{name}.*{message}"):
        run("load", "r.csv", "--customer-table=c.csv", "--product-table=p.csv")
    assert stored(registry) == ({}, {}, {})
