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
from needrate.stream.monitor.tracking import LOST, Accounts
from support import paper

HOUR = 3_600_000
TOPICS = Topics()
SETTINGS = MonitorSettings(TOPICS, window=timedelta(hours=10))


class Desk:
    def __init__(self, registry):
        self.registry, self.rollout, self._offsets = registry, None, count()
        self.accounts = Accounts(registry, SETTINGS)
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
            self.accounts.count([fetched])
        self.accounts.review()
        return status(self.registry)


@pytest.fixture
def desk(registry):
    return Desk(registry)


def some(prefix, number):
    return [f"{prefix}{n}" for n in range(number)]


def test_early_repeated_changed_and_malformed_feedback_counts_each_customer_once(desk):
    desk.start()
    control, candidate = desk.served("control", "abcd"), desk.served("candidate", "wxyz")
    fetches = [
        desk.rated("poor", "ab"),
        control,
        desk.rated("GOOD", "aaw"),
        candidate,
        desk.served("control", "a"),
        desk.served("live", [None, "q"]),
        desk.served("control", "m", rollout="an earlier one"),
        desk.served("control", "n", model="another"),
        desk.rated("superb", "c"),
        desk.rated("Good", [None]),
        desk.fetched(TOPICS.feedback_topic, [[], {"customer_id": "c"}]),
        desk.fetched(TOPICS.output_topic, ["not ours"]),
    ]
    rollout = desk.count(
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
    assert desk.count(*fetches).rollout == rollout


def test_monitors_that_race_on_the_same_customers_count_each_once(desk):
    desk.start()
    customers = some("c", 300)
    fetches = [desk.served("control", customers) for _ in range(4)]
    fetches += [desk.rated("Good", customers) for _ in range(4)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda f: Accounts(desk.registry, SETTINGS).count([f]), fetches))
    control = desk.count().rollout.arms["control"]
    assert (control.customers, control.ratings, control.satisfaction) == (300, 300, 1)


def test_customers_are_forgotten_by_event_time_and_their_counts_stay(desk):
    old = desk.served("live", "abc", hours_ago=30)
    desk.count(old, desk.rated("Good", "a", hours_ago=25), desk.served("live", "d", hours_ago=16))
    assert sorted(desk.registry.client.hkeys(desk.registry.keys.live.customers)) == [b"a", b"d"]
    live = desk.count(desk.served("live", "e"), old).live.figures
    assert desk.registry.client.hkeys(desk.registry.keys.live.customers) == [b"e"]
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
    desk, ratings, auto, verdict, state, live
):
    desk.start(auto=auto)
    served = [desk.served(arm, some(arm, 100)) for arm in ("control", "candidate")]
    rated = map(desk.rated, ratings, (some("control", 60), some("candidate", 60)))
    standing = desk.count(*served, *rated)
    assert (standing.rollout.verdict, standing.rollout.state) == (verdict, state)
    assert standing.live.version == live
    assert desk.registry.client.exists(desk.registry.keys.rollout.customers) == (state == "running")


def test_unequal_arms_pause_the_rollout_and_resuming_starts_clean(desk):
    desk.start(auto=True)
    rollout = desk.count(desk.served("control", some("c", 100))).rollout
    assert (rollout.state, rollout.verdict) == ("paused", "broken")
    assert "100 and 0 customers" in rollout.explanation
    Rollouts(desk.registry).resume()
    rollout = desk.count(desk.served("control", some("c", 100))).rollout
    assert (rollout.state, rollout.arms["control"].customers) == ("running", 0)


@pytest.mark.parametrize("lost", ["counts", "customers"])
def test_lost_state_pauses_a_rollout_and_restarts_the_live_counts(desk, lost):
    client, keys = desk.registry.client, desk.registry.keys
    desk.count(desk.served("live", "ab"))
    client.delete(getattr(keys.live, lost))
    assert desk.count(desk.served("live", "c")).live.figures.customers == 1
    desk.start()
    desk.count(desk.served("control", "ab"))
    client.delete(getattr(keys.rollout, lost))
    rollout = desk.count().rollout
    assert (rollout.state, rollout.cause) == ("paused", LOST)


def test_a_redis_that_went_back_to_an_older_copy_pauses_the_rollout(desk):
    desk.start()
    desk.count(desk.served("control", "a"))
    client, ledger = desk.registry.client, desk.registry.keys.rollout
    copy = {key: client.dump(key) for key in (ledger.counts, ledger.customers)}
    desk.count(desk.served("control", "b"))
    for key, dumped in copy.items():
        client.restore(key, 0, dumped, replace=True)
    assert desk.count(desk.served("control", "c")).rollout.cause == LOST
