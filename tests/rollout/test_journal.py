from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from needrate.rollout.counts import UNIT
from needrate.rollout.journal import DAY_MS, MOST_LOOKS, Deed, Journal, Shown

HOUR = DAY_MS // 24
HOME = Shown(1 * HOUR, 0, 11, "home", "live", ["a", "b"])
BASKET = Shown(2 * HOUR, 0, 22, "basket", "live", ["b", "c"])


def deed(hour, kind, product, **details):
    return Deed(hour * HOUR, 0, kind, product, **details)


def totals(*deeds):
    """By placement and name, of all days."""
    found = Counter()
    for (_, placement, _, name), amount in Journal([BASKET, HOME], [*deeds]).figures().items():
        found[f"{placement} {name}".strip()] += amount / UNIT if name == "revenue" else amount
    return {name: amount for name, amount in found.items() if amount}


@pytest.mark.parametrize(
    ("view", "where"),
    [
        (deed(3, "view", "b"), "basket"),
        (deed(3, "view", "b", list_id=11), "home"),
        (deed(3, "cart", "a"), "home"),
        (deed(25, "view", "a"), "home"),
        (deed(26, "view", "a"), None),
        (deed(99, "view", "a", list_id=11), "home"),
        (deed(0, "view", "a"), None),
        (deed(0, "view", "a", list_id=11), "home"),
        (deed(3, "view", "z"), None),
    ],
)
def test_a_view_joins_the_list_that_it_names_or_else_the_latest_of_the_last_day(view, where):
    clicks = {f"{where} clicks": 1, f"{where} clicked_lists": 1}
    assert totals(view) == (clicks if where else {"unjoined": 1})


def test_a_list_id_of_no_list_with_that_product_is_counted_and_passed_over():
    found = totals(deed(3, "view", "c", list_id=11), deed(3, "view", "b", list_id=99))
    assert found == {"basket clicks": 2, "basket clicked_lists": 1, "unmatched_list_ids": 2}


def test_the_lists_of_one_page_may_share_their_id():
    journal = Journal(deeds=[deed(3, "view", product, list_id=11) for product in "ac"])
    beside = Shown(HOUR, 1, 11, "basket", "live", ["c"])
    assert list(map(journal.show, (HOME, beside, HOME))) == [True, True, False]
    assert journal.clicked() == [HOME, beside]


def test_an_order_counts_once_in_each_placement_and_once_for_the_shop():
    lines = [
        deed(4, "purchase", name, order=7, value=paid)
        for name, paid in zip("abcz", (1, 2, 4, 8), strict=True)
    ]
    assert totals(deed(3, "view", "a"), *lines) == {
        **{"home clicks": 1, "home clicked_lists": 1, "home orders": 1, "home revenue": 1},
        **{"basket clicks": 2, "basket clicked_lists": 1, "basket orders": 1, "basket revenue": 6},
        **{"orders": 1, "orders_through_lists": 1, "revenue": 15, "unjoined": 1},
    }


@pytest.mark.parametrize(
    ("returns", "left"),
    [
        ([{"product": "a", "value": -4}], (6, 30, 36)),
        ([{"product": "a"}, {"product": "a"}], (0, 30, 30)),
        ([{"product": "a"}, {"product": "a", "value": -4}], (-4, 30, 26)),
        ([{"product": "", "order": 7, "value": -20}], (5, 15, 20)),
        ([{"product": "z", "value": -5}], (10, 30, 35)),
    ],
)
def test_a_return_is_taken_from_where_its_purchase_went(returns, left):
    lines = deed(4, "purchase", "a", order=7, value=10), deed(4, "purchase", "c", order=7, value=30)
    found = totals(*lines, *(deed(200, "return", **each) for each in returns))
    assert tuple(found.get(f"{at}revenue", 0) for at in ("home ", "basket ", "")) == left


def test_a_purchase_that_is_sent_again_counts_once_and_views_do_not_push_it_out():
    sent = [deed(hour, "purchase", "a", fingerprint="f", order=7, value=3) for hour in (50, 3)]
    assert totals(*sent) == totals(sent[1])
    journal = Journal([HOME], [*sent, *(deed(60 + n, "view", "z") for n in range(2 * MOST_LOOKS))])
    journal.trim(0)
    assert len(journal.deeds) == MOST_LOOKS + 1 and sent[1] in journal.deeds


EVENTS = [HOME, BASKET, HOME, deed(3, "view", "b"), deed(3, "purchase", "a", order=1, value=2)]
EVENTS += [deed(9, "return", "a"), deed(1, "cart", "b")]


@given(st.permutations(EVENTS))
def test_the_figures_do_not_depend_on_the_order_of_reading(events):
    def figures(events):
        journal, total = Journal(), Counter()
        for event in events:
            total.subtract(journal.figures())
            journal.show(event) if isinstance(event, Shown) else journal.deeds.append(event)
            total.update(journal.figures())
            journal.trim(0)
        return {key: amount for key, amount in total.items() if amount}

    assert figures(events) == figures(EVENTS) != {}
