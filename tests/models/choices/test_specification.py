import json
import math
from random import Random

import pytest

from needrate.models import Model
from needrate.recommend.catalogue import Listing
from needrate.recommend.query import Options
from needrate.scoring.batch import Deployed, Message
from needrate.scoring.pipeline import Pipeline
from support import choosers
from support.choosers import DAY, END, case
from support.reference_choices import PURCHASES, REGRETS, Customer, Product

ROUNDING = 7e-5


def seeded(count):
    return pytest.mark.parametrize("seed", range(count))


def outputs(model, events, times, reasons=None):
    messages = [
        Message(json.dumps(event).encode(), "topic:0", 7, timestamp=1000 * (time or 0))
        for event, time in zip(events, times, strict=True)
    ]
    list(Pipeline(Options(reasons)).run(messages, Deployed("shop", 1, model), lambda: 60))
    assert [message.rejection for message in messages] == [None] * len(events)
    return [message.output for message in messages]


def predictions(model, event, now=None, reasons=None):
    return json.loads(outputs(model, [event], [now], reasons)[0])["predictions"]


def some_now(draw):
    return draw.choice([None, END - 40 * DAY, END + DAY, END + 400 * DAY])


def assert_agrees(got, customer, logit, interest):
    assert got["interest"] == pytest.approx(interest, rel=1e-5)
    wanted = customer.score(interest, got["satisfaction"])
    assert got["score"] == pytest.approx(wanted, abs=ROUNDING)
    logits = customer.logits.values()
    average = sum(each.popularity for each in logits) / len(logits)
    named = {
        name: effect
        for name, effect in logit.past.items()
        if effect >= 5e-5 and not customer.did(name, REGRETS)
    }
    parts = {
        "other activity": sum(logit.past.values()) - sum(named.values()),
        "experts": logit.experts,
        "popularity": logit.popularity - average,
        "satisfaction": wanted - math.log(interest),
        "baseline": math.log(interest) - logit.total() + average,
    }
    effects = {why.get("product", why["cause"]): why["effect"] for why in got["why"]}
    assert dict.fromkeys(parts, 0) | effects == pytest.approx(parts | named, abs=ROUNDING)


@seeded(80)
def test_every_figure_agrees_with_the_obvious_scorer(seed):
    document, event, draw = case(seed)
    now, ids = some_now(draw), document.products.ids
    customer = Customer(document, event, now)
    answers = predictions(Model(document), event | {"products": ids}, now)
    assert sorted(got["product"] for got in answers) == sorted(ids)
    for got in answers:
        name = got["product"]
        assert_agrees(got, customer, customer.logits[name], customer.interest(name))
    name = answers[0]["product"]
    assert answers[0]["satisfaction"] == pytest.approx(customer.satisfaction(name), abs=ROUNDING)


@seeded(30)
def test_a_list_is_the_top_of_all_that_the_customer_may_be_shown(seed):
    document, event, draw = case(seed, products=[45, 45, 150])
    ids, brands, model = document.products.ids, document.products.columns["brand"], Model(document)
    customer, top = Customer(document, event), draw.choice([1, 2, 5])
    allowed = set(filter(customer.is_open, ids))
    if draw.random() < 0.3:
        event["products"] = draw.sample(ids, 38)
        allowed = set(event["products"])
    if draw.random() < 0.3:
        event["where"] = {"brand": ["acme", "bolt"]}
        allowed &= {n for n, brand in zip(ids, brands, strict=True) if brand in ("acme", "bolt")}
    if draw.random() < 0.4:
        event["exclude"] = draw.sample(ids, 5)
        allowed -= set(event["exclude"])
    if draw.random() < 0.4:
        sold_out = draw.sample(ids, 5)
        model = model.updated({name: Listing({}, available=False) for name in sold_out})
        allowed -= set(sold_out)

    def score(name):
        satisfaction = customer.satisfaction(name)
        shown = satisfaction and round(satisfaction, 4)
        return round(customer.score(customer.interest(name), shown), 4)

    wanted = sorted(allowed, key=lambda name: (-score(name), name))[:top]
    assert [got["product"] for got in predictions(model, event | {"top": top})] == wanted


@seeded(20)
def test_the_interests_of_the_open_products_sum_to_one(seed):
    document, event, _ = case(seed)
    interests = {got["product"]: got["interest"] for got in predictions(Model(document), event)}
    assert interests.keys() == set(filter(Customer(document, event).is_open, document.products.ids))
    assert sum(interests.values()) == pytest.approx(1 if interests else 0, abs=1e-5)


def claim(customer, name, now):
    """All that may truly be said of a product's popularity."""
    sales, end = customer.products[name].sales, customer.choices.end
    if not sales["customers"]:
        return {"Something new to try"}
    chosen = [each.sales for each in customer.products.values() if each.sales["customers"]]

    def is_popular(count):
        ahead = sum(other[count] > sales[count] for other in chosen)
        return sales[count] >= 3 and ahead <= len(chosen) / 10

    claims = {"Chosen by other customers" if sales["buyers"] else "Viewed by other customers"}
    if is_popular("customers"):
        claims.add("A popular choice" if sales["buyers"] else "Often viewed")
    if end and is_popular("this week"):
        now = max([now or 0, *(action.time or 0 for action in customer.actions)])
        claims.add("Popular lately" if now > end + 7 * DAY else "Popular this week")
    return claims


def true_texts(customer, name, earlier):
    table = customer.document.products
    title = table.titles[table.ids.index(earlier)] or earlier
    for roles, because, again in (
        ({"good rating"}, f"Because you liked {title}", "You liked this before"),
        (PURCHASES, f"Because you bought {title}", "You bought this before"),
        ({"cart"}, f"Because you added {title} to your cart", "You added this to your cart"),
        ({"view"}, f"Because you viewed {title}", "You viewed this"),
    ):
        if customer.did(earlier, roles):
            yield again if earlier == name else because


@seeded(60)
def test_why_adds_up_and_says_only_what_is_true(seed):
    document, event, draw = case(seed)
    now, reasons = some_now(draw), draw.choice([1, 3])
    customer, event["products"] = Customer(document, event, now), document.products.ids
    for got in predictions(Model(document), event, now, reasons):
        name, whys, logit = got["product"], got["why"], customer.logits[got["product"]]
        total = sum(why["effect"] for why in whys)
        assert total == pytest.approx(got["score"], abs=ROUNDING * len(whys))
        may_name = [n for n in logit.past if logit.past[n] >= 5e-5 and not customer.did(n, REGRETS)]
        strongest = sorted(map(logit.past.get, may_name), reverse=True)[:reasons]
        named = [why["product"] for why in whys if "product" in why]
        assert set(named) <= set(may_name)
        assert sorted(map(logit.past.get, named), reverse=True) == pytest.approx(strongest)
        assert "again" not in [part["cause"] for part in whys if "product" in part][1:]
        lifted = [e for e in customer.necessary() if customer.lift(e, name) > 0]
        popular = {f"Popular with customers like you ({document.describe(e.when)})" for e in lifted}
        for why in whys:
            if "product" in why:
                assert why["text"] == next(true_texts(customer, name, why["product"]))
            elif why["cause"] == "popularity":
                assert why["text"] in claim(customer, name, now)
            elif why["cause"] == "other activity":
                assert why["effect"]
        regretted = sum(effect for n, effect in logit.past.items() if customer.did(n, REGRETS))
        if named and sum(logit.past.values()) >= max(0.1, logit.experts, 2 * regretted):
            assert whys[0]["product"] == named[0]
        elif logit.experts >= 0.1 and sum(customer.lift(e, name) for e in customer.necessary()) > 0:
            assert whys[0]["text"] in popular
        else:
            assert whys[0]["cause"] == "popularity"


@seeded(20)
def test_an_answer_is_the_same_alone_and_in_any_batch(seed):
    document, _, draw = case(seed, products=[8, 45])
    model, ids = Model(document), document.products.ids
    asks = [{}, {"top": 2}, {"product": ids[0]}, {"products": [*ids[:4], {"id": "x", "price": 5}]}]
    asks += [{"rank_by": "satisfaction"}] * bool(document.ratings.labels)
    events = [choosers.event(draw, document) | draw.choice(asks) for _ in range(6)]
    events.append({"profile": {}, "history": {ids[0]: "5", ids[0].upper(): "1"}})
    times = [some_now(draw) for _ in events]
    alone = [outputs(model, [e], [time])[0] for e, time in zip(events, times, strict=True)]
    assert outputs(model, events, times) == alone
    assert outputs(model, events[:2:-1], times[:2:-1]) == alone[:2:-1]


@seeded(25)
def test_ranking_by_satisfaction_is_that_of_the_model_without_choices(seed):
    document, event, _ = case(seed, products=[8, 45], scales=["stars", "returns"])
    event |= {"rank_by": "satisfaction", "top": 4}
    blank = {"interest": None, "score": None, "why": []}
    wanted = predictions(Model(choosers.without_choices(document)), event)
    assert [got | blank for got in predictions(Model(document), event)] == wanted
    assert not any(Customer(document, event).did(got["product"], {"dislike"}) for got in wanted)


def described(draw):
    """A product's attributes, and the same as cells."""
    cells = {"price": draw.randrange(30), "genres": "crime|food", "stocked": "true"}
    title = choosers.title(draw)
    return cells | {"title": title}, cells | {"": title}


@seeded(30)
def test_a_product_that_the_event_describes_is_scored_by_its_terms(seed):
    document, event, draw = case(seed)
    customer, (attributes, cells) = Customer(document, event), described(draw)
    event["products"] = [{"id": "new", **attributes}, "bare", document.products.ids[0]]
    got = {each["product"]: each for each in predictions(Model(document), event)}
    for name, known in ("new", cells), ("bare", {}):
        logit = customer.logit(Product(document, name, known))
        assert_agrees(got[name], customer, logit, customer.interest(name, known))


@pytest.mark.parametrize("kind", ["similar", "together", "bestsellers"])
def test_the_effects_of_a_described_product_add_up_in_a_list_with_a_lead(kind):
    document, draw = choosers.document(2), Random(2)
    ids, mix = document.products.ids, document.choices.lists["similar"]
    near = mix.neighbours.model_copy(update={"strengths": mix.neighbours.strengths[:, :1]})
    narrow = mix.model_copy(update={"channels": mix.channels[:1], "neighbours": near})
    lists = document.choices.lists | {"similar": narrow}
    choices = document.choices.model_copy(update={"lists": lists})
    event = {"profile": {}, "activity": ids[2:5], "list": kind, "anchors": ids[:2]}
    event["products"] = [{"id": "new", **described(draw)[0]}, ids[6]]
    answers = predictions(Model(document.model_copy(update={"choices": choices})), event)
    assert len(answers) == 2
    for got in answers:
        assert sum(why["effect"] for why in got["why"]) == pytest.approx(got["score"], abs=1e-3)


@seeded(30)
def test_a_product_that_the_store_adds_or_changes_is_scored_by_its_terms(seed):
    document, event, draw = case(seed)
    (attributes, cells), old = described(draw), draw.choice(document.products.ids)
    # The experts on ratings do not read `stocked`.
    model = Model(document).updated({"new": Listing(attributes)})
    model = model.updated({old: Listing({"stocked": "true"})})
    customer = Customer(document, event, listings={"new": cells, old: {"stocked": "true"}})
    answers = predictions(model, event | {"products": ["new", old]})
    assert len(answers) == 2
    for got in answers:
        name = got["product"]
        assert_agrees(got, customer, customer.logits[name], customer.interest(name))


@seeded(12)
def test_a_saved_model_has_the_same_digest_and_answers(seed):
    document, event, _ = case(seed, products=[1, 8, 600])
    model = Model(document)
    loaded = Model.from_json(model.to_json(), "saved")
    assert loaded.digest == model.digest
    assert outputs(loaded, [event], [None]) == outputs(model, [event], [None])


def test_now_is_the_records_timestamp_or_else_the_latest_time_in_the_activity():
    document = choosers.document(4)
    model, ids = Model(document), document.products.ids
    times = END - 3 * DAY, END
    activity = [{"product": n, "order": n, "time": t} for n, t in zip(ids, times, strict=False)]
    event = {"profile": {}, "activity": activity}
    untimed, before, then, later, month, far, further = (
        predictions(model, event, None if days is None else END + days * DAY)
        for days in (None, -9, 0, 1, 30, 40, 900)
    )
    assert model.predict([{}], activity=activity, reasons=None)[0]["predictions"] == untimed
    assert untimed == before == then != later
    assert month != far == further
