from collections import Counter

import pytest

from benchmarks.offline_estimate import estimated
from needrate.recommend.query import Options
from support import catalogues, shop
from support.scoring import scored

MODELS = {"plain": shop.model(12), "history": catalogues.model(with_history=True)}


def visits(count, **fields):
    return [{"event_id": n, "profile": {"use": "games"}, "top": 3} | fields for n in range(count)]


def lists(events, model, explore=0.3):
    answers = scored(*events, model=model, options=Options(reasons=0, explore=explore))
    return [answer["predictions"] for answer in answers]


def names(listed):
    return [one["product"] for one in listed]


@pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
def test_a_share_of_rankings_put_another_product_first_and_a_replay_repeats_it(model):
    (usual,), events = lists(visits(1), model, 0), visits(400)
    assert usual[0].keys().isdisjoint({"explored", "propensity"})
    got = lists(events, model)
    explored = [listed for listed in got if listed[0]["explored"]]
    assert 90 < len(explored) < 150
    for listed in got:
        is_explored = listed[0]["explored"]
        assert names(listed)[is_explored:] == names(usual)[: 3 - is_explored]
        assert len(set(names(listed))) == 3 and not any(one["explored"] for one in listed[1:])
    assert lists(events[::-7], model) == got[::-7]


@pytest.mark.parametrize(("products", "top"), [(12, 1), (12, 3), (3, 3), (400, 2)])
def test_a_propensity_is_how_often_the_product_is_shown(products, top):
    """So one over it, summed where a product was shown, estimates the number of visits."""
    got, weights = lists(visits(2500, top=top), shop.model(products), 0.8), Counter()
    for one in (one for listed in got for one in listed):
        weights[one["product"]] += 1 / one["propensity"] / len(got)
    assert sum(weights.values()) == pytest.approx(products, rel=0.1)
    if products < 100:
        assert list(weights.values()) == pytest.approx([1] * products, abs=0.35)


def test_exploring_keeps_to_what_was_asked_for():
    model, asked = shop.model(30), {"exclude": ["p1"], "history": {"p2": None}}
    shown = lists(visits(300, top=1, where={"price": {"max": 5}}, **asked), model, 1)
    assert {name for listed in shown for name in names(listed)} <= {"p0", "p3", "p4", "p5"}
    assert all(listed[0]["explored"] for listed in shown)
    among = lists(visits(50, top=1, products=["p7", "p8", "p9"]), model, 1)
    assert len({listed[0]["product"] for listed in among}) == 2
    for only in {"product": "p7"}, {"products": ["p7"]}:
        ((one,),) = lists(visits(1, **only), model, 1)
        assert (one["product"], one["explored"], one["propensity"]) == ("p7", False, 1)
    assert lists(visits(1, products=[]), model, 1) == [[]]


def test_the_offline_estimate_holds_the_truth_of_a_model_that_was_never_live():
    holds, width = estimated(seed=0)
    assert holds and width < 0.5
