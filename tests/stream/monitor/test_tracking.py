"""Counting in a real Redis, fed with records directly."""

import json
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from itertools import count
from types import SimpleNamespace

import pytest
from aiokafka import TopicPartition

from needrate.registry.rollouts import Rollouts
from needrate.stream.kafka.producer import now_ms
from needrate.stream.kafka.settings import Topics
from needrate.stream.monitor.counting import Fetched
from needrate.stream.monitor.settings import MonitorSettings
from needrate.stream.monitor.status import status
from needrate.stream.monitor.tracking import LOST, Tracker
from support import paper

HOUR = 3_600_000
TOPICS = Topics()
SETTINGS = MonitorSettings(TOPICS, window=timedelta(hours=10))


class Feed:
    def __init__(self, registry):
        self.registry, self.rollout, self._offsets = registry, None, count()
        self.tracker = Tracker(registry, SETTINGS)
        registry.publish(paper.model(0))
        registry.publish(paper.model(1), activate=False)

    def start(self, share=0.5, **options):
        self.rollout = Rollouts(self.registry).start(2, share, **options).id

    def fetched(self, topic, values, hours_ago=0):
        time = now_ms() - hours_ago * HOUR
        records = [
            SimpleNamespace(key=None, value=json.dumps(v).encode(), timestamp=time, offset=offset)
            for v, offset in zip(values, self._offsets, strict=False)
        ]
        offsets = range(records[0].offset, records[-1].offset + 1)
        return Fetched(TopicPartition(topic, 0), records, offsets, time)

    def served(self, arm, customers, hours_ago=0, **changes):
        chances = {"Poor": 0.1, "Average": 0.2, "Good": 0.7}
        answer = {
            "model": self.registry.name,
            "digest": paper.model(int(arm in ("candidate", "shadow"))).digest[:12],
            "arm": arm,
            "rollout": None if arm == "live" else self.rollout,
            "predictions": [{"product": "A", "probabilities": chances, "decision": "recommend"}],
        } | changes
        answers = [answer | {"customer_id": customer} for customer in customers]
        return self.fetched(TOPICS.output_topic, answers, hours_ago)

    def rated(self, rating, customers, hours_ago=0):
        ratings = [{"customer_id": c, "product": " a", "rating": rating} for c in customers]
        return self.fetched(TOPICS.feedback_topic, ratings, hours_ago)

    def count(self, *fetches):
        for fetched in fetches:
            self.tracker.count([fetched])
        self.tracker.check_rollout()
        return status(self.registry)


@pytest.fixture
def feed(registry):
    return Feed(registry)


def some(prefix, number):
    return [f"{prefix}{n}" for n in range(number)]


def test_early_repeated_changed_and_malformed_feedback_counts_each_customer_once(feed):
    feed.start()
    control, candidate = feed.served("control", "abcd"), feed.served("candidate", "wxyz")
    fetches = [
        feed.rated("poor", "ab"),
        control,
        feed.rated("GOOD", "aaw"),
        candidate,
        feed.served("control", "a"),
        feed.served("live", [None, "q"]),
        feed.served("control", "m", rollout="an earlier one"),
        feed.served("control", "n", model="another"),
        feed.rated("superb", "c"),
        feed.rated("Good", [None]),
        feed.fetched(TOPICS.feedback_topic, [[], {"customer_id": "c"}]),
        feed.fetched(TOPICS.output_topic, ["not ours"]),
    ]
    rollout = feed.count(
        *sorted(fetches, key=lambda f: f.source.topic != TOPICS.feedback_topic)
    ).rollout
    figures = {
        arm: (f.customers, f.ratings, f.satisfaction, f.brier) for arm, f in rollout.arms.items()
    }
    good, poor = 0.1**2 + 0.2**2 + 0.3**2, 0.9**2 + 0.2**2 + 0.7**2
    assert figures == {
        "control": (4, 2, 0, pytest.approx((good + poor) / 2)),
        "candidate": (4, 1, 0.25, pytest.approx(good)),
    }
    assert (rollout.malformed_ratings, rollout.anonymous_share) == (4, round(1 / 12, 4))
    assert feed.count(*fetches).rollout == rollout


def test_monitors_that_race_on_the_same_customers_count_each_once(feed):
    feed.start()
    customers = some("c", 300)
    fetches = [feed.served("control", customers) for _ in range(4)]
    fetches += [feed.rated("Good", customers) for _ in range(4)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda f: Tracker(feed.registry, SETTINGS).count([f]), fetches))
    control = feed.count().rollout.arms["control"]
    assert (control.customers, control.ratings, control.satisfaction) == (300, 300, 1)


def test_customers_are_forgotten_by_event_time_and_their_counts_stay(feed):
    old = feed.served("live", "abc", hours_ago=30)
    feed.count(old, feed.rated("Good", "a", hours_ago=25), feed.served("live", "d", hours_ago=16))
    assert sorted(feed.registry.client.hkeys(feed.registry.keys.live.customers)) == [b"a", b"d"]
    live = feed.count(feed.served("live", "e"), old).live.figures
    assert feed.registry.client.hkeys(feed.registry.keys.live.customers) == [b"e"]
    assert (live.customers, live.ratings, live.accuracy, live.rightly_recommended) == (5, 1, 1, 1)


@pytest.mark.parametrize(
    ("ratings", "auto", "verdict", "state", "live"),
    [
        (("Poor", "Good"), True, "better", "promoted", 2),
        (("Good", "Poor"), True, "worse", "withdrawn", 1),
        (("Poor", "Good"), False, "better", "running", 1),
        (("Good", "Good"), True, "undecided", "running", 1),
    ],
)
def test_only_a_proven_verdict_is_acted_on_and_only_with_auto(
    feed, ratings, auto, verdict, state, live
):
    feed.start(auto=auto)
    served = [feed.served(arm, some(arm, 100)) for arm in ("control", "candidate")]
    rated = map(feed.rated, ratings, (some("control", 60), some("candidate", 60)))
    current = feed.count(*served, *rated)
    assert (current.rollout.verdict, current.rollout.state) == (verdict, state)
    assert current.live.version == live
    assert feed.registry.client.exists(feed.registry.keys.rollout.customers) == (state == "running")


def test_unequal_arms_pause_the_rollout_and_resuming_starts_clean(feed):
    feed.start(auto=True)
    rollout = feed.count(feed.served("control", some("c", 100))).rollout
    assert (rollout.state, rollout.verdict) == ("paused", "broken")
    assert "100 and 0 customers" in rollout.explanation
    Rollouts(feed.registry).resume()
    rollout = feed.count(feed.served("control", some("c", 100))).rollout
    assert (rollout.state, rollout.arms["control"].customers) == ("running", 0)


@pytest.mark.parametrize("lost", ["counts", "customers"])
def test_lost_state_pauses_a_rollout_and_restarts_the_live_counts(feed, lost):
    client, keys = feed.registry.client, feed.registry.keys
    feed.count(feed.served("live", "ab"))
    client.delete(getattr(keys.live, lost))
    assert feed.count(feed.served("live", "c")).live.figures.customers == 1
    feed.start()
    feed.count(feed.served("control", "ab"))
    client.delete(getattr(keys.rollout, lost))
    rollout = feed.count().rollout
    assert (rollout.state, rollout.cause) == ("paused", LOST)


def test_a_redis_that_went_back_to_an_older_copy_pauses_the_rollout(feed):
    feed.start()
    feed.count(feed.served("control", "a"))
    client, keys = feed.registry.client, feed.registry.keys.rollout
    copy = {key: client.dump(key) for key in (keys.counts, keys.customers)}
    feed.count(feed.served("control", "b"))
    for key, dumped in copy.items():
        client.restore(key, 0, dumped, replace=True)
    assert feed.count(feed.served("control", "c")).rollout.cause == LOST


def test_guests_are_not_one_customer_and_products_that_differ_by_case_are_two(feed):
    ranked = [
        {"product": name, "probabilities": {"Good": 1}, "decision": None} for name in ("aB", "Ab")
    ]
    ratings = [{"customer_id": "c", "product": name, "rating": "Good"} for name in ("aB", "Ab")]
    live = feed.count(
        feed.served("live", ["c", "NULL"], predictions=ranked),
        feed.fetched(TOPICS.feedback_topic, ratings),
        feed.rated("Good", ["NULL"]),
    ).live
    assert (live.figures.customers, live.figures.ratings, live.malformed_ratings) == (1, 2, 1)
