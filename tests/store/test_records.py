from itertools import chain

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from needrate.store import records
from needrate.store.records import Fact, Record, decode, encode, settled
from support.store import history

# Few times and names, so that ties and rivals are common.
STAMP = st.integers(0, 5), st.integers(0, 1)
NAMES = st.sampled_from(["a", "A", "b", "c"])
FACTS = st.lists(
    st.builds(Fact, *STAMP, st.just("attribute"), NAMES, st.sampled_from([None, 1, "x", ["y"]]))
    | st.builds(Fact, *STAMP, st.just("rating"), NAMES, st.sampled_from("12"))
    | st.builds(Fact, *STAMP, st.just("purchase"), NAMES, st.none())
    | st.builds(Fact, *STAMP, st.just("forgotten"), st.just(""), st.none()),
    max_size=14,
)


@settings(max_examples=400)
@given(FACTS, st.randoms(use_true_random=False))
def test_a_record_depends_on_neither_order_nor_repeats(facts, random):
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(records.MOST, "rating", 2)
        again, record = [*facts, *facts[::2]], Record()
        random.shuffle(again)
        for fact in again:
            record = decode(encode(settled(chain(record.facts(), [fact]))[0]))
        assert encode(record) == encode(settled(facts)[0])


def test_the_latest_stands_and_a_purchase_erases_no_rating():
    record, _ = settled(
        [
            Fact(9, 0, "purchase", "kiss"),
            Fact(9, 1, "purchase", "heist"),
            Fact(5, 1, "rating", "kiss", "2"),
            Fact(5, 0, "rating", "kiss", "4"),
            Fact(3, 7, "rating", "alibi", "5"),
            Fact(1, 0, "rating", "orbit", "1"),
            Fact(2, 0, "forgotten"),
        ]
    )
    assert history(record) == {"kiss": "2", "heist": None, "alibi": "5"}
    assert record.history.keys() == ["kiss", "heist", "alibi", "kiss"]


def test_past_the_cap_the_oldest_go_and_are_counted():
    record, excess = settled(Fact(time, 0, "rating", f"p{time}", "3") for time in range(5003))
    assert (record.history.keys()[0], len(record.history), excess) == ("p3", 5000, 3)
