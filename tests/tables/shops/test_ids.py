import shlex

import pytest

from needrate.tables.shops.exports import Exports
from needrate.tables.table import Table
from support import exports as shop
from support.pipeline import run

ROLES = {"product": "sku", "customer": "who"}


def table(name, **columns):
    return Table(name, {column: list(map(str, cells)) for column, cells in columns.items()})


def test_each_table_may_have_its_own_name_for_an_id_or_the_time():
    orders = table("orders", sku="abc", who=["x@a", "y@a", "z@a"], placed=[1, 2, 3])
    reviews = table("reviews", thing="ab", author=["y@a", "z@a"], review_date=[4, 5])
    products, customers = table("p", code="abcd", size="aaab"), table("c", login=["x@a", "z@a"])
    logs, *others = Exports(ROLES | {"time": "placed"}).read([orders, reviews], products, customers)
    assert [list(one.columns) for one in (logs[1], *others)] == [
        ["sku", "who", "placed"],
        ["sku", "size"],
        ["who"],
    ]
    assert '"thing" is taken for --product "sku"' in logs[1].notes


def test_numbers_that_happen_to_be_ids_are_not_taken_for_them():
    orders = table("orders", sku=[1, 2, 3], who="xyz")
    _, products, _ = Exports(ROLES).read([orders], table("p", pack=[1, 2, 3], label="abc"))
    assert list(products.columns) == ["pack", "label"]


def test_a_name_that_no_table_has_is_not_guessed_at():
    orders = table("orders", sku="abc", customer_id="xyz")
    assert Exports(ROLES).read([orders])[0] == [orders]


@pytest.mark.parametrize(
    ("name", "rows", "products", "is_for_guests"),
    [
        ("0", 25, 10, True),
        ("guest@example.com", 5000, 10, True),
        ("4711", 60, 10, True),
        ("0", 4, 4, False),
        ("4711", 25, 10, False),
        ("4711", 60, 1, False),
        ("4711", 5000, 10, False),
    ],
)
def test_an_id_with_an_implausible_share_stands_for_guests(name, rows, products, is_for_guests):
    who = [name] * rows + [f"c{at % 20}" for at in range(120)]
    orders = table("orders", sku=[at % products for at in range(len(who))], who=who)
    (read,), _, _ = Exports(ROLES).read([orders])
    assert read.columns["who"].count("") == rows * is_for_guests
    assert any(f'"{name}" has {rows:,} of' in note for note in read.notes) == is_for_guests


def test_with_no_options_train_gives_a_command_that_works(tmp_path):
    shop.write(tmp_path / "orders export.csv", shop.woocommerce_orders("cells"))
    shop.write(tmp_path / "products.csv", shop.woocommerce_products())
    refused = run("train", "orders export.csv", "--product-table", "products.csv", cwd=tmp_path)
    command = refused.stderr.strip().splitlines()[-1].strip()
    assert refused.returncode == 1 and command == (
        "needrate train 'orders export.csv' --product-table products.csv --product line_items.sku"
        " --customer customer_id --order order_id --time order_date --quantity line_items.quantity"
    )
    done = run(*shlex.split(command)[1:], cwd=tmp_path)
    assert "Choices among 12 products" in done.stdout
    assert done.stderr.startswith('warning: the "customer_id" "0" has 40 of')


@pytest.mark.parametrize("twin", ["cafe\u0301", "\uff43af\xe9"])
def test_an_ids_width_and_the_encoding_of_its_accents_make_no_second_product(twin):
    orders = table("o", sku=["caf\xe9", "caf\xe9", twin], who="xyz", Description=["Mug"] * 3)
    assert Exports(ROLES).read([orders])[0][0].columns["sku"] == ["caf\xe9"] * 3


def test_ids_that_differ_only_in_case_are_one_product_if_they_have_one_title():
    titles = ["Mug", "Mug", "MUG", "Cup", "Pot"]
    orders = table("o", sku=["1A", "1A", "1a", "aB", "Ab"], who="vwxyz", Description=titles)
    assert Exports(ROLES).read([orders])[0][0].columns["sku"] == ["1A", "1A", "1A", "aB", "Ab"]
