"""Ratings, products and customers, as a shop exports them."""

import numpy as np
import pytest

from needrate.models import Model, NeedrateError
from needrate.tables.table import Table
from needrate.trainer.dataset.preparation import prepare
from needrate.trainer.dataset.sources import Tables, stacked
from needrate.trainer.evaluation.outcomes import Outcomes
from needrate.trainer.settings import Settings
from needrate.trainer.training import train

ROLES = {"rating": "stars", "product": "item", "customer": "who"}


def table(source, text):
    header, *rows = (line.split(",") for line in text.split())
    return Table.from_columns(source, zip(header, zip(*rows, strict=True), strict=True))


def notes_of(ratings, products=None, customers=None, **settings):
    tables = Tables(
        table("r", ratings), products and table("p", products), customers and table("c", customers)
    )
    prepared = prepare(tables, Settings(**ROLES | settings), bins=8)
    return prepared, "\n".join(prepared.notes)


RATINGS = "who,item,stars u1,a,5 u1,b,1 u2,a,4 u2,x,2 u3,b,1"
BY_TEN = "who,item,stars " + " ".join(f"u{n},{'ab'[n % 2]},{1 + n % 3}" for n in range(10))
TWO_KINDS = " ".join(f"u{n},{20 + n // 5}" for n in range(10))


def test_what_does_not_join_is_counted():
    prepared, notes = notes_of(
        RATINGS, "ITEM,price a,1 b,2 c,3 c,3.0 ,9", "Who,age u1,20 u2,30 u9,40"
    )
    assert (
        "p: 3 products, of which the ratings never name 1; ratings whose product is not in this"
        ' table: 1, such as for "x"' in notes
    )
    assert "c: 3 customers, of which the ratings never name 1;" in "".join(notes)
    assert "p: rows that repeat another are left out: 1" in notes
    assert "p: rows that have no id are left out: 1" in notes
    assert prepared.catalogue.ids == ["a", "b", "c", "x"]
    assert prepared.catalogue.columns == {"price": ["1", "2", "3", ""]}
    assert prepared.examples.levels.T.tolist()[1:] == [[0, 1, 0, -1, 1]]


@pytest.mark.parametrize(
    ("products", "settings", "message"),
    [
        ("item,price a,1 a,2", {}, 'several rows for item "a".*"price" is "1" in one and "2"'),
        ("sku,price a,1", {}, 'p has no column "item"'),
        ("item,price q,1", {}, 'none of the products that were rated.*"q".*"a"'),
        ("item,price a,1", {"product": None}, "--product-table needs --product"),
    ],
)
def test_a_table_that_cannot_be_joined_is_refused(products, settings, message):
    with pytest.raises(NeedrateError, match=message):
        notes_of(RATINGS, products, **settings)


def test_an_id_joins_in_another_spelling_only_if_no_other_fits():
    ratings = "who,item,stars u,316,5 u,OTTER,1 u,aB3x,4 u,Ab3X,2"
    prepared, notes = notes_of(ratings, "item,price 0316,1 Otter,2 aB3x,3")
    catalogue = prepared.catalogue
    assert [catalogue.ids[at] for at in catalogue.rows] == ["0316", "Otter", "aB3x", "Ab3X"]
    assert 'such as "316" to "0316": 2' in notes


def test_the_price_paid_is_learned_from_and_todays_is_kept():
    paid = " ".join(f"v{n},a,9,1" for n in range(5))
    prepared, _ = notes_of(f"who,item,price,stars {paid} u2,a,,5 u3,b,2,5", "item,Price a,1 b,2")
    assert prepared.examples.levels[:, 1].tolist() == [2, 2, 2, 2, 2, 0, 1]
    assert (prepared.catalogue.columns, prepared.examples.fixed) == ({"price": ["1", "2"]}, (1,))


def test_a_name_that_two_tables_share_stays_two_columns():
    prepared, _ = notes_of(BY_TEN, "item,city,stars a,X,4.5 b,Y,2", f"who,city {TWO_KINDS}")
    names = [attribute.name for attribute in prepared.examples.attributes]
    assert names == ["item", "city", "item.city", "item.stars"]


def test_a_price_that_changes_in_the_ratings_is_warned_of():
    rows = [f"u{n},i{n % 6},{10 + n % 6 + (n == 7)},{n % 5 + 1}" for n in range(60)]
    _, notes = notes_of("who,item,price,stars " + " ".join(rows))
    assert 'warning: "price" mostly follows the product, but changes for 1 of them' in notes


def test_a_product_table_among_the_ratings_gets_the_option_that_it_needs():
    with pytest.raises(NeedrateError, match=r"share almost no columns.*--product-table"):
        stacked([table("p", "item,price a,1"), table("r", RATINGS)], "stars")


def test_words_for_nothing_are_no_ids():
    prepared, notes = notes_of("who,item,stars NULL,a,5 NULL,b,1 u,\\N,4 u,,2")
    assert prepared.catalogue.ids == ["a", "b"]
    assert prepared.examples.customers.tolist() == [0, 1, 2, 2]
    assert '"item": rows with no id: 2, of which 1 have a word for nothing such as "\\N"' in notes


@pytest.fixture(scope="module")
def shop():
    """Comedies please, and other films don't. The last 20 films have no rating."""
    random = np.random.default_rng(0)
    genres = [["Comedy", "Drama"], ["Drama"], ["Comedy", "War"], ["War", "Drama"]]
    films = {
        "item": [f"f{n}" for n in range(220)],
        "title": [f"Film number {n}" for n in range(220)],
        "genres": ["|".join(genres[n % 4]) for n in range(220)],
    }
    items = random.integers(200, size=600)
    stars = np.where((items % 2 == 0) ^ (random.random(600) < 0.1), 5, 1)
    ratings = {"item": [f"f{n}" for n in items], "who": range(600), "stars": stars}
    people = {"who": range(600), "age": random.integers(18, 70, 600)}
    tables = Tables(*(Table.from_columns("t", one.items()) for one in (ratings, films, people)))
    model = train(tables, Settings(**ROLES, tags=["genres"]), measure=False)
    return tables, Model.from_json(model.to_json(), "the model")


@pytest.mark.parametrize("profile", [{"age": 30}, {}])
def test_a_product_that_nobody_rated_is_ranked_by_its_tags(shop, profile):
    _, model = shop
    (answer,) = model.predict([profile], products=["f201", "f202"])
    best, worst = answer["predictions"]
    assert (best["product"], best["satisfaction"] > 0.75, worst["satisfaction"] < 0.25) == (
        "f202",
        True,
        True,
    )
    assert "genres" not in answer["unknown"]
    assert not profile or best["reasons"][0]["when"] == "genres has Comedy"


def test_evaluating_takes_a_new_products_attributes_from_its_table(shop):
    _, model = shop
    ratings, films = (
        table("r", "item,stars new,5 f1,1"),
        table("p", "item,genres new,Comedy f1,War"),
    )
    assert Outcomes.on(model, Tables(ratings, films)).quality().accuracy == 1
    assert Outcomes.on(model, Tables(ratings, films)).probabilities[0, 1] > 0.75


def test_the_index_that_pandas_writes_is_left_out_of_both_tables():
    sides = table("p", "item,price a,1 b,2"), table("c", f"who,age {TWO_KINDS}")
    indexed = (
        Table(one.source, {"Unnamed: 0": ["0", "7"] * (len(one) // 2), **one.columns})
        for one in sides
    )
    prepared = prepare(Tables(table("r", BY_TEN), *indexed), Settings(**ROLES), bins=8)
    assert [attribute.name for attribute in prepared.examples.attributes] == [
        "item",
        "age",
        "price",
    ]


def test_tags_as_lists_and_as_text_give_one_catalogue():
    for cells in ["a | b", "b"], ['["a","b"]', '["b"]']:
        products = Table("p", {"item": ["a", "b"], "kinds": cells})
        prepared = prepare(
            Tables(table("r", RATINGS), products), Settings(**ROLES, tags=["kinds"]), 8
        )
        assert prepared.catalogue.columns == {"kinds": ["a|b", "b", ""]}


def test_a_product_that_an_event_describes_lacks_only_what_it_was_not_given(shop):
    _, model = shop
    offers = [{"id": "new", "genres": ["Comedy"]}], [{"id": "new", "colour": "red"}]
    answers = [model.predict([{"age": 30}], products=products)[0] for products in offers]
    assert [(one["unknown"], one["predictions"][0]["known"]) for one in answers] == [
        (["item"], True),
        (["item", "genres"], False),
    ]


def test_a_misspelt_tag_in_a_filter_is_counted(shop):
    (answer,) = shop[1].predict([{}], where={"genres": "Comdy"})
    assert (answer["predictions"], answer["ignored"]) == ([], {"where_value": 1})
