from collections import Counter

import pytest

from benchmarks.value import Scenario, run
from needrate.rollout.counts import UNIT, Counts, buyer_counts
from needrate.rollout.customer_record import Bought, Customer, Served
from needrate.rollout.verdict import decide, next_step


def spent(control, candidate, customers=2000):
    counts = Counts({"control:customers": customers, "candidate:customers": customers})
    for arm, totals in ("control", control), ("candidate", candidate):
        for total in totals:
            counts.update({f"{arm}:{name}": n for name, n in buyer_counts(total).items()})
    return counts


def test_one_huge_order_is_capped_and_decides_nothing():
    counts = spent([30] * 200, [30] * 199 + [1e12])
    assert counts.value_cap() == 32
    assert counts.value("candidate").total == pytest.approx(30 * 199 + 32)
    assert decide(counts, "value", False).outcome == "undecided"


def test_a_customer_counts_what_they_spent_since_their_first_visit_once_less_refunds():
    customer, hour = Customer(exact_ids=True), 3_600_000
    for bought in (0, 0, 99), (2 * hour, 1, 40), (2 * hour, 1, 40), (3 * hour, 2, -8):
        customer.buy(Bought(*bought))
    customer.serve("control", "a", Served(hour, 0, True, {"good": 1}))
    assert Counts(customer.counts({"good"}, hour)).value("control").total == 32


@pytest.mark.parametrize(("glad", "outcome"), [(400, "better"), (250, "guarded")])
def test_earning_more_is_not_enough_if_customers_are_less_glad(glad, outcome):
    counts = spent([30] * 200, [30] * 400)
    for arm, count in ("control", 400), ("candidate", glad):
        net = {"satisfaction": (2 * count - 500) * UNIT, "satisfaction squared": 500 * UNIT**2}
        counts.update({f"{arm}:{name}": n for name, n in (net | {"raters": 500}).items()})
    verdict = decide(counts, "value", False)
    step = next_step(verdict, counts, 0.1, 0.5)
    assert (verdict.outcome, step and step.action) == (outcome, "promoted" if glad > 300 else None)


def test_the_estimate_of_more_customers_is_about_what_a_verdict_takes():
    def verdict(times):
        return decide(spent([30] * 200 * times, [30] * 220 * times, 2000 * times), "value", False)

    times = 1 + verdict(1).more_customers // 4000
    assert (verdict(times - 1).outcome, verdict(times + 1).outcome) == ("undecided", "better")


def test_heavy_tails_raise_few_false_alarms():
    ends = Counter(run(Scenario("Pareto"), seed, 10_000, 50)[0] for seed in range(100))
    assert ends["undecided"] >= 95
