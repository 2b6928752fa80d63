"""The join's rule on cases worked by hand. The monitor's tests hold both its callers to it."""

from needrate.rollout.attribution import NO_PRODUCT, Reaction, Visit, fill_products, join


def joined(visits, ratings):
    """From (time, products) and (time, product) to (visit's time, rating's time, product)."""
    visits = [Visit((time, n), products, time) for n, (time, products) in enumerate(visits)]
    ratings = [Reaction((time, n), product, time) for n, (time, product) in enumerate(ratings)]
    pairs = join(visits, fill_products(visits, ratings))
    return [(visit and visit.event, rating.event, rating.product) for visit, rating in pairs]


def test_a_rating_joins_the_last_earlier_visit_about_its_product():
    visits = [(9, ["a"]), (1, ["a"]), (2, ["a", "b"]), (3, ["b"])]
    assert joined(visits, [(5, "a"), (5, "c")]) == [(2, 5, "a"), (None, 5, "c")]


def test_a_visit_in_the_same_millisecond_is_earlier_whatever_its_offset():
    assert joined([(1, ["a"]), (5, ["a"])], [(5, "a")]) == [(5, 5, "a")]


def test_a_ranking_of_the_whole_catalogue_is_about_every_product():
    visits = [(1, ["a"]), (2, None), (3, ["b"])]
    assert joined(visits, [(4, "a"), (4, "b")]) == [(2, 4, "a"), (3, 4, "b")]


def test_a_rating_with_no_product_takes_that_of_the_last_visit_if_it_had_one():
    assert joined([(1, ["a"]), (2, ["b"]), (4, ["c"])], [(3, "")]) == [(2, 3, "b")]
    assert joined([(1, ["a"]), (2, ["a", "b"])], [(3, "")]) == [(None, 3, NO_PRODUCT)]


def test_a_later_rating_replaces_one_of_the_same_visit_only():
    ratings = [(2, "a"), (3, ""), (5, "a")]
    assert joined([(1, ["a"]), (4, ["a"])], ratings) == [(1, 3, "a"), (4, 5, "a")]


def test_a_rating_from_a_slow_clock_joins_the_first_visit_within_five_minutes():
    visits = [(300_005, ["a"]), (300_006, ["a", "b"])]
    assert joined(visits, [(5, "a"), (5, "b")]) == [(300_005, 5, "a"), (None, 5, "b")]
