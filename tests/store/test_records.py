import math
from itertools import chain

import msgspec
from hypothesis import given, settings
from hypothesis import strategies as st

from needrate.common.kinds import KINDS, PURCHASE, RETURN, VIEW
from needrate.store.facts import Fact, Tombstone
from needrate.store.records import Record, activity_in, decode, encode, settled
from support.store import history

NAMES = st.sampled_from(["a", "b", "c"])
TIMES = st.integers(0, 5)  # Few, so that ties and wrong clocks are common.
UPDATES = st.tuples(TIMES, st.just("attribute"), NAMES, st.sampled_from([None, 1, "x", ["y"]]))
FEEDBACK = st.tuples(TIMES, st.just("rating"), NAMES, st.sampled_from("12")) | st.tuples(
    TIMES, st.sampled_from(KINDS), NAMES, st.none()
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
    assert activity_in(record).products == ["alibi", "kiss", "kiss", "heist"]


def test_past_the_cap_the_oldest_go_and_are_counted():
    record, excess = settled(Fact(time, 0, "rating", f"p{time}", "3") for time in range(5003))
    assert (activity_in(record).products[0], len(record.activity), excess) == ("p3", 5000, 3)


def test_each_purchase_is_kept_but_a_copy_of_one_is_not():
    bought = Fact(1000, 0, "purchase", "tea", None, 7)
    facts = [
        bought,
        bought._replace(time=2000, offset=1),
        bought._replace(time=3000, offset=2, order="o-1"),
        bought._replace(time=4000, offset=3, order="o-1", kind="return"),
        bought._replace(time=5000, offset=4, order="o-1"),
        bought._replace(time=3500, offset=88, order="o-1", source=0),
        bought._replace(time=6000, offset=5, key=9),
        bought._replace(time=7000, offset=6, key=9),
    ]
    activity = activity_in(after(facts, facts))
    assert (activity.times, activity.orders) == ([1, 2, 3, 4, 6], ["", "", "o-1", "o-1", ""])
    assert activity.kinds == [PURCHASE] * 3 + [RETURN, PURCHASE]


def test_a_flood_of_views_pushes_out_only_views():
    views = [Fact(1000 + at, at, "view", f"p{at}", None, 7) for at in range(1000)]
    activity = activity_in(after([Fact(0, 0, "purchase", "tea")], views))
    assert activity.kinds == [PURCHASE] + [VIEW] * 200
    assert activity.products[:2] == ["tea", "p800"] and math.isnan(activity.times[0])


def test_a_record_without_kinds_is_put_in_order_and_its_purchases_are_not_doubled():
    history = "tea\0jam\0pot\0", "\0\0" + "5\0"
    released = [{}, history, [2000, 3000, 1000], [4, 5, 6], None, [0, 7], [0, 1, 1]]
    record = decode(msgspec.msgpack.encode(released))
    assert activity_in(record).products == ["pot", "tea", "jam"]
    loaded_again = Fact(2000, 4, "purchase", "tea", None, 0, key=11)
    read_again = Fact(3000, 5, "purchase", "jam", None, 7, "o-1")
    activity = activity_in(after(record.changes(), [loaded_again, read_again]))
    assert (activity.products, activity.ratings) == (["pot", "tea", "jam"], ["5", "", ""])
