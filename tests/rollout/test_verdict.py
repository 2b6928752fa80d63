from collections import Counter

import pytest

from benchmarks.simulation import SCENARIOS, run
from needrate.rollout.counts import Counts
from needrate.rollout.statistics import Sample, between, sample_ratio_p
from needrate.rollout.verdict import decide


def test_the_confidence_sequence_of_two_shares():
    interval = between(Sample(2000, 1400, 1400), Sample(2000, 1500, 1500))
    assert (interval.low, interval.high) == pytest.approx((0.0071372, 0.0928628), abs=1e-7)


def test_the_sample_ratio_check():
    assert sample_ratio_p(5200, 4800) == pytest.approx(6.334e-5, rel=1e-3)
    assert sample_ratio_p(0, 0) == 1


def test_unequal_arms_are_broken_however_good_the_candidate_looks():
    sizes = {"control:customers": 5300, "candidate:customers": 4700, "candidate:raters": 4700}
    counts = Counts(sizes | {"candidate:satisfaction": 4700 * 10_000})
    assert decide(counts, "satisfaction", in_shadow=False).outcome == "broken"


@pytest.mark.parametrize(
    ("raters", "gap", "outcome"),
    [(99, -5000, "waiting"), (100, -5000, "better"), (100, 5000, "worse"), (100, 0, "undecided")],
)
def test_a_lower_brier_score_wins_once_a_hundred_have_rated(raters, gap, outcome):
    sums = {"raters": raters, "brier": raters * gap, "brier squared": raters * gap**2}
    counts = Counts({f"paired:{name}": count for name, count in sums.items()})
    assert decide(counts, "brier", in_shadow=True).outcome == outcome


def outcomes(scenario):
    return Counter(run(SCENARIOS[scenario], seed, looks=200) for seed in range(100))


@pytest.mark.parametrize("scenario", ["identical", "equally good, in shadow"])
def test_looking_all_the_time_raises_few_false_alarms(scenario):
    assert outcomes(scenario)["undecided"] >= 95


def test_a_slightly_worse_candidate_is_caught_and_a_timid_one_never_wins():
    assert outcomes("65% against 70%")["worse"] >= 90
    assert outcomes("recommends less")["better"] == 0
