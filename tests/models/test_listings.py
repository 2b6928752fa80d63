"""A model that follows the shop's catalogue, against one that is told the same in each event."""

import gc
import weakref

import numpy as np
import pytest

from needrate.models import Model
from needrate.recommend.catalogue import Listing
from support import catalogues

KINDS = {
    "history": {"with_history": True},
    "no history": {},
    "paper": {"method": "paper"},
    "format 1": {"written_as": 1},
}
PROFILE = {"use": "play", "age": 40}


def described(random):
    return {name: cell for name, cell in catalogues.description(random).items() if cell}


def ranked(model, **asked):
    return model.predict([PROFILE], **asked)[0]["predictions"]


def names(predictions):
    return [one["product"] for one in predictions]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", range(4))
def test_a_changed_catalogue_ranks_as_if_each_event_described_its_products(kind, seed):
    trained, random = catalogues.model(**KINDS[kind]), np.random.default_rng(seed)
    ids = [*trained.catalogue.ids, *(f"new{number}" for number in range(20))]
    model, today, sold_out = trained, {}, set()
    for _ in range(3):
        some = {ids[at]: described(random) | {"price": 7} for at in random.permutation(220)[:60]}
        gone = set(list(some)[:15])
        model = model.updated({name: Listing(one, name not in gone) for name, one in some.items()})
        today, sold_out = today | some, sold_out - some.keys() | gone
    history = {name: 1 + at % 5 for at, name in enumerate(ids[:12])}
    offers = [
        {"id": name, **today.get(name, {})}
        for name in ids[12:]
        if name not in sold_out and (name in today or not name.startswith("new"))
    ]

    def figures(predictions):
        return [
            (one["product"], pytest.approx(one["satisfaction"], abs=2e-4)) for one in predictions
        ]

    wanted = ranked(trained, products=offers, history=history)
    assert figures(ranked(model, history=history)) == [
        (one["product"], one["satisfaction"]) for one in wanted
    ]


def test_where_and_titles_follow_and_the_trained_model_does_not():
    trained = catalogues.model(with_history=True)
    before = ranked(trained, where={"price": {"max": 12}})
    changes = {
        "p7": Listing({"PRICE": 0.5, "title": "Cheap now"}),
        "new": Listing({"price": "0.75", "genres": ["crime"], "name": "Brand new", "other": 1}),
    }
    model = trained.updated(changes)
    cheap = ranked(model, where={"price": {"below": 1}})
    assert {(one["product"], one["title"], one["known"]) for one in cheap} == {
        ("p7", "Cheap now", True),
        ("new", "Brand new", True),
    }
    assert "new" in names(ranked(model, where={"genres": "crime", "price": {"below": 1}}))
    assert names(ranked(model, where={"price": {"below": 1}}, history={"new": 5})) == ["p7"]
    assert ranked(trained, where={"price": {"below": 1}}) == []
    assert ranked(trained, where={"price": {"max": 12}}) == before
    assert ranked(model.updated({"p7": Listing({})}), product="p7") == ranked(trained, product="p7")
    assert model.digest == trained.digest


@pytest.mark.parametrize("listed", [3, 200])
def test_a_sold_out_product_that_is_asked_for_comes_last_and_is_not_recommended(listed):
    trained = catalogues.model(with_history=True)
    best, second = ranked(trained, top=2)
    assert best["decision"] == "recommend"
    model = trained.updated({best["product"]: Listing({}, available=False)})
    assert ranked(model, top=1) == [second]
    assert ranked(model, product=best["product"]) == [
        best | {"available": False, "decision": "skip"}
    ]
    asked = [best["product"], *names(ranked(trained, top=listed))[1:]]
    assert names(ranked(model, products=asked, top=3)) == [*asked[1:], asked[0]][:3]


def test_an_outdated_catalogue_is_freed_without_the_garbage_collector():
    model = Model(catalogues.document(0, 50, with_history=True)).updated({"a": Listing({})})
    gc.disable()
    try:
        ranked(model, history={"p1": 5})
        held = [weakref.ref(one) for one in (model.recommender, model.catalogue)]
        model = model.updated({"b": Listing({})}).updated({"c": Listing({})})
        assert [one() for one in held] == [None, None]
    finally:
        gc.enable()
