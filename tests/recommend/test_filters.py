"""`where` and `exclude` let no forbidden product through, whichever way products are asked for."""

import json
from functools import cache

import pytest

from needrate.models import Model, NeedrateError
from needrate.recommend.catalogue import Listing
from needrate.scoring.batch import Deployed, Message, RunningRollout
from needrate.scoring.pipeline import Pipeline
from needrate.tables.table import Table
from needrate.trainer.dataset import catalogue_builder as catalogue
from needrate.trainer.dataset.sources import Tables
from needrate.trainer.settings import Settings
from needrate.trainer.training import train
from support import catalogues

MODEL = catalogues.model(with_history=True)
PRODUCTS = [
    {
        "item": f"p{n}",
        "title": f"Book {n}",
        "price": n,
        "adults_only": "yes" if n < 4 else "no",
        "labels": "new|sale" if n < 3 else "new",
        "shop": "north",
        "blurb": f"a long tale of {n} ships",
        "released": f"2031-03-{1 + n % 28:02}",
        "sku": ["aB3x", "Ab3X"][n] if n < 2 else f"s{n}",
    }
    for n in range(60)
]


@cache
def trained(is_joined):
    rows = [
        {"who": n // 3, "use": "ab"[n // 3 % 2], "stars": 1 + n % 7 % 5, "item": f"p{n % 60}"}
        | (PRODUCTS[n % 60] if is_joined else {})
        for n in range(420)
    ]
    products = None if is_joined else Table.from_dicts("products", PRODUCTS)
    roles = {"rating": "stars", "product": "item", "customer": "who", "no_history": True}
    settings = Settings(**roles, ignore=["adults_only", "labels"], tags=["labels"], max_experts=2)
    model = train(Tables(Table.from_dicts("ratings", rows), products), settings, measure=False)
    return Model.from_json(model.to_json(), "the model")


def listed(model=MODEL, **asked):
    (answer,) = model.predict([{"age": 40, "use": "a"}], **{"top": 100} | asked)
    return {prediction["product"] for prediction in answer["predictions"]}


@pytest.mark.parametrize("is_joined", [False, True], ids=["product table", "one table"])
@pytest.mark.parametrize(
    ("where", "wanted"),
    [
        ({"adults_only": False}, range(4, 60)),
        ({"labels": "sale"}, range(3)),
        ({"shop": "south"}, []),
        ({"blurb": "A long tale of 7 ships"}, [7]),
        ({"released": "2031-03-02"}, [1, 29, 57]),
        ({"released": {"above": "2031-03-26", "max": "2031-03-27T09:30Z"}}, [26, 54]),
        ({"sku": ["aB3x", "S9"]}, [0, 9]),
        ({"item": ["p5", "P6"]}, [5, 6]),
        ({"id": "p5"}, [5]),
        ({"title": "book 8"}, [8]),
    ],
    ids=lambda value: str(value) if isinstance(value, dict) else "",
)
def test_where_tests_columns_that_are_not_learned_from(is_joined, where, wanted):
    for asked in {}, {"products": [product["item"] for product in PRODUCTS]}:
        assert listed(trained(is_joined), where=where, **asked) == {f"p{n}" for n in wanted}


def test_a_column_too_large_to_keep_is_refused_in_a_filter(monkeypatch):
    monkeypatch.setattr(catalogue, "_MOST_UNLEARNED_BYTES", 3000)
    model = trained.__wrapped__(False)
    assert any('"blurb" is not kept' in note for note in model.document.training.notes)
    assert len(listed(model, where={"adults_only": True})) == 4
    with pytest.raises(NeedrateError, match="is no column"):
        listed(model, where={"blurb": "x"})


@pytest.mark.parametrize("written_as", [1, 2])
def test_where_tests_what_only_the_store_knows(written_as):
    before = catalogues.model(written_as=written_as)
    first = before.updated({"p1": Listing({"Stock": 3, "age": 18}), "p2": Listing({"stock": 0})})
    assert listed(first, where={"stock": {"min": 1}}) == listed(first, where={"age": 18}) == {"p1"}
    second = first.updated({"p1": Listing({}), "new": Listing({"stock": 9, "sizes": ["S", "M"]})})
    assert listed(second, where={"stock": {"min": 1}}) == {"new"}
    assert listed(second, where={"sizes": "m"}) == listed(second, where={"id": "new"}) == {"new"}
    assert listed(first, where={"stock": {"min": 1}}) == {"p1"}
    assert first.predict([{}], product="p1") == before.predict([{}], product="p1")
    with pytest.raises(NeedrateError, match="is no column"):
        listed(before, where={"stock": {"min": 1}})


def test_the_store_overrides_a_column_that_is_not_learned_from():
    model, where = trained(False), {"adults_only": True}
    assert listed(model, where=where) == {"p0", "p1", "p2", "p3"}
    model = model.updated({"p0": Listing({"adults_only": 0}), "p9": Listing({"Adults_Only": True})})
    assert listed(model, where=where) == {"p1", "p2", "p3", "p9"}


def test_a_described_product_is_tested_on_its_own_attributes_over_the_catalogues():
    products = [
        *["p1", "p50", "unlisted"],
        *[{"id": "p2", "price": 99}, {"id": "p51", "PRICE": 1}, {"id": "p3", "price": None}],
        *[{"id": "cheap", "price": 2, "stock": {"here": 4}}, {"id": "bare"}],
    ]
    model = trained(False)
    cheap = listed(model, products=products, where={"price": {"max": 8}})
    assert cheap == {"p1", "p51", "p3", "cheap"}
    assert listed(model, products=products, where={"stock.here": {"min": 1}}) == {"cheap"}
    assert listed(model, products=[], where={"stock.here": {"min": 1}}) == set()


@pytest.mark.parametrize("count", [3, 200], ids=["few", "more than a shortlist"])
def test_exclude_applies_to_products_whether_they_are_listed_or_not(count):
    products = [f"p{n}" for n in range(count)]
    best = listed(products=products, top=2)
    products += ["Unlisted", 7, {"id": "new", "price": 1}, "kept"]
    exclude = [*best, "unlisted", "7", "new"]
    left = listed(products=products, exclude=exclude, top=2)
    assert len(left) == 2 and left.isdisjoint([*best, "Unlisted", "7", "new"])


def test_a_single_product_that_a_filter_rules_out_is_scored_but_not_recommended():
    (best,) = MODEL.predict([{"age": 40}], top=1)[0]["predictions"]
    name = best["product"]
    assert best["decision"] == "recommend"
    for asked, decision in [
        ({"exclude": [name]}, "skip"),
        ({"where": {"brand": "other"}}, "skip"),
        ({"where": {"id": name}, "exclude": ["other"]}, "recommend"),
    ]:
        (answer,) = MODEL.predict([{"age": 40}], product=name, **asked)
        assert answer["predictions"] == [best | {"decision": decision}]


@pytest.mark.parametrize(
    "asked",
    [
        {"where": {"price": {"max": float("nan")}}},
        {"where": {"price": float("nan")}},
        {"where": {"prise": 3}},
        {"exclude": [["p1"]]},
        {"exclude": {"p1": True}},
        {"history": {"p1": [5]}},
    ],
    ids=str,
)
def test_python_callers_get_an_error(asked):
    with pytest.raises(NeedrateError, match=r"`\$\.(where|exclude|history)"):
        listed(**asked)


@pytest.mark.parametrize("share", [0.5, None], ids=["split", "shadow"])
def test_a_candidate_that_lacks_the_column_gives_no_answer(share):
    candidate = Deployed("shop", 2, catalogues.model(written_as=1))
    deployed = Deployed("shop", 1, MODEL, RunningRollout("r", "seed", share, candidate))
    events = [{"customer_id": n, "profile": {}, "where": {"stocked": True}} for n in range(20)]
    messages = [Message(json.dumps(event).encode(), "t", 0) for event in events]
    list(Pipeline().run(messages, deployed))
    tried = [one.shadow or one for one in messages if one.shadow or one.arm == "candidate"]
    assert tried and not any(message.output for message in tried)
    assert all("version 2, `$.where.stocked`" in message.rejection.message for message in tried)
    assert all(message.output for message in messages if message.arm == "control")
