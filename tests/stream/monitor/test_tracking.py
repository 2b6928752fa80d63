"""Counting in a real Redis, fed with records directly."""

import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import timedelta
from itertools import chain, count, cycle, permutations
from types import SimpleNamespace

import pytest
from aiokafka import TopicPartition

from needrate.registry.documents import Schedule
from needrate.registry.rollouts import Rollouts
from needrate.rollout.assignment import arms
from needrate.store.customers import CustomerStore
from needrate.stream.health.heartbeats import Process
from needrate.stream.health.probes import Health
from needrate.stream.kafka.kafka_settings import Topics
from needrate.stream.kafka.producer import now_ms
from needrate.stream.monitor.answers import Fetched
from needrate.stream.monitor.monitor_settings import MonitorSettings, Remembering
from needrate.stream.monitor.status import status
from needrate.stream.monitor.tally import Tally
from needrate.stream.monitor.tracking import LOST, Tracker
from support import paper
from support.pipeline import run, wait_for
from support.store import holds

HOUR = 3_600_000
TOPICS = Topics()
SETTINGS = MonitorSettings(TOPICS, window=timedelta(hours=10))


class Feed:
    def __init__(self, registry):
        self.registry, self.rollout, self._offsets = registry, None, count()
        self.health = Health("monitor")
        self.tracker = Tracker(registry, SETTINGS, self.health)
        registry.publish(paper.model(0))
        registry.publish(paper.model(1), activate=False)

    def start(self, share=0.5, **options):
        self.rollout = Rollouts(self.registry).start(2, share, **options).id

    def fetched(self, topic, values, hours_ago=0):
        time = now_ms() - hours_ago * HOUR
        records = [
            SimpleNamespace(
                key=None, value=json.dumps(v).encode(), timestamp=time, offset=offset, headers=[]
            )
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
        feed.served("live", ["c", None], predictions=ranked),
        feed.fetched(TOPICS.feedback_topic, ratings),
        feed.rated("Good", ["NULL"]),
    ).live
    assert (live.figures.customers, live.figures.ratings, live.malformed_ratings) == (1, 2, 1)


def announce(registry, **details):
    worker = Process(role="worker", lag=0, heard=registry.client.time()[0], **details)
    registry.client.hset(registry.keys.processes, worker.place, worker.model_dump_json())


def test_a_shadow_that_misses_events_is_held_and_moves_on_once_workers_report_no_failure(feed):
    feed.start(None, auto=True, schedule=Schedule(judge="satisfaction", seconds=1e6))
    customers = some("c", 200)
    visits = [feed.served(arm, customers) for arm in ("control", "control", "shadow")]
    rollout = feed.count(*visits, feed.rated("Good", customers)).rollout
    assert (rollout.share, rollout.verdict) == (None, "held")
    assert "answered only 200 of 400 events" in rollout.explanation
    announce(feed.registry)
    assert feed.count(feed.served("shadow", customers)).rollout.share is None
    wait_for(lambda: announce(feed.registry) or feed.count().rollout.share == 0.1)


@pytest.mark.parametrize("auto", [True, False])
@pytest.mark.parametrize("fault", ["refuse to load", "failed on 12 of 112"])
def test_a_failing_candidate_is_never_promoted_however_well_it_is_rated(feed, servers, auto, fault):
    feed.start(auto=auto)
    if fault == "refuse to load":
        announce(feed.registry, troubles={"model": "Refused version 2: it is too new"})
    else:
        announce(
            feed.registry, trials={feed.rollout: {"candidate:tried": 112, "candidate:failed": 12}}
        )
    served = [feed.served(arm, some(arm, 100)) for arm in ("control", "candidate")]
    rated = map(feed.rated, ("Poor", "Good"), (some("control", 60), some("candidate", 60)))
    rollout = feed.count(*served, *rated).rollout
    assert rollout.state == ("withdrawn" if auto else "running")
    assert fault in (rollout.cause if auto else rollout.explanation)
    if not auto and fault != "refuse to load":
        feed.registry.client.delete(feed.registry.keys.processes)
        done = run("rollout", "promote", feed.registry.name, env=servers.variables())
        assert fault in done.stderr
    assert feed.registry.find(None).version == 1


def test_failures_that_control_has_too_are_not_the_candidates(feed):
    feed.start(auto=True)
    trials = {
        f"{arm}:{what}": 50 for arm in ("control", "candidate") for what in ("tried", "failed")
    }
    announce(feed.registry, trials={feed.rollout: trials})
    assert feed.count().rollout.state == "running"


def test_ratings_on_another_scale_count_only_once_their_sender_is_mended(feed):
    def rate(customers, words):
        events = [
            {"customer_id": customer, "product": "A", "rating": word}
            for customer, word in zip(customers, cycle(words), strict=False)
        ]
        return feed.count(feed.fetched(TOPICS.feedback_topic, events))

    feed.count(feed.served("live", some("c", 60) + some("d", 60)))
    current = rate(some("c", 60), ["Poor", "Average", "Good", "Great", "Superb"])
    assert (current.live.figures.ratings, current.ratings["malformed"]) == (0, 60)
    assert "send ratings on the model's scale" in feed.health.heartbeat().troubles["rejects"]
    assert rate(["c0"], ["Good"]).live.figures.ratings == 0
    assert rate(some("d", 60), ["Good"]).live.figures.ratings == 41
    assert not feed.health.heartbeat().troubles


def test_an_event_that_is_sent_again_counts_once_whichever_monitor_reads_it(feed):
    def send(*events, hours_ago=0):
        events = [{"customer_id": "a", "product": "A"} | event for event in events]
        fetched = feed.fetched(TOPICS.feedback_topic, events, hours_ago)
        Tracker(feed.registry, SETTINGS).count([fetched])

    send(before_the_rollout := {"event_id": "old", "value": 7}, hours_ago=3)
    feed.start()
    feed.count(feed.served("control", "a", hours_ago=2))
    both, second_line = {"event_id": 1, "rating": "Poor", "value": 10}, {"product": "B", "value": 4}
    send(both, both, second_line | {"event_id": 1}, {"value": 1}, {"value": 1}, hours_ago=1)
    send({"rating": "Good"}, {"event_id": 1, "value": -2}, {"rating": "?", "value": 2})
    send(both | {"event_id": "1"}, before_the_rollout)
    current = feed.count()
    control = current.rollout.arms["control"]
    assert (control.value, control.satisfaction) == (pytest.approx(16, abs=0.01), 1)
    assert (current.ratings["purchases"], current.ratings["repeated"]) == (7, 5)


def test_a_degraded_answer_and_a_rating_of_it_count_for_no_arm(feed):
    feed.start()
    degraded = {"degraded": True, "hours_ago": 2}
    rollout = feed.count(
        feed.served("candidate", "abc", hours_ago=3),
        feed.rated("Good", "abcd"),
        feed.served("live", "ab", **degraded),
        feed.served("candidate", "d", **degraded),
        feed.served("candidate", "b", hours_ago=1),
    ).rollout
    assert (rollout.arms["candidate"].customers, rollout.arms["candidate"].raters) == (3, 2)


def test_a_visit_from_before_forgetting_leaves_no_id_however_late_it_is_scored(feed):
    forgotten_ms = now_ms() - HOUR
    for customer in "gone-7", "back-7":
        CustomerStore(feed.registry).forget(customer, forgotten_ms)
    scored = feed.served("live", ["gone-7", "back-7"])
    for record, visited_ms in zip(scored.records, (forgotten_ms, forgotten_ms + 1), strict=True):
        record.headers = [("needrate_visit_time", b"%d" % visited_ms)]
    undated = feed.rated("Good", ["gone-7"])
    undated.records[0].timestamp = -1
    feed.count(scored, undated, feed.rated("Good", ["gone-7"], hours_ago=-1))
    assert feed.registry.client.hkeys(feed.registry.keys.live.customers) == [b"back-7"]
    assert not holds(feed.registry.client, "gone-7")


def test_the_oldest_visitors_are_dropped_and_their_views_leave_nothing(feed):
    registry, settings = feed.registry, replace(SETTINGS, most_visitors=3)
    feed.tracker = Tracker(registry, settings, feed.health)
    buying = {"customer_id": "buyer", "order": 1, "products": ["A", "B"]}
    views = [{"customer_id": n, "product": "A", "kind": "view", "event_id": n} for n in range(9)]
    fetches = [
        feed.served("live", ["rater", "buyer", "returning"], hours_ago=5),
        feed.rated("good", ["rater"], hours_ago=5),
        feed.fetched(TOPICS.feedback_topic, [buying, *views], hours_ago=5),
        feed.served("live", ["returning"], hours_ago=3),
        feed.served("live", some("early", 10), hours_ago=2),
        feed.served("live", some("late", 3)),
    ]
    for _ in ("once", "again"):
        current = feed.count(*fetches)
        assert (current.live.figures.customers, current.live.dropped_visitors) == (16, 10)
        assert [current.ratings[name] for name in ("views", "purchases", "joined")] == [9, 1, 1]
        kept = {name.decode() for name in registry.client.hkeys(registry.keys.live.customers)}
        assert kept == {"rater", "buyer", "returning", *some("late", 3)}
    assert not registry.client.exists(registry.keys.event_ids)
    assert not holds(registry.client, "early7")


def with_logins(feed):
    """Starts a split. Gives ids that hash to each arm, and a way to read some of the counts."""
    feed.tracker = Tracker(feed.registry, replace(SETTINGS, remembering=Remembering()))
    feed.start()
    names, seed = some("id-", 40), feed.registry.deployment().running.seed
    by_arm = {"control": [], "candidate": []}
    for name, arm in zip(names, arms(seed, 0.5, names), strict=True):
        by_arm[arm].append(name)

    def counts(name):
        held = Tally(feed.registry, feed.registry.keys.rollout).read().counts
        return held[f"control:{name}"], held[f"candidate:{name}"]

    return by_arm["control"], by_arm["candidate"], counts


def logged_in(feed, customer, cookie, hours_ago):
    login = {"customer_id": customer, "previous_id": cookie}
    return feed.fetched(TOPICS.feedback_topic, [login], hours_ago)


@pytest.mark.parametrize("order", list(permutations(range(3))))
def test_a_first_login_is_one_customer_in_the_cookies_arm_whatever_is_read_first(feed, order):
    (cookie, *_), (customer, *_), counts = with_logins(feed)
    as_guest, login = feed.served("control", [cookie], 4), logged_in(feed, customer, cookie, 3)
    too_quick = feed.served("candidate", [customer], 2)
    rated = replace(
        feed.rated("Good", [customer], 1), source=TopicPartition(TOPICS.feedback_topic, 1)
    )
    fetches = [[[as_guest, too_quick], [login], [rated]][at] for at in order]
    for _ in range(2):
        now = feed.count(*chain(*fetches))
        assert counts("customers") == counts("raters") == (1, 0)
        assert (now.ratings["joined"], now.ratings.get("no prediction", 0)) == (1, 0)
    CustomerStore(feed.registry).forget(cookie, now_ms())
    feed.count(*chain(*fetches))
    assert feed.registry.client.hlen(feed.registry.keys.rollout.customers) == 0
    assert counts("customers") == (1, 0)


def test_a_customer_who_is_in_the_rollout_keeps_their_arm_on_a_second_device(feed):
    (customer, *_), (cookie, *_), counts = with_logins(feed)
    fetches = [
        feed.served("control", [customer], 5),
        feed.served("candidate", [cookie], 4),
        logged_in(feed, customer, cookie, 3),
        feed.served("control", [cookie], 2),
        feed.rated("Good", [cookie], 1),
    ]
    for _ in range(2):
        feed.count(*fetches)
        assert (counts("customers"), counts("raters")) == ((1, 1), (1, 0))
    assert CustomerStore(feed.registry).recall([cookie])[cookie].arm_id == customer


def test_ratings_from_outside_a_split_are_told_from_those_with_no_prediction(feed):
    feed.start(0.1, seed="s")
    names = some("c", 100)
    outside = arms("s", 0.1, names).count("live")
    outcomes = feed.count(feed.rated("Good", names)).ratings
    assert (outcomes["outside_the_arms"], outcomes["no_prediction"]) == (outside, 100 - outside)


def test_a_bot_is_one_customer_who_clicks_and_orders(feed):
    feed.start(judge="clicks")
    view, order = {"customer_id": "bot", "product": "A", "kind": "view"}, {"order": 1, "kind": None}
    done = feed.fetched(TOPICS.feedback_topic, [view, view | order] * 2000)
    shown = feed.served("candidate", ["bot", "idle"], hours_ago=1, list="for_you")
    figures = feed.count(done, shown).rollout.arms["candidate"]
    assert (figures.customers, figures.clickers, figures.converted, figures.buyers) == (2, 1, 1, 0)


def test_a_return_with_no_value_takes_back_what_was_paid(feed):
    feed.start()
    lines = [{"product": "A", "value": 10}, {"product": "B", "value": 22}]
    order = feed.fetched(
        TOPICS.feedback_topic, [{"customer_id": "a", "order": 1, "products": lines}], 1
    )
    back = feed.fetched(
        TOPICS.feedback_topic, [{"customer_id": "a", "kind": "return", "product": "A"}]
    )
    for _ in range(2):
        control = feed.count(feed.served("control", "a", hours_ago=2), order, back).rollout.arms[
            "control"
        ]
        assert (control.value, control.returners) == (pytest.approx(22, abs=0.01), 1)


def test_ratings_far_below_trainings_are_a_trouble_unless_they_are_one_customers(feed):
    def troubles(*fetches):
        return [each for each in feed.count(*fetches).troubles if "in training" in each]

    assert not troubles(feed.served("live", some("c", 200)), feed.rated("Good", some("c", 40)))
    assert not troubles(feed.rated("Poor", ["c50"] * 4000))
    assert "0% of its ratings are good" in troubles(feed.rated("Poor", some("c", 200)))[0]
