from itertools import chain

from hypothesis import given, settings
from hypothesis import strategies as st

from needrate.store.facts import Fact, Tombstone
from needrate.store.records import Record, decode, encode, settled
from support.store import history

NAMES = st.sampled_from(["a", "b", "c"])
TIMES = st.integers(0, 5)  # Few, so that ties and wrong clocks are common.
UPDATES = st.tuples(TIMES, st.just("attribute"), NAMES, st.sampled_from([None, 1, "x", ["y"]]))
FEEDBACK = st.tuples(TIMES, st.just("rating"), NAMES, st.sampled_from("12")) | st.tuples(
    TIMES, st.just("purchase"), NAMES, st.none()
)


def partition(source, entries):
    return [
        Fact(time, offset, *rest, source) if rest else Tombstone(time, offset, source)
        for offset, (time, *rest) in enumerate(entries)
    ]


def after(*batches):
    record = Record()
    for batch in batches:
        record = decode(encode(settled(chain(record.changes(), batch))[0]))
    return record


@settings(max_examples=400)
@given(
    st.lists(UPDATES | st.tuples(TIMES), max_size=8),
    st.lists(FEEDBACK, max_size=8),
    st.randoms(use_true_random=True),
)
def test_a_record_depends_on_neither_batches_nor_repeats_nor_which_topic_is_ahead(
    updates, feedback, random
):
    topics, read, batches = [partition(1, updates), partition(2, feedback)], [0, 0], []
    while read != list(map(len, topics)):
        which = random.randrange(2)
        start = random.randint(0, read[which])
        end = random.randint(start, len(topics[which]))
        batches.append(topics[which][start:end])
        read[which] = max(read[which], end)
    assert encode(after(*batches)) == encode(after(chain(*topics)))


def test_within_a_partition_the_later_offset_wins_whatever_the_clocks_say():
    ahead, early = (9000, "attribute", "stock", 5), (10, "attribute", "Stock", 0)
    assert after(partition(1, [ahead, early])).attributes == {"Stock": 0}
    assert after(partition(1, [ahead, (20,)])).attributes == {}
    assert after(partition(1, [(9000,), early])).attributes == {"Stock": 0}


def test_the_latest_stands_and_a_purchase_erases_no_rating():
    record, _ = settled(
        [
            Fact(9, 0, "purchase", "kiss"),
            Fact(9, 1, "purchase", "heist"),
            Fact(5, 1, "rating", "kiss", "2"),
            Fact(5, 0, "rating", "kiss", "4"),
            Fact(3, 7, "rating", "alibi", "5"),
            Fact(1, 0, "rating", "orbit", "1"),
            Tombstone(2),
        ]
    )
    assert history(record) == {"kiss": "2", "heist": None, "alibi": "5"}
    assert record.history.keys() == ["kiss", "heist", "alibi", "kiss"]


def test_past_the_cap_the_oldest_go_and_are_counted():
    record, excess = settled(Fact(time, 0, "rating", f"p{time}", "3") for time in range(5003))
    assert (record.history.keys()[0], len(record.history), excess) == ("p3", 5000, 3)
