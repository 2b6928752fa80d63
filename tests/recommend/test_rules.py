"""Every kind of list under any rules, held to an obvious way of making it from all the scores."""

import json
import math
from collections import Counter
from random import Random

import numpy as np
import pytest

from needrate.models import Model, NeedrateError
from needrate.recommend.catalogue import Listing
from needrate.recommend.query import ANCHORED, LIST_KINDS, Options
from support import choosers
from support.scoring import scored

SIZE = 90


def ask(model, event, **more):
    asked = {name: value for name, value in (event | more).items() if name != "profile"}
    return model.predict([event.get("profile", {})], **asked)[0]["predictions"]


def names(predictions):
    return [each["product"] for each in predictions]


def values(model, name, column):
    cell = model.catalogue.cells(column, [model.catalogue.lookup[name]])[0]
    return set(filter(None, cell.split("|")))


def case(seed):
    """A model, an event with no filter and no rules, and some of those for it."""
    draw = Random(seed)
    document = choosers.document(seed % 7, SIZE, draw.choice(["stars", "none"]))
    ids, event = document.products.ids, choosers.event(draw, document)
    event["list"] = draw.choice(LIST_KINDS)
    if event["list"] in ANCHORED or draw.random() < 0.2:
        event["anchors"] = draw.sample(ids, draw.choice([1, 3]))
    sold_out = {name: Listing({}, available=False) for name in draw.sample(ids, 9)}
    rules = {
        "boost": [
            {"where": {"brand": "acme"}, "by": draw.choice([0.01, 3, 1000])},
            {"where": {"price": {"max": 15}}, "by": 2},
        ],
        "pin": [{"product": name, "at": draw.randint(1, 12)} for name in draw.sample(ids, 3)],
        "at_most": draw.choice([{"brand": 2}, {"genres": 3}, {"brand": 4, "genres": 2}]),
        "variety": draw.choice([0.3, 1]),
        "rotate": {"after": 2, "by": 0.1},
    }
    more = {
        "where": draw.choice(
            [{}, {"brand": {"not": "bolt"}}, {"genres": {"all": ["crime", "food"]}}]
        ),
        "exclude": draw.sample(ids, 4),
        "passed_over": {name: draw.randrange(5) for name in draw.sample(ids, 40)},
        "rules": {name: rule for name, rule in rules.items() if draw.random() < 0.5},
    }
    return Model(document).updated(sold_out), event, more


def obvious_list(model, event, more, length):
    def meets(name):
        if "brand" in more["where"]:
            return "bolt" not in values(model, name, "brand")
        return not more["where"] or values(model, name, "genres") >= {"crime", "food"}

    rules, scores = more["rules"], {}
    for each in ask(model, event, top=100, reasons=0):
        name, score = each["product"], each["score"]
        if "boost" in rules:
            score += math.log(rules["boost"][0]["by"]) * ("acme" in values(model, name, "brand"))
            score += math.log(2) * any(float(p) <= 15 for p in values(model, name, "price"))
        if "rotate" in rules:
            score += math.log(0.1) * max(more["passed_over"].get(name, 0) - 1, 0)
        if meets(name) and name not in more["exclude"]:
            scores[name] = score
    picked, pins = [], {}

    def fits(name):
        others = [*picked, *pins.values()]
        return name not in others and all(
            sum(value in values(model, other, column) for other in others) < most
            for column, most in rules.get("at_most", {}).items()
            for value in values(model, name, column)
        )

    def worth(name):
        at, variety = model.catalogue.lookup, rules.get("variety", 0)
        others = [*picked, *pins.values()] if variety else []
        alike = [model._chooser.likeness(at[other], np.array([at[name]]))[0] for other in others]
        return scores[name] - 6 * variety / max(1 - variety, 0.01) * max(alike, default=0)

    for pin in sorted(rules.get("pin", []), key=lambda pin: pin["at"]):
        if pin["product"] in scores and fits(pin["product"]):
            place = next(place for place in range(pin["at"] - 1, 99) if place not in pins)
            pins[place] = pin["product"]
    while len(picked) < length and (left := list(filter(fits, scores))):
        picked.append(min(left, key=lambda name: (-round(worth(name), 4), name)))
    for place, name in sorted(pins.items()):
        picked.insert(place, name)
    return picked[:length], scores


@pytest.mark.parametrize("seed", range(100))
def test_a_list_is_the_one_made_from_every_score_and_its_reasons_add_up(seed):
    model, event, more = case(seed)
    top = 1 + seed % 8
    wanted, scores = obvious_list(model, event, more, top)
    got = ask(model, event | more, top=top)
    assert names(got) == wanted
    assert not set(wanted) & set(event.get("anchors", ()))
    pinned = {pin["product"] for pin in more["rules"].get("pin", ())}
    for each in got:
        assert each.get("available", True)
        assert each["score"] == pytest.approx(scores[each["product"]], abs=2e-4)
        assert sum(why["effect"] for why in each["why"]) == pytest.approx(each["score"], abs=1e-3)
        causes = [why["cause"] for why in each["why"]]
        assert (causes[0] == "pin") == (each["product"] in pinned)
        if any(why["cause"] == "boost" and why["effect"] > 0 for why in each["why"]):
            assert causes[0] in ("pin", "boost")


@pytest.mark.parametrize("seed", range(20))
def test_pages_repeat_and_skip_nothing(seed):
    model, event, more = case(seed)
    if seed % 3 == 0:
        event["products"] = model.document.products.ids[:70]
    pages = [names(ask(model, event | more, top=7, offset=offset)) for offset in (0, 7, 14)]
    assert [name for page in pages for name in page] == names(ask(model, event | more, top=21))


@pytest.mark.parametrize("seed", range(10))
def test_a_model_without_choices_takes_pins_caps_and_pages(seed):
    model = Model(choosers.without_choices(choosers.document(seed, SIZE)))
    event, ranked = {"history": {"p1": "5"}}, []
    for name in names(ask(model, event, top=100)):
        brands = [values(model, other, "brand") for other in [*ranked, "p2"]]
        if name != "p2" and (
            not (brand := values(model, name, "brand")) or brands.count(brand) < 3
        ):
            ranked.append(name)
    ranked.insert(3, "p2")
    rules = {"pin": [{"product": "p2", "at": 4}], "at_most": {"brand": 3}}
    page = ask(model, event, rules=rules, offset=2, top=5)
    assert names(page) == ranked[2:7]
    assert [len(each["why"]) for each in page] == [0, 1, 0, 0, 0]


def test_propensities_stay_true_under_rules():
    model = Model(choosers.document(1, 30))
    rules = {"pin": [{"product": "p3", "at": 1}], "at_most": {"brand": 2}}
    events = [{"profile": {}, "event_id": n, "top": 3, "rules": rules} for n in range(1500)]
    shown, claimed = Counter(), {}
    for answer in scored(*events, model=model, options=Options(reasons=0, explore=0.5)):
        listed = answer["predictions"]
        brands = Counter(brand for name in names(listed) for brand in values(model, name, "brand"))
        assert listed[0]["product"] == "p3" and len(listed) == 3 and max(brands.values()) <= 2
        shown.update(names(listed))
        claimed |= {each["product"]: each["propensity"] for each in listed}
    assert len(shown) > 10
    for name, count in shown.items():
        assert count / len(events) == pytest.approx(
            claimed[name], abs=0.035 if count > 300 else 0.015
        )


@pytest.mark.parametrize(
    ("condition", "holds"),
    [
        ({"brand": "$anchor"}, lambda ours, theirs: ours["brand"] == theirs["brand"]),
        ({"brand": {"not": "$anchor"}}, lambda ours, theirs: ours["brand"] != theirs["brand"]),
        ({"genres": "$anchor"}, lambda ours, theirs: ours["genres"] & theirs["genres"]),
        ({"genres": {"all": "$anchor"}}, lambda ours, theirs: ours["genres"] >= theirs["genres"]),
        (
            {"price": {"below": "$anchor"}},
            lambda ours, theirs: any(float(p) < float(*theirs["price"]) for p in ours["price"]),
        ),
    ],
)
def test_a_condition_can_refer_to_the_anchor(condition, holds):
    model = Model(choosers.document(2, SIZE))
    columns, ids = ("brand", "genres", "price"), model.document.products.ids
    rows = {name: {column: values(model, name, column) for column in columns} for name in ids}
    anchor = next(n for n in ids if all(rows[n].values()) and float(*rows[n]["price"]) > 12)
    wanted = {name for name in ids if name != anchor and holds(rows[name], rows[anchor])}
    got = ask(model, {}, list="similar", anchors=[anchor], where=condition, top=100)
    assert set(names(got)) == wanted != set()


@pytest.mark.parametrize(
    ("asked", "words"),
    [
        ({"list": "simlar"}, "for_you, similar"),
        ({"list": "similar"}, "needs `anchors`"),
        ({"rules": {"boosts": []}}, "unknown field `boosts`"),
        ({"rules": {"pin": [{"product": "p1", "place": 1}]}}, "unknown field `place`"),
        ({"rules": {"variety": 2}}, "<= 1"),
        ({"rules": {"at_most": {"brnd": 1}}}, "`$.rules.at_most.brnd` is no column"),
        ({"rules": {"boost": [{"where": {"x": 1}, "by": 2}]}}, "`$.rules.boost[0].where.x`"),
        ({"where": {"brand": "$anchor"}}, "no `anchors`"),
        ({"list": "trending", "rank_by": "satisfaction"}, "leave out `rank_by`"),
        ({"offset": 5000}, "<= 1000"),
    ],
)
def test_a_mistake_is_named_in_python_and_in_an_event(asked, words):
    model = Model(choosers.document(0))
    with pytest.raises(NeedrateError) as error:
        ask(model, asked)
    (rejection,) = scored({"profile": {}} | asked, model=model)
    assert words in str(error.value) and words in rejection.message


def test_an_event_with_a_list_needs_no_profile_and_counts_what_it_passed_over():
    event = {"list": "together", "anchors": ["p1", "gone"], "rules": {"pin": [{"product": "p1"}]}}
    (answer,) = scored(json.dumps(event).encode(), model=Model(choosers.document(0)))
    assert len(answer["predictions"]) == 7
    assert answer["ignored"] == {"anchor_product": 1, "pin": 1}
