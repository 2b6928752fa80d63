import numpy as np
import pytest

from needrate.common.kinds import KINDS
from needrate.models import Model, NeedrateError
from needrate.recommend.catalogue import Listing
from needrate.tables.charges import is_charge
from needrate.tables.table import Table
from needrate.trainer.dataset import inference
from needrate.trainer.dataset.known_log import KnownLog
from needrate.trainer.dataset.preparation import prepare
from needrate.trainer.dataset.sources import Tables, stacked
from needrate.trainer.settings import Settings
from needrate.trainer.training import train

IDS = {"customer": "who", "product": "item"}


def table(text, source="orders.csv"):
    header, *rows = (line.split(",") for line in text.split())
    return Table.from_columns(source, zip(header, zip(*rows, strict=True), strict=True))


def prepared(rows, products=None, customers=None, **settings):
    rows = rows if isinstance(rows, Table) else Table.from_dicts("orders.csv", rows)
    return prepare(Tables(rows, products, customers), Settings(**IDS | settings), bins=8)


def trained(rows, **settings):
    table = Table.from_dicts("orders.csv", rows)
    return train(table, Settings(**IDS | settings), measure=False, choices=False)


def lines(result):
    log, ids = result.log, result.catalogue.ids
    columns = log.customers, log.products, log.kinds
    return [f"{who} {ids[item]} {KINDS[kind]}" for who, item, kind in zip(*columns, strict=True)]


def purchases(customers=100, products=30):
    """Each customer buys six products."""
    return [
        {"who": f"c{n}", "item": f"p{(n + 7 * k) % products}", "town": "ab"[n % 2], "at": n + k}
        for n in range(customers)
        for k in range(6)
    ]


def with_returns(rows):
    """Most who buy p0, p1 or p2 return it."""
    returned = [row for row in rows if row["item"] in ("p0", "p1", "p2") and row["at"] % 10]
    return rows + [row | {"kind": "return"} for row in returned]


def test_every_row_is_kept_and_a_guest_counts_by_their_order():
    text = "who,item,no a,x,1 a,x,2 ,y,2 ,x,3 ,y,3 ,y, ,y, b,,4 b,y,1"
    result = prepared(table(text), order="no")
    log = result.log
    assert [line[:3] for line in lines(result)] == [
        *("0 x", "0 x", "0 y"),  # Only its first line names the customer of order 2.
        *("2 x", "2 y", "3 y", "4 y", "1 y"),
    ]
    assert log.is_guest.tolist() == [False, False, True, True, True]
    first, second, same, guest, same_guest, *none, other = log.orders.tolist()
    assert (second, guest, none) == (same, same_guest, [-1, -1])
    assert len({first, second, guest, other}) == 4
    assert "rows with no product are left out: 1" in result.notes
    assert [attribute.name for attribute in result.examples.attributes] == ["item"]


def test_a_customers_draw_depends_on_their_id_alone():
    few, more = (prepared(table(f"who,item {rows}")).log for rows in ("b,x", "a,x b,x"))
    assert few.draws[0] == more.draws[1] != more.draws[0]


def test_orders_views_and_reviews_come_as_tables_with_different_columns():
    tables = [
        table("who,item,no,n a,x,1,2 a,y,1,1 a,y,2,-1"),
        table("Who,item b,x b,y", "views.csv"),
        table("who,item,stars a,x,5 b,z,1 b,x,?? b,y,9", "reviews.csv"),
    ]
    whole = stacked(tables, "stars", ["item", "who", "no"])
    result = prepared(whole, order="no", quantity="n", rating="stars", scale=("1", "5"))
    slip = prepared(whole, kind_means={"views": "cart", "veiws.csv": "view"}).notes
    assert [note for note in slip if "warning: no" in note] == [
        "warning: no row's kind and no table is named in --kind-means veiws.csv=view"
    ]
    assert lines(result)[2:6] == ["0 y return", "1 x view", "1 y view", "0 x purchase"]
    assert result.log.ratings.tolist() == [-1] * 5 + [1, 0, -1, -1]
    assert result.examples.ratings.tolist() == [1, 0]
    assert "rows off the scale count as not rated: 1" in result.notes
    with pytest.raises(NeedrateError, match=r'no column "who" or "no".*--product-table'):
        stacked([*tables, table("item,price x,1")], "stars", ["item", "who", "no"])


def test_an_export_gives_titles_prices_and_profiles_and_its_charges_are_left_out(monkeypatch):
    monkeypatch.setattr(inference, "_MOST_UNRATED", 300)
    rows = [
        row | {"Description": f"Mug {row['item']}", "paid": f"£{row['item'][1:]}.50"}
        for row in purchases()
    ]
    rows[0] |= {"Description": "damaged", "paid": "£99.00"}
    rows[-1] |= {"item": "rare", "Description": "Rare jug", "paid": "£7.00", "town": "Tiny"}
    rows += [{"who": "c1", "item": "P", "Description": "POSTAGE", "paid": "£5.00"}]
    result = prepared(rows, price="paid", time="at")
    catalogue, log = result.catalogue, result.log
    cells = zip(catalogue.titles, catalogue.columns["paid"], strict=True)
    described = dict(zip(catalogue.ids, cells, strict=True))
    assert (described["p0"], described["rare"]) == (("Mug p0", "0.5"), ("Rare jug", "7"))
    assert "P" not in described and any('"P" (POSTAGE)' in note for note in result.notes)
    _, town, _ = result.examples.attributes
    assert town.values == ("a", "b") and "Tiny" not in " ".join(result.notes)
    assert log.levels[log.profiles[[0, 6, -1]]].tolist() == [[-1, 0, -1], [-1, 1, -1], [-1] * 3]
    assert "P" in prepared(rows, table("item,paid P,5"), price="paid").catalogue.ids


def test_only_a_title_that_says_nothing_else_is_a_charge():
    charges = "Shipping & Handling|Card fee|Sales tax|Discount|Adjust bad debt|SHIPPING_01"
    products = "Toffee|Special Delivery|Owner's manual|Shipping box|Fence post|The Commission|Card"
    titles = [*charges.split("|"), *products.split("|")]
    assert list(filter(is_charge, titles)) == charges.split("|")
    viewed = prepared(table("who,item,kind a,Freight,view a,Postage,"), kind="kind")
    assert viewed.catalogue.ids == ["Freight"]


def test_a_guests_order_is_one_person_so_their_address_stays_out():
    rows = [row | {"who": "", "no": row["who"]} for row in purchases(customers=12)]
    rows = [row | {"town": "Tiny"} if row["no"] == "c0" else row for row in rows]
    assert prepared(rows, order="no", time="at").examples.attributes[1].values == ("a", "b")


def test_customers_who_never_rated_count_toward_the_attributes():
    rows = [row | {"stars": 1 + at % 5 if at < 12 else ""} for at, row in enumerate(purchases())]
    result = prepared(rows, rating="stars", time="at")
    assert result.examples.attributes[1].values == ("a", "b")
    assert (len(result.examples), len(result.log)) == (12, 600)


@pytest.mark.parametrize(("scale", "labels"), [((), 0), (tuple("12345"), 5)])
def test_a_shop_whose_few_reviews_all_have_five_stars_trains(scale, labels, brief_search):
    rows = [row | {"stars": "" if at % 50 else 5} for at, row in enumerate(purchases())]
    model = trained(rows, rating="stars", scale=scale, time="at")
    assert len(model.document.ratings.labels) == labels


def test_with_no_ratings_and_no_returns_a_model_has_no_scale_and_is_stored_whole(tmp_path):
    model = trained(purchases(customers=600, products=600), time="at")
    model.save(tmp_path / "model")
    document = (loaded := Model.load(tmp_path / "model")).document
    assert (document.ratings.labels, document.experts) == ((), ())
    assert document.products.rating_counts.shape == (600, 0)
    assert loaded.digest == model.digest


def test_returns_teach_satisfaction_with_one_example_for_each_product_bought(brief_search):
    rows = with_returns(purchases() * 2)
    rows += [{"who": "c0", "item": "p9", "kind": kind} for kind in ("view", "return")]
    rows += [{"who": "c1", "item": "p9", "kind": "dislike"}]
    model = trained(rows, kind="kind", time="at")
    assert model.document.ratings.of_returns and model.document.log_columns.kind == "kind"
    counts = model.document.products.rating_counts
    returned = {(row["who"], row["item"]) for row in rows if row.get("kind") == "return"}
    assert (counts.sum(), counts[:, 0].sum()) == (601, len(returned))
    answers = (model.predict([{}], product=name)[0]["predictions"][0] for name in ("p0", "p5"))
    often_returned, kept = (answer["satisfaction"] for answer in answers)
    assert often_returned < 0.5 < 0.9 < kept


def satisfaction(model):
    profiles = [{}, {"town": "a"}, {"town": "b"}]
    answers = (model.predict(profiles, product=f"p{n}") for n in range(30))
    return np.array([each["predictions"][0]["satisfaction"] for some in answers for each in some])


@pytest.mark.parametrize("times", [{"time": "at"}, {"ignore": ("at",)}], ids=["times", "none"])
@pytest.mark.parametrize("teacher", ["ratings", "returns"])
def test_one_id_with_ten_thousand_rows_changes_little_for_others(teacher, times, brief_search):
    random = np.random.default_rng(0)
    flood = [{"who": "bot", "town": "a", "at": at} for at in range(10_000)]
    items = random.integers(30, size=len(flood))
    if teacher == "ratings":
        rows = [
            row | {"stars": 1 + int(row["item"][1:]) % 4 + random.integers(2)}
            for row in purchases(300)
        ]
        settings, cells = {"rating": "stars"}, random.integers(1, 6, len(flood))
        column, hostile = "stars", [1] * len(flood)
    else:
        rows, settings, column = with_returns(purchases(300)), {"kind": "kind"}, "kind"
        cells = hostile = ["purchase", "return"] * (len(flood) // 2)
    before = satisfaction(trained(rows, **settings, **times))
    for products, given in (items, cells), ([7] * len(flood), hostile):
        added = [
            row | {"item": f"p{item}", column: cell}
            for row, item, cell in zip(flood, products, given, strict=True)
        ]
        changes = np.abs(satisfaction(trained(rows + added, **settings, **times)) - before)
        assert changes.max() < 0.005


def test_a_flood_leaves_no_product_of_its_own_even_in_a_small_shop():
    rows = [row | {"no": ""} for row in purchases(30)]
    flood = [{"who": "", "item": f"x{at}", "no": "7"} for at in range(2000)]
    for named in [], [flood[0] | {"who": "bot"}]:
        result = prepared(rows + named + flood, order="no")
        assert lines(result) == lines(prepared(rows, order="no"))
        assert not any(name.startswith("x") for name in result.catalogue.ids)


def test_many_guests_do_not_make_a_flood_of_every_regular_customer():
    rows = [{"who": f"c{at % 5}", "item": f"p{at % 31}"} for at in range(5500)]
    rows += [{"who": "", "item": f"p{at % 31}"} for at in range(4000)]
    assert len(prepared(rows).log) == len(rows)


def test_many_ratings_of_one_product_are_a_flood_and_many_purchases_are_not():
    rows = [row | {"stars": 1 + at % 5} for at, row in enumerate(purchases())]
    for stars, kept in (1, 0), ("", 50):
        added = [{"who": "fan", "item": "p1", "stars": stars}] * 50
        assert len(prepared(rows + added, rating="stars").log) == len(rows) + kept


def test_a_trained_model_reads_another_table_as_it_read_its_own():
    rows = [row | {"did": "saw", "no": ""} for row in purchases()]
    model = trained(rows, kind="did", kind_means={"saw": "view"}, order="no", time="at")
    later = table("WHO,item,did,no,town z,p1,saw,,b z,gone,saw,,b ,P2,,9, y,p1,login,,a")
    known = KnownLog.of(model, Tables(later))
    log, ids = known.log, model.catalogue.ids
    assert (known.customers, [ids[at] for at in log.products]) == (["z", None], ["p1", "p2"])
    assert ([KINDS[kind] for kind in log.kinds], log.times) == (["view", "purchase"], None)
    assert log.levels[log.profiles].tolist() == [[-1, 1], [-1, -1]]
    assert "rows with no product that the model knows are left out: 1" in known.notes


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"product": "item"}, "give --rating .* --customer or --order"),
        (IDS | {"no_history": True}, "and no --no-history"),
        ({"rating": "stars", "kind": "kind"}, "--kind needs --product"),
        (IDS | {"satisfied": ["5"]}, "--satisfied applies only with --rating"),
        (IDS | {"value": "a", "price": "b"}, "but not both"),
    ],
)
def test_settings_that_do_not_fit_together_are_refused(settings, message):
    with pytest.raises(NeedrateError, match=message):
        Settings.checked(**settings)


def test_a_title_may_go_by_its_columns_name():
    rows = [row | {"Description": f"Mug {row['item']}"} for row in purchases()]
    model = Model.from_json(trained(rows).to_json(), "saved")
    for name in "description", "title":
        offers = ["p1", {"id": "new", name: "Teapot"}]
        (answer,) = model.predict([{}], products=offers, where={"Description": "Teapot"})
        assert [(each["title"], each["known"]) for each in answer["predictions"]] == [
            ("Teapot", True)
        ]
        catalogue, _ = model.catalogue.updated({"new": Listing({name: "Teapot"})})
        assert catalogue.titles[-1] == "Teapot"
    (answer,) = model.predict([{}], where={"Description": "Mug p3"})
    assert [each["product"] for each in answer["predictions"]] == ["p3"]


@pytest.mark.parametrize(
    ("name", "cells", "option"),
    [
        ("stars", ["1", "5", ""], "rating"),
        ("Qty", ["2", "-1"], "quantity"),
        ("Line total", ["2.5", "-1"], "value"),
        ("InvoiceDate", ["12/1/2031 8:26", "12/13/2031 9:00"], "time"),
        ("timestamp", ["1750000000", "1750000001"], "time"),
        ("status", ["returned", "", ""], "kind"),
    ],
)
def test_a_forgotten_option_is_named(name, cells, option):
    rows = [row | {name: cells[at % len(cells)]} for at, row in enumerate(purchases())]

    def hints(**settings):
        return [note for note in prepared(rows, **settings).notes if "add --" in note]

    (hint,) = hints()
    assert hint.startswith(f'warning: "{name}"') and f"add --{option} " in hint
    assert hints(**{option: name}) == hints(ignore=[name]) == []


def test_a_forgotten_column_of_several_kinds_is_refused_unless_there_are_ratings():
    rows = [
        row | {"event": ("view_item", "purchase")[at % 2], "mark": at % 5}
        for at, row in enumerate(purchases())
    ]
    with pytest.raises(NeedrateError, match="add --kind event, or else --ignore event"):
        prepared(rows)
    assert len(prepared(rows, ignore=["event"]).log) == len(rows)
    assert any("add --kind event" in note for note in prepared(rows, rating="mark").notes)


def test_returns_teach_a_model_that_decides_for_a_stranger():
    model = trained(with_returns(purchases()), kind="kind")
    assert model.document.ratings.of_returns and "town" in model.document.attributes_by_column
    (kept,) = model.predict([{}], product="p9")[0]["predictions"]
    assert (kept["decision"], kept["ask_next"]) == ("recommend", None)
