from collections import Counter

import pytest

from benchmarks.judges import Scenario, run
from needrate.rollout.customer_record import Bought, Customer, Served
from needrate.rollout.measures import compare
from needrate.rollout.verdict import decide, next_step, on_verdict
from support.arms import arm, both

USUAL = {"converted": 500, "clickers": 2000, "returners": 25, "glad": 300, "sorry": 100}


@pytest.mark.parametrize(
    ("measure", "candidate", "outcome", "words"),
    [
        ("conversion", {"converted": 700, "returners": 35}, "better", "conversion differs"),
        ("conversion", {"converted": 350}, "worse", "-0.0150"),
        ("conversion", {"converted": 520}, "undecided", "+0.0020"),
        ("conversion", {"converted": 700, "returners": 140}, "guarded", "return something"),
        ("conversion", {"converted": 700, "glad": 200, "sorry": 200}, "guarded", "less glad"),
        ("conversion", {"converted": 700, "spending": 12}, "guarded", "it earns less"),
        ("clicks", {"clickers": 2500}, "better", "+0.0500"),
        ("clicks", {"clickers": 2500, "converted": 300, "spending": 0}, "guarded", "it earns less"),
        ("clicks", {"clickers": 2500, "converted": 300, "spending": 46}, "guarded", "fewer"),
        ("clicks", {"clickers": 2500, "converted": 300, "spending": 80}, "better", "+0.0500"),
        ("satisfaction", {"glad": 600}, "better", "+0.0300"),
        ("satisfaction", {"glad": 600, "spending": 21}, "guarded", "it earns less"),
    ],
)
def test_a_better_candidate_that_does_harm_is_not_promoted(measure, candidate, outcome, words):
    verdict = decide(both(arm(**USUAL), arm(**USUAL | candidate)), measure, in_shadow=False)
    assert (verdict.outcome, words in verdict.explanation) == (outcome, True)
    step = on_verdict(verdict)
    assert (step is not None and step.action == "promoted") == (outcome == "better")


@pytest.mark.parametrize(
    ("candidate", "time_used", "action"),
    [
        ({"spending": 21}, 0, "withdrawn"),
        ({"converted": 495}, 0.49, None),
        ({"converted": 495}, 0.5, "withdrawn"),
        ({"converted": 505}, 0.99, None),
    ],
)
def test_the_loop_does_not_wait_for_a_candidate_that_has_no_hope(candidate, time_used, action):
    counts = both(arm(**USUAL), arm(**USUAL | candidate))
    step = next_step(decide(counts, "conversion", False), counts, 0.5, time_used)
    assert (step and step.action) == action


@pytest.mark.parametrize("converted", range(560, 660, 10))
def test_the_range_in_percent_leaves_out_zero_just_when_the_difference_does(converted):
    found = compare(both(arm(converted=500), arm(converted=converted)), "conversion")
    assert found.relative.difference == pytest.approx(converted / 500 - 1)
    assert found.relative.is_proven == found.interval.is_proven == (converted >= 610)


def test_an_earlier_releases_record_counts_what_it_did():
    customer = Customer(exact_ids=True, purchases=[Bought(5, 0, 32)])
    customer.serve("control", "a", Served(1, 0, True, {}))
    assert "control:converted" not in customer.counts((), 9)
    customer.buy(Bought(5, 0, 32, kind="purchase"))
    customer.trim()
    assert len(customer.purchases) == 1


@pytest.mark.parametrize("measure", ["clicks", "conversion"])
def test_a_bot_and_logins_raise_few_false_alarms_and_a_gain_is_found(measure):
    def ends(**options):
        return Counter(run(Scenario(measure, **options), n, 100_000, 100)[0] for n in range(100))

    assert ends(has_bot=True, has_logins=True)["undecided"] >= 95
    assert ends(gain=0.1)["better"] >= 90
