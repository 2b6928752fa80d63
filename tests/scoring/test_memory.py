import asyncio
import json

import pytest

from needrate.common.kinds import KINDS
from needrate.events.decoding.mapping import FieldMapping
from needrate.events.types import ProfileEvent
from needrate.recommend.activity import Activity, Entry
from needrate.recommend.query import Options
from needrate.scoring.batch import Deployed, Message
from needrate.scoring.pipeline import Pipeline
from needrate.scoring.remembered import Remembered, fill_in
from support import catalogues

MODEL = catalogues.model(with_history=True)
STORED = {
    "7": Remembered(
        {"use": "play", "age": 25},
        Activity.of(
            [
                Entry("p2", "buy"),
                Entry("p3", "buy"),
                "p4",
                Entry("p1", rating="5"),
                Entry("p2", rating="1"),
            ],
            {},
        ),
    ),
    "new": Remembered(),
}
PROFILE, HISTORY = STORED["7"].attributes, {"p2": "1", "p3": None, "p1": "5"}


def answered(events, key=None, calls=None, **options):
    def recall(customers):
        (calls if calls is not None else []).append(sorted(customers))
        return STORED

    messages = [Message(json.dumps(event).encode(), "t", 0, key) for event in events]
    list(Pipeline(recall=recall, **options).run(messages, Deployed("shop", 1, MODEL)))
    return [one.rejection or json.loads(one.output) for one in messages]


@pytest.mark.parametrize(
    ("own", "profile", "history"),
    [
        ({}, PROFILE, HISTORY),
        ({"profile": {"AGE": 60, "use": None}}, {"use": "play", "age": 60}, HISTORY),
        ({"history": {"P1": 1, "p2": None, "p9": 4}}, PROFILE, HISTORY | {"p1": 1, "p9": 4}),
        ({"customer_id": "new"}, {}, None),
        ({"customer_id": None, "profile": {"age": 60}}, {"age": 60}, None),
    ],
)
def test_the_store_fills_in_what_an_event_does_not_say(own, profile, history):
    (answer,) = answered([{"customer_id": 7} | own])
    assert answer["predictions"] == MODEL.predict([profile], history=history)[0]["predictions"]
    assert answer.keys().isdisjoint({"degraded", "ignored"})


def test_a_batch_takes_one_round_trip_and_its_events_do_not_affect_each_other():
    plain, own = (
        {"customer_id": 7},
        {"customer_id": 7, "profile": {"age": 70}, "history": {"p5": 1}},
    )
    answers = answered([plain, own, {"customer_id": "new"}, plain] * 10, calls=(calls := []))
    assert calls == [["7", "new"]]
    assert answers[0] == answers[-1] == answered([plain])[0]


def test_the_id_may_come_from_the_key_or_a_mapping():
    mapping = FieldMapping({"customer_id": ["user.id"]})
    wanted = answered([{"customer_id": "7"}])
    assert answered([{}], key=b"7") == answered([{"user": {"id": 7}}], mapping=mapping) == wanted


def test_what_goes_wrong_is_said():
    nobody, unread, odd = answered([{}, {"customer_id": "lost"}, {"customer_id": 7, "history": 3}])
    assert "no `customer_id` and no `profile`" in nobody.message
    assert unread["degraded"] is True and unread["predictions"]
    assert odd.kind == "InvalidEvent" and "`$.history`" in odd.message


def test_repeats_keep_rated_and_bought_products_in_and_exclude_still_works():
    best = [one["product"] for one in answered([{"customer_id": "new"}])[0]["predictions"][:2]]
    event = {"customer_id": "new", "history": dict.fromkeys(best)}
    shown = [
        {one["product"] for one in answered([event | more], **options)[0]["predictions"]} & {*best}
        for more, options in [({}, {}), ({"exclude": best[:1]}, {"options": Options(repeats=True)})]
    ]
    assert shown == [set(), {best[1]}]


def joined(stored, given, history=None, has_scale=True):
    event = ProfileEvent({}, activity=Activity.of(given, {}), history=history)
    fill_in(event, Remembered({}, Activity.of(stored, {})), MODEL.catalogue.lookup, has_scale)
    columns = event.activity.products, event.activity.kinds, event.activity.ratings
    return [f"{rating or KINDS[kind]} {name}" for name, kind, rating in zip(*columns, strict=True)]


def test_the_events_activity_follows_the_stored_and_what_both_have_counts_once():
    stored = [
        Entry("p1", "view", 1000),
        Entry("p2", "purchase", 2000, "o-1"),
        Entry("p2", "return", 3000, "o-1"),
        Entry("p3", "view", 4000),
    ]
    whole = ["view p1", "purchase p2", "return p2", "view p3"]
    assert joined(stored, stored[1:2]) == joined(stored, stored[1:]) == whole
    assert joined(stored, ["P1", "p1"]) == [*whole[1:], "view P1", "view p1"]
    assert joined(stored, [Entry("p3", time=4002)]) == whole
    others = [Entry("p3", time=9000), Entry("p2", order="o-2")]
    assert joined(stored, others) == [*whole, "view p3", "purchase p2"]


def test_the_events_ratings_win_and_a_model_without_a_scale_sees_purchases():
    stored = [Entry("p1", "purchase"), Entry("p1", rating="5"), Entry("p2", rating="4")]
    assert joined(stored, [], history={"P1": 1, "p2": None}) == ["purchase p1", "4 p2"]
    assert joined(stored, [Entry("p2", rating=1)]) == ["purchase p1", "5 p1", "1 p2"]
    assert joined(stored, [], has_scale=False) == ["purchase p1", "purchase p2"]


def test_the_event_loop_goes_on_while_customers_are_recalled():
    async def ask():
        asked, may_answer = asyncio.Event(), asyncio.Event()

        async def recall(customers):
            asked.set()
            await may_answer.wait()
            return dict.fromkeys(customers, Remembered())

        messages = [Message(b'{"customer_id": "c"}', "test", 0)]
        answering = asyncio.ensure_future(
            anext(Pipeline(recall=recall).stream(messages, Deployed("shop", 1, MODEL)))
        )
        await asked.wait()
        assert not messages[0].output
        may_answer.set()
        return await answering

    (message,) = asyncio.run(ask())
    assert json.loads(message.output)["predictions"] and not message.degraded
