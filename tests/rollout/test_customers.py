import math
import sys
from itertools import count, permutations

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from needrate.rollout import customer_record as customers
from needrate.rollout.customer_record import Customer, Rated, Served

WINDOW = 100


def served(time, good, product="a", arm="control"):
    chances = {"Good": good, "Poor": round(1 - good, 4)}
    return lambda customer: customer.serve(arm, product, Served(time, time, good >= 0.5, chances))


def rated(time, label, product="a"):
    return lambda customer: customer.rate(product, Rated(time, time, label))


def after(*events):
    customer = Customer()
    for event in events:
        event(customer)
        customer.trim()
        customer = msgspec.json.decode(msgspec.json.encode(customer), type=Customer)
    return customer


def counts(*events):
    return after(*events).counts({"good"}, WINDOW)


def test_a_customer_counts_once_with_the_mean_of_their_products_latest_ratings():
    got = counts(
        served(1, 0.1),
        served(2, 0.8),
        served(9, 0.3),
        served(2, 0.6, "b"),
        rated(3, "poor"),
        rated(4, "good"),
        rated(5, "poor", "b"),
        rated(5, "good", "never served"),
    )
    brier = (2 * 0.2**2 + 2 * 0.6**2) / 2
    assert got == {
        "control:customers": 1,
        "control:raters": 1,
        "control:ratings": 2,
        "control:right": 1,
        "control:recommended": 2,
        "control:rightly recommended": 1,
        "control:satisfaction": 0,
        "control:satisfaction squared": 0,
        "control:brier": round(brier * 10_000),
        "control:brier squared": round(brier * 10_000) ** 2,
    }


def test_a_rating_before_the_prediction_or_past_the_window_does_not_count():
    for time in (4, 5 + WINDOW + 1):
        assert counts(served(5, 0.8), rated(time, "good")) == {"control:customers": 1}


def test_a_shadow_is_paired_on_the_products_that_both_scored():
    events = served(1, 0.5), served(1, 0.9, arm="shadow"), served(1, 0.5, "b")
    got = counts(*events, rated(2, "good"), rated(2, "poor", "b"))
    assert (got["paired:raters"], got["paired:brier"]) == (1, 200 - 5000)


def test_the_product_may_go_unnamed_where_that_leaves_no_doubt():
    assert counts(served(1, 0.8), rated(2, "good", ""))["control:raters"] == 1
    assert counts(served(1, 0.8, ""), rated(2, "good"))["control:raters"] == 1
    assert "control:raters" not in counts(served(1, 0.8), served(1, 0.8, "b"), rated(2, "good", ""))


def test_a_tireless_visitor_has_a_bounded_record():
    customer = Customer()
    for time in range(3000):
        served(time, 0.5)(customer), served(time, 0.5, str(time))(customer)
    customer.trim()
    assert sum(map(len, customer.served["control"].values())) == 5000
    assert (
        customer.served["control"]["a"][0].time,
        min(map(int, customer.served["control"].keys() - {"a"})),
    ) == (500, 500)


def test_a_rating_that_is_read_before_its_prediction_moves_to_another_counter():
    customer, rating = Customer(exact_ids=True), Rated(500, 0, "good")
    assert customer.account([("a", rating)], math.inf, WINDOW) == {"no prediction": 1}
    served(1, 0.8)(customer)
    assert customer.account([], 1, WINDOW) == {"no prediction": -1, "too late": 1}
    served(450, 0.8)(customer)
    assert customer.account([], 450, WINDOW) == {"too late": -1, "joined": 1}
    assert customer.account([], 0, WINDOW) == {}


EVENTS = [
    *(
        served(time, time / 20, p, arm)
        for time in (2, 8)
        for p in "ab"
        for arm in ("control", "shadow")
    ),
    *(
        rated(time, label, p)
        for time, label in [(1, "poor"), (5, "good"), (9, "poor")]
        for p in "ab"
    ),
]


@given(st.lists(st.sampled_from(EVENTS), max_size=30), st.randoms(), st.integers(1, 5))
def test_neither_order_nor_repeats_change_the_counts_even_past_the_caps(events, chance, cap):
    jumbled = chance.sample(events * 2, 2 * len(events))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(customers, "MOST_SERVED", cap), patch.setattr(customers, "MOST_RATINGS", cap)
        assert counts(*jumbled) == counts(*events)


def test_an_unnamed_product_is_the_one_that_the_customer_last_saw():
    unnamed = served(1, 0.8), rated(2, "good", "")
    assert counts(*unnamed, served(3, 0.1, "b")) == counts(*unnamed)
    assert counts(*unnamed, rated(3, "good"))["control:ratings"] == 1
    assert "paired:raters" not in counts(*unnamed, served(1, 0.9, "b", "shadow"))


def exact(*events):
    return counts(lambda customer: setattr(customer, "exact_ids", True), *events)


@pytest.mark.parametrize(("one", "other"), [("aB3x", "Ab3X"), ("1.1", "1.10"), ("07", "7")])
def test_products_whose_ids_are_alike_stay_apart(one, other):
    events = (
        served(1, 0.9, one),
        served(1, 0.1, other),
        rated(2, "good", one),
        rated(3, "poor", other),
    )
    for order in permutations(events):
        got = exact(*order)
        assert (got["control:ratings"], got["control:right"]) == (2, 2)


@pytest.mark.parametrize(
    ("product", "spelled"), [("aB3x", "AB3X"), ("701", "701.0"), ("0701", "701.0")]
)
def test_another_spelling_joins_and_replaces_an_earlier_rating(product, spelled):
    for order in permutations(
        [served(1, 0.9, product), rated(2, "poor", product), rated(3, "good", spelled)]
    ):
        assert exact(*order) == counts(served(1, 0.9), rated(3, "good"))


def test_a_spelling_that_fits_two_products_joins_neither():
    for order in permutations(
        [served(1, 0.9, "aB3x"), served(1, 0.1, "Ab3X"), rated(2, "good", "ab3x")]
    ):
        assert exact(*order) == {"control:customers": 1}


def test_a_record_from_before_exact_ids_counts_as_it_did():
    visit = '[[1,1,true,{"Good":0.9,"Poor":0.1}]]'
    stored = f'[{{"control":{{"07":{visit},"ab":{visit}}}}},{{"7":[2,2,"good"],"ab":[2,3,"good"]}}]'
    customer = msgspec.json.decode(stored, type=Customer)
    assert customer.counts({"good"}, WINDOW) == counts(served(1, 0.9), rated(2, "good"))
    served(3, 0.9, "aB")(customer)
    rated(4, "poor", "aB")(customer)
    assert customer.counts({"good"}, WINDOW) == counts(served(3, 0.9), rated(4, "poor"))


@pytest.mark.parametrize(("viewed", "named"), [("v{}", "r{}"), ("v{}", ""), ("", "r{}")])
def test_the_work_for_a_rating_does_not_grow_with_the_products_viewed(viewed, named):
    customer, steps = Customer(exact_ids=True), count()
    for time in range(1000):
        served(time, 0.5, viewed.format(time))(customer)
    ratings = [(named.format(n), Rated(1000 + n, n, "good")) for n in range(200)]
    sys.setprofile(lambda *_: next(steps))
    try:
        outcomes = customer.account(ratings, 0, 10**6)
    finally:
        sys.setprofile(None)
    assert outcomes.total() == 200
    assert next(steps) < 1000 * 200
