import numpy as np
import pytest

from needrate.models import Model
from support import catalogues
from support.scoring import scored

KINDS = {
    "fitted 1": {"written_as": 1},
    "paper 1": {"written_as": 1, "method": "paper"},
    "fitted 2": {},
    "paper 2": {"method": "paper"},
    "history": {"with_history": True},
}
FORMAT_2 = [kind for kind in KINDS if not kind.endswith("1")]


def model_of(kind):
    return catalogues.model(**KINDS[kind])


def ranked(model, profile=None, **asked):
    return model.predict([{"age": 40} if profile is None else profile], **asked)[0]["predictions"]


def names(predictions):
    return [one["product"] for one in predictions]


def one_by_one(model, profile, products=None, **asked):
    """The likeliest to satisfy first, and equals by name."""
    products = products or model.catalogue.ids
    answers = model.predict([profile | {"item": name} for name in products], **asked)
    each = [answer["predictions"][0] for answer in answers]
    return sorted(each, key=lambda one: (-one["satisfaction"], one["product"]))


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "history"])
@pytest.mark.parametrize("profile", catalogues.PROFILES, ids=str)
def test_a_list_equals_scoring_every_product_one_by_one(kind, profile):
    model = model_of(kind)
    exact = one_by_one(model, profile)
    assert len({one["satisfaction"] for one in exact}) < len(exact), "there should be ties"
    for top in 1, 10, 100, 500:
        assert ranked(model, profile, top=top) == exact[:top]


def test_a_large_catalogue_of_equals_is_listed_by_name():
    model = Model(catalogues.document(1, 2000).model_copy(update={"experts": ()}))
    assert names(ranked(model)) == sorted(f"p{number}" for number in range(2000))[:10]


@pytest.mark.parametrize("length", [0, 3, 30])
@pytest.mark.parametrize("profile", catalogues.PROFILES[::3], ids=str)
def test_a_shortlisted_top_ten_equals_the_exact_one(profile, length):
    model = catalogues.model(7000, with_history=True, packed=True)
    history = catalogues.history(np.random.default_rng(length), model.document, length)
    exact = one_by_one(model, profile, history=history, reasons=0)
    unrated = [one for one in exact if one["product"] not in history]
    assert ranked(model, profile, history=history, reasons=0) == unrated[:10]


def satisfied_by(satisfied, products=2000):
    document = catalogues.model(products, with_history=True, packed=True).document
    ratings = document.ratings.model_copy(update={"satisfied": tuple(satisfied)})
    return Model(document.model_copy(update={"ratings": ratings}))


@pytest.mark.parametrize("satisfied", ["12", "1", "5", "2345", "3", "15", "24", "12345"])
def test_a_top_ten_is_the_exact_one_whichever_ratings_satisfy(satisfied):
    model = satisfied_by(satisfied)
    for length, profile in zip([30, 0, 3], catalogues.PROFILES[1:], strict=True):
        history = catalogues.history(np.random.default_rng(length), model.document, length)
        exact = one_by_one(model, profile, history=history, reasons=0)
        unrated = [one for one in exact if one["product"] not in history]
        assert ranked(model, profile, history=history, reasons=0) == unrated[:10]


@pytest.mark.parametrize(("satisfied", "end", "sign"), [("45", 0, 1), ("12", 0, -1), ("3", -1, 0)])
def test_the_past_ratings_that_speak_for_a_product_come_first(satisfied, end, sign):
    model = satisfied_by(satisfied, 200)
    history = catalogues.history(np.random.default_rng(0), model.document, 8)
    prediction = ranked(model, history=history, top=200)[end]
    effects = [cause["effect"] for cause in prediction["because"] if cause["cause"] == "rating"]
    sign = sign or np.sign(3 - prediction["expected"])
    assert len(set(effects)) == 3
    assert effects == sorted(effects, key=lambda effect: -sign * effect)


@pytest.mark.parametrize("kind", KINDS)
def test_a_list_never_depends_on_its_batch(kind):
    model, random = model_of(kind), np.random.default_rng(0)
    questions = [
        {},
        {"product": "p3"},
        {"top": 2, "exclude": ["p1", "nothing"]},
        {"where": {"price": {"max": 9}}},
        {"where": {"price": {"max": 0}}},
        {"products": []},
        {"products": ["p1", "typo", {"id": "p2", "price": 3}, {"id": "new", "brand": "bolt"}]},
        {"products": [f"p{number}" for number in range(90)]},
    ]
    table = model_of("history").document
    events = [
        {"profile": catalogues.some(random, catalogues.PROFILES), **question}
        | ({"history": catalogues.history(random, table, length)} if length else {})
        for length in (0, 1, 7, 9, 70)
        for question in questions
    ]
    alone = [scored(event, model=model)[0] for event in events]
    assert all(isinstance(answer, dict) for answer in alone), alone
    assert scored(*events, model=model) == alone
    assert scored(*events[::-1], model=model) == alone[::-1]


@pytest.mark.parametrize("kind", KINDS)
def test_rated_bought_and_excluded_products_are_left_out(kind):
    model = model_of(kind)
    rated, bought, excluded = left_out = names(ranked(model, top=3))
    asked = {"history": {rated: 5, bought: None}, "exclude": [excluded]}
    exact = one_by_one(model, {"age": 40}, **asked)
    assert ranked(model, **asked) == [one for one in exact if one["product"] not in left_out][:10]
    assert set(names(ranked(model, products=left_out, **asked))) == {rated, bought}
    assert names(ranked(model, product=rated, **asked)) == [rated]


def price(row):
    return float(row["price"] or "nan")


@pytest.mark.parametrize("kind", ["fitted 2", "history"])
@pytest.mark.parametrize(
    ("where", "meets"),
    [
        ({"brand": "acme"}, lambda row: row["brand"] == "acme"),
        ({"Brand": "ACME"}, lambda row: row["brand"] == "acme"),
        ({"brand": ["acme", "core", "other"]}, lambda row: row["brand"] in ("acme", "core")),
        ({"price": 12.0}, lambda row: price(row) == 12),
        ({"genres": "space"}, lambda row: "space" in row["genres"]),
        ({"genres": ["space", "food"]}, lambda row: row["genres"] not in ("", "crime")),
        ({"stocked": True}, lambda row: row["stocked"] == "true"),
        ({"stocked": False}, lambda row: row["stocked"] == "false"),
        ({"price": {"min": 12}}, lambda row: price(row) >= 12),
        ({"price": {"max": 12}}, lambda row: price(row) <= 12),
        ({"price": {"above": 12}}, lambda row: price(row) > 12),
        ({"price": {"below": 12}}, lambda row: price(row) < 12),
        ({"price": {"min": 5, "below": 12, "max": None}}, lambda row: 5 <= price(row) < 12),
        (
            {"brand": "bolt", "price": {"max": 12}},
            lambda r: r["brand"] == "bolt" and price(r) <= 12,
        ),
    ],
    ids=lambda value: str(value) if isinstance(value, dict) else "",
)
def test_where_keeps_just_the_products_that_meet_it(kind, where, meets):
    model = model_of(kind)
    table = model.document.products
    rows = [
        dict(zip(table.columns, row, strict=True))
        for row in zip(*table.columns.values(), strict=True)
    ]
    wanted = [name for name, row in zip(table.ids, rows, strict=True) if meets(row)]
    assert 0 < len(wanted) < len(rows)
    assert ranked(model, where=where, top=200) == one_by_one(model, {"age": 40}, wanted)


@pytest.mark.parametrize("kind", KINDS)
def test_a_filter_that_nothing_meets_gives_an_empty_list(kind):
    assert ranked(model_of(kind), where={"brand": "other"}, history={"p1": 5}) == []


@pytest.mark.parametrize("kind", KINDS)
def test_more_named_products_than_a_shortlist_are_ranked_exactly(kind):
    model, products = model_of(kind), [f"p{number}" for number in range(0, 200, 2)]
    history = {"p0": 5, "p2": 1}
    exact = one_by_one(model, {"age": 40}, products, history=history)
    assert ranked(model, products=products, history=history, top=5) == exact[:5]


@pytest.mark.parametrize("kind", KINDS)
def test_a_product_is_known_if_it_is_listed_or_described(kind):
    products = ["p1", "typo", {"id": "bare"}, {"id": "new", "price": 5}]
    known = {one["product"]: one["known"] for one in ranked(model_of(kind), products=products)}
    assert known == {"p1": True, "typo": False, "bare": False, "new": True}


@pytest.mark.parametrize("kind", FORMAT_2)
def test_a_misspelt_id_ranks_last_and_is_not_recommended(kind):
    model = Model(model_of(kind).document.model_copy(update={"recommend_at": 0}))
    profile = {"use": "work", "age": 25}
    worst = one_by_one(model, profile)[-1]
    first, last = ranked(model, profile, products=["typo", worst["product"]])
    assert first == worst
    assert last["satisfaction"] > first["satisfaction"]
    assert last["decision"] != "recommend"
