"""Each kind of list must make sense in a synthetic clothes shop."""

import random
from functools import cache

import pytest

from needrate.models import Model
from needrate.recommend.catalogue import Listing
from needrate.tables.table import Table
from needrate.trainer.dataset.sources import Tables
from needrate.trainer.settings import Settings
from needrate.trainer.training import train

DAY, START = 86_400, 1_750_000_000
COLOURS, SIZES = ("red", "blue", "green", "black"), "SMMML"
PARTNERS = {"shirt": "tie", "boots": "polish", "coat": "scarf"}


def lines():
    draw = random.Random(0)
    for customer in range(700):
        size, day = draw.choice(SIZES), draw.randrange(200)
        for visit, main in enumerate(draw.sample([*PARTNERS], 2)):
            parents = [f"{draw.choice(COLOURS)} {name}" for name in (main, PARTNERS[main])]
            parents += ["wool socks"] * (customer % 2) + ["sun hat"] * (day > 185)
            shared = {"who": customer, "order": f"{customer}-{visit}"}
            shared["when"] = START + DAY * min(day + 10 * visit, 200)
            for parent in parents:
                sku = f"{parent}-{size}"
                yield shared | {"sku": sku, "style": parent, "product_name": f"{parent} {size}"}


@cache
def shop():
    roles = {"customer": "who", "product": "sku", "order": "order", "time": "when"}
    rows = list(lines())
    products = {row["sku"]: {"sku": row["sku"], "title": row.pop("product_name")} for row in rows}
    tables = Tables(
        Table.from_dicts("orders", rows), Table.from_dicts("products", [*products.values()])
    )
    model = train(tables, Settings(**roles, parent="style"), measure=False)
    loaded = Model.from_json(model.to_json(), "a copy")
    assert loaded.digest == model.digest
    return loaded


def listed(model=None, **asked):
    (answer,) = (model or shop()).predict([{}], **asked)
    for each in answer["predictions"]:
        assert sum(why["effect"] for why in each["why"]) == pytest.approx(each["score"], abs=1e-3)
    return {each["product"]: each["why"][0]["text"] for each in answer["predictions"]}


def bought(*products, day=150):
    return [{"product": name, "kind": "purchase", "time": START + day * DAY} for name in products]


def test_together_completes_an_order_and_similar_stands_in():
    together = listed(list="together", anchors=["red boots-S"], top=6)
    polishes = {name: why for name, why in together.items() if "polish" in name}
    assert len(polishes) == 4 and set(polishes.values()) == {"Often bought with red boots S"}
    similar = listed(list="similar", anchors=["red boots-S"], top=3)
    assert all(("boots" in name) != ("red" in name) for name in similar)  # A word each.
    assert set(similar.values()) == {"Similar to red boots S"}


def test_a_new_product_has_similar_ones_and_joins_its_parent_at_once():
    new = {"n1": {"title": "Pink Coat"}, "n2": {"title": "Wool Socks XL", "style": "wool socks"}}
    today = {name: Listing(attributes) for name, attributes in new.items()}
    today |= {f"wool socks-{size}": Listing({}, available=False) for size in SIZES}
    model = shop().updated(today)
    assert all("coat" in name for name in listed(model, list="similar", anchors=["n1"], top=4))
    assert listed(model, list="bestsellers", top=1) == {"n2": "A bestseller"}


def test_trending_and_bestsellers_differ():
    assert listed(list="bestsellers", top=1) == {"wool socks-M": "A bestseller"}
    assert listed(list="trending", top=1) == {"sun hat-M": "Popular this week"}


def test_again_holds_only_what_is_bought_again_and_in_their_size():
    past = bought("wool socks-L", "red coat-L")
    assert listed(list="again", activity=past) == {"wool socks-L": "You bought this before"}
    assert listed(list="again") == {}


def test_a_list_has_one_variant_of_each_parent_and_one_that_is_in_stock():
    model = shop().updated({"red tie-M": Listing({}, available=False)})
    names = list(listed(model, activity=bought("red shirt-S"), top=100))
    parents = [name.partition("-")[0] for name in names]
    assert len(set(parents)) == len(parents) == 25 and "red shirt" not in parents
    assert "red tie" in parents and "red tie-M" not in names and "blue tie-M" in names


@pytest.mark.parametrize("kind", ["similar", "together"])
def test_with_no_known_anchor_a_list_goes_by_popularity(kind):
    found = listed(list=kind, anchors=["postage"], top=5)
    assert len(found) == 5 and not any(" with " in why or " to " in why for why in found.values())
