"""Each pattern that is put into a synthetic shop must come out in its lists."""

import random
from functools import cache
from itertools import accumulate

import pytest

from needrate.models import Model
from needrate.tables.table import Table
from needrate.trainer.dataset.sources import Tables
from needrate.trainer.settings import Settings
from needrate.trainer.training import train

DAY, START = 86_400, 1_750_000_000
HOBBIES = "garden", "chess", "sailing", "pottery"
GOODS = [f"{hobby}{number}" for hobby in HOBBIES for number in range(60)]
OTHERS = ["printer", "ink", "torch", "battery", "coffee", "lantern", "skis"]
ROLES = {"customer": "who", "product": "sku", "order": "order", "time": "when"}


def orders():
    draw = random.Random(0)
    for customer in range(900):
        hobby, country = HOBBIES[customer % 4], draw.choice(["Norway", "Spain", "Spain"])
        unbought = draw.sample([f"{hobby}{number}" for number in range(55)], 6)
        drinks_coffee, has_printer = draw.random() < 0.3, False
        days = accumulate([draw.randrange(300), draw.randrange(1, 30), draw.randrange(1, 30)])
        for visit, day in enumerate(day for day in days if day < 300):
            basket = unbought[2 * visit : 2 * visit + 2] + ["coffee"] * drinks_coffee
            basket += ["ink"] * has_printer
            has_printer = visit == 1 and draw.random() < 0.3
            basket += ["printer"] * has_printer
            basket += ["torch", "battery"] * (visit == 0 and draw.random() < 0.15)
            basket += ["lantern"] * (day > 255 and draw.random() < 0.6)
            basket += ["skis"] * (visit == 0 and country == "Norway")
            shared = {"who": f"c{customer}", "order": f"{customer}-{visit}", "country": country}
            yield from (shared | {"sku": sku, "when": START + day * DAY} for sku in basket)


def trained(rows, products=None, **settings):
    products = products and Table.from_dicts("synthetic products", products)
    tables = Tables(Table.from_dicts("synthetic orders", rows), products)
    return train(tables, Settings(**settings), measure=False)


def shop_of(rows):
    titles = {sku: f"{sku.rstrip('0123456789')} item {sku}" for sku in GOODS}
    products = [{"sku": sku, "title": titles.get(sku, sku)} for sku in GOODS + OTHERS]
    return trained(rows, products, **ROLES)


@cache
def shop():
    return shop_of(list(orders()))


def bought(*products):
    return [{"product": product, "kind": "purchase"} for product in products]


def listed(activity, model=None, profile=None, **asked):
    (answer,) = (model or shop()).predict([profile or {}], activity=activity, **asked)
    return {each["product"]: each["why"][0]["text"] for each in answer["predictions"]}


def test_it_lists_what_the_same_customers_chose():
    found = listed(bought("chess1", "chess2"))
    assert sum(product.startswith("chess") for product in found) >= 6
    assert not any(product.startswith(("garden", "sailing", "pottery")) for product in found)
    assert {why for product, why in found.items() if "chess" in product} <= {
        "Because you bought chess item chess1",
        "Because you bought chess item chess2",
    }


def test_it_lists_what_comes_next():
    assert listed(bought("printer"), top=1) == {"ink": "Because you bought printer"}


def test_a_view_brings_what_shares_an_order_although_training_saw_no_view():
    past = bought(*(f"chess{number}" for number in range(6)))
    assert "battery" not in listed(past)
    assert listed([*past, "torch"])["battery"] == "Because you viewed torch"


def test_only_what_others_buy_again_is_listed_again():
    past = bought("coffee", "chess1")
    assert listed(past, top=1) == {"coffee": "You bought this before"}
    assert "chess1" not in listed(past, top=100)
    assert "coffee" not in listed(past, top=100, repeats=False)


def test_a_new_visitor_gets_what_sells_now_and_what_their_group_chooses():
    in_spain, in_norway = (listed([], profile={"country": c}, top=4) for c in ("Spain", "Norway"))
    assert in_spain["lantern"] == "Popular this week"
    spain, norway = shop().predict([{"country": "Spain"}, {"country": "Norway"}], product="skis")
    assert norway["predictions"][0]["interest"] > 3 * spain["predictions"][0]["interest"]
    assert in_norway["skis"] == "Popular with customers like you (country = Norway)"


@pytest.mark.parametrize("hobby", HOBBIES)
def test_a_product_that_never_sold_is_ranked_by_its_words(hobby):
    unsold = [f"{each}57" for each in HOBBIES]
    assert list(listed(bought(f"{hobby}1"), products=unsold, top=1)) == [f"{hobby}57"]


def test_held_back_lists_beat_the_baselines():
    lists = shop().document.training.lists
    assert lists.ndcg.keys() == {"needrate", "bestsellers", "their own most bought"}
    assert all("better" in lists.lead(name) or "times" in lists.lead(name) for name in lists.errors)


def test_neither_the_order_of_rows_nor_a_flooding_id_changes_a_list():
    draw, rows = random.Random(1), list(orders())
    for number in range(10_000):
        sku = draw.choice(GOODS) if number % 2 else ("chess1", "pottery54")[number // 2 % 2]
        late = START + 9000 * DAY + number
        rows.append({"who": "bot", "order": f"x{number // 4}", "sku": sku, "when": late})
    draw.shuffle(rows)
    flooded = shop_of(rows)
    (note,) = (note for note in flooded.document.training.notes if "far more" in note)
    assert "left out: 1, with 10,000 rows" in note
    for past in [], bought("chess1"), bought("garden3", "coffee"), ["pottery2"]:
        assert list(listed(past, flooded)) == list(listed(past))


def test_an_id_under_the_flood_limit_counts_about_once():
    pair = "chess1", "pottery54"
    pushed = [
        {
            "who": "bot",
            "order": f"x{n // 2}",
            "sku": pair[n % 2],
            "when": START + 299 * DAY + n // 2,
        }
        for n in range(900)
    ]
    model = shop_of([*orders(), *pushed])
    assert "pottery54" not in listed(bought("chess1"), model, top=30)
    assert not listed([], model, top=6).keys() & set(pair)


def test_a_saved_model_gives_the_same_lists():
    loaded = Model.from_json(shop().to_json(), "a copy")
    assert loaded.digest == shop().digest
    assert loaded.predict([{}], activity=["torch"]) == shop().predict([{}], activity=["torch"])


def test_guests_alone_teach_what_goes_together():
    rows = [{"order": row["order"], "sku": row["sku"]} for row in orders()]
    model = trained(rows, product="sku", order="order")
    assert listed(bought("torch"), model, top=1) == {"battery": "Because you bought torch"}


def small_shop():
    """In each hobby, the first product has about a seventh of the sales. No customer is new
    in the last weeks.
    """
    draw = random.Random(0)
    for customer in range(400):
        day = draw.randrange(200)
        for visit in range(draw.randint(1, 4)):
            day += draw.randint(1, 20)
            shared = {"who": customer, "order": f"{customer}-{visit}", "when": START + day * DAY}
            numbers = {int(40 * draw.random() ** 2) for _ in range(3)}
            yield from (shared | {"sku": f"{HOBBIES[customer % 4]}{n}"} for n in sorted(numbers))


@pytest.mark.parametrize("times", [{}, {"time": None, "ignore": ("when",)}], ids=["times", "none"])
def test_in_a_small_shop_a_new_visitor_gets_the_bestsellers(times):
    model = trained(list(small_shop()), **ROLES | times)
    (answer,) = model.predict([{}], products=[f"{hobby}0" for hobby in HOBBIES])
    assert sum(each["interest"] for each in answer["predictions"]) > 0.1


def test_the_note_on_roles_gives_no_weight_that_was_not_fitted():
    rows = [row | {"kind": "purchase"} for row in small_shop()]
    rows += [row | {"kind": "view", "order": ""} for row in rows[::3]]
    rows += [row | {"kind": "cart", "order": ""} for row in rows[:5]]
    *_, note = trained(rows, kind="kind", **ROLES).document.training.notes
    assert "counts 1, a view" in note
    assert "cart" not in note


def test_without_times_a_view_counts_by_what_it_foretold():
    """Carts are in the customer's own hobby, and views are in any."""
    draw, rows = random.Random(2), []
    for customer in range(700):
        suited = draw.sample(GOODS[customer % 4 * 60 :][:60], 4)
        kinds = ["purchase", "purchase", "cart", "cart", "view", "view"]
        for sku, kind in zip(suited + draw.sample(GOODS, 2), kinds, strict=True):
            rows.append({"who": customer, "sku": sku, "kind": kind})
    model = trained(rows, customer="who", product="sku", kind="kind")
    roles = model.document.choices.roles
    assert roles["cart"] > 3 * roles.get("view", 0)
    found = listed([{"product": "chess1", "kind": "cart"}, "garden1"], model)
    assert sum(product.startswith("chess") for product in found) >= 7


def test_three_good_ratings_do_not_put_a_product_in_every_list(brief_search):
    draw = random.Random(3)
    rows = [row | {"stars": draw.choice("3455")} for row in orders() if row["sku"] in GOODS]
    rows += [row | {"sku": "mask", "stars": "5"} for row in rows[:18:6]]
    model = trained(rows, rating="stars", **ROLES)
    assert not any("mask" in listed(bought(f"{hobby}9"), model) for hobby in HOBBIES)


@pytest.mark.parametrize("time", [None, "when"])
@pytest.mark.parametrize(
    "lines",
    [
        "a x purchase",
        "a x return",
        "a x dislike",
        "a x view, b x view",
        "a x purchase, a y purchase",
        "a x purchase, a x return, b y view",
        "a x purchase, a y purchase, b x purchase, b y cart, c z purchase",
    ],
)
def test_the_smallest_logs_train_and_answer(lines, time):
    rows = [
        dict(zip(("who", "sku", "kind"), line.split(), strict=True), when=START + at * DAY)
        for at, line in enumerate(lines.split(","))
    ]
    model = trained(rows, customer="who", product="sku", kind="kind", time=time)
    (answer,) = model.predict([{}], activity=["x"])
    assert sum(each["interest"] for each in answer["predictions"]) == pytest.approx(1, abs=1e-4)


def test_one_late_order_makes_no_trend_and_a_new_visitor_gets_products_that_have_sold():
    unsold = [f"{hobby}{number}" for hobby in HOBBIES for number in range(55, 60)]
    late = [{"who": "x", "order": "x", "sku": sku, "when": START + 299 * DAY} for sku in unsold[:5]]
    model = shop_of([*orders(), *late])
    assert not model.document.choices.sales["trend"][model.catalogue.lookup.codes(unsold)].any()
    first = list(listed([], model, top=20))
    assert not set(first[:7]) & set(unsold[:5]) and not set(first) & set(unsold[5:])


def test_selling_lately_never_counts_against_a_product_for_a_new_visitor():
    always, no_past = map(shop().document.choices.popularity.get, ("always", "no past"))
    for trend in "short trend", "trend", "long trend":
        assert always.get(trend, 0) + no_past.get(trend, 0) > -1e-3
