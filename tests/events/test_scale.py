import random

import pytest

from needrate.events.decoding.scale_watch import ScaleWatch
from needrate.events.interactions import Interaction

STARS = ["1", "2", "3", "4", "5"]


def used(watch, ratings):
    """Of (customer, rating) pairs, those that fit the scale and are not rejected."""
    rejected = watch.see([Interaction(str(c), "", "rating", rating=str(r)) for c, r in ratings])
    return [(c, r) for at, (c, r) in enumerate(ratings) if at not in rejected and str(r) in STARS]


@pytest.mark.parametrize("scale", [range(1, 11), range(5), range(1, 8), [1, 1.5, 2, 2.5, 3]])
@pytest.mark.parametrize("in_a_row", [1, 7, 40])
def test_nothing_of_another_scale_is_used(scale, in_a_row):
    watch = ScaleWatch(STARS)
    assert used(watch, [(n // in_a_row, scale[n % len(scale)]) for n in range(400)]) == []
    assert "another scale than the model's (1, 2, 3, 4, 5)" in watch.problem


def test_a_rating_at_a_time_is_refused_until_twenty_have_fitted():
    watch, chance = ScaleWatch(STARS), random.Random(0)
    used(watch, [(n, 10) for n in range(5)])
    assert not any(used(watch, [(n, chance.randint(1, 10))]) for n in range(500))
    used(watch, [("last", 10)])
    assert [bool(used(watch, [("probe", 4)])) for _ in range(22)] == [False] * 20 + [True] * 2
    assert not watch.problem


def test_one_hostile_customer_neither_stops_the_rest_nor_delays_their_recovery():
    honest = [(n, 3) for n in range(100)]
    stream = [rating for pair in honest for rating in (pair, ("hostile", 9), ("hostile", 8))]
    watch = ScaleWatch(STARS)
    assert used(watch, stream) == honest
    used(watch, [(n, 10) for n in range(5)])
    assert used(watch, stream)[-79:] == honest[-79:]


@pytest.mark.parametrize(("stray", "every"), [(99, 10), ("superb", 2)])
def test_a_few_strays_and_slips_of_another_kind_cost_only_themselves(stray, every):
    stream = [(n, 4 if n % every else stray) for n in range(300)]
    assert len(used(ScaleWatch(STARS), stream)) == 300 - 300 // every


def test_one_customers_run_on_another_scale_is_not_used():
    stream = [("a", 4), *(("b", stars) for stars in range(1, 11)), ("c", 2)]
    watch = ScaleWatch(STARS)
    assert used(watch, stream) == [("a", 4), ("c", 2)]
    assert not watch.problem
