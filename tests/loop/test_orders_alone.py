"""The loop in a shop that has no ratings."""

import json
import time
from datetime import timedelta
from itertools import groupby

import pytest

from benchmarks.order_shop import SETTINGS, OrderShop
from needrate.common.kinds import KINDS
from needrate.events.decoding.mapping import FieldMapping
from needrate.loop.archive import CUSTOMER, TIME, Archive, Archived
from needrate.loop.folder import locked
from needrate.loop.rows import time_text
from needrate.loop.run import Loop
from needrate.loop.timed_log import timed_log
from needrate.models import Model
from needrate.registry.documents import Schedule
from needrate.registry.rollouts import Rollouts
from needrate.store.customers import CustomerStore
from needrate.stream.kafka.kafka_settings import Topics
from needrate.stream.kafka.producer import now_ms
from needrate.stream.monitor.plain_words import finding
from needrate.stream.monitor.standings import rollouts
from needrate.stream.monitor.status import status
from needrate.tables.table import Table
from needrate.tables.writer import write_table
from needrate.trainer.dataset.sources import Tables
from needrate.trainer.evaluation.exam import Exam
from needrate.trainer.list_successor import ListRetrainer
from needrate.trainer.settings import Settings
from needrate.trainer.training import train
from support import grocer, paper
from support.pipeline import says, wait_for

NOW = 1_800_000_000


class Trade:
    """A synthetic shop whose visitors get their lists from a worker."""

    def __init__(self, pipeline):
        self.pipeline, self.shop = pipeline, OrderShop(0, exported_orders=800)
        self.first = train(self.shop.table(), SETTINGS, measure=False)
        pipeline.registry.publish(self.first)
        pipeline.create(pipeline.feedback, 2)
        pipeline.start(command="monitor", wait_for=None)
        self.worker = pipeline.start("--reasons=none")

    def send(self, events, topic=None):
        self.pipeline.produce((json.dumps(event).encode() for event in events), topic)

    def answers(self, visits):
        self.send(visits)
        self.pipeline.sent += len(visits)
        answers = [json.loads(record.value) for record in self.pipeline.drained()]
        by_id = {answer["event_id"]: answer for answer in answers}
        return [by_id[visit["event_id"]] for visit in visits]

    def until_decided(self):
        registry, topic = self.pipeline.registry, self.pipeline.feedback
        while rollout := registry.deployment().running:
            says(self.worker, rollout.id)
            visits, views = self.shop.visits(800)
            self.send(views, topic)
            self.send((e for one in self.answers(visits) for e in self.shop.feedback(one)), topic)
        return status(registry).rollout

    def one_by_one(self, count):
        """As in a real log, each visitor looks and then buys, and no two events share a time."""
        visits, views = self.shop.visits(count)
        viewed = groupby(views, lambda view: view["customer_id"])
        pairs = zip(viewed, self.answers(visits), strict=True)
        events = [e for (_, own), answer in pairs for e in (*own, *self.shop.feedback(answer))]
        start = now_ms()

        async def send(producer):
            for ms, event in enumerate(events, start):
                value = json.dumps(event).encode()
                await producer.send(self.pipeline.feedback, value, timestamp_ms=ms)
            await producer.flush()

        self.pipeline.producing(send)
        wait_for(lambda: now_ms() > start + len(events))  # A time to come would count as now.


def test_a_model_beats_bestsellers(pipeline):
    trade, options = Trade(pipeline), ("--control=bestsellers", "--share=50%", "--auto", "--seed=s")
    assert pipeline.run("rollout", "start", pipeline.name, 1, *options).returncode == 0
    assert (test := trade.until_decided()).state == "promoted" and finding(test).tone != "bad"


def test_retrain_follows_a_change_of_tastes_and_withdraws_a_stale_candidate(pipeline, tmp_path):
    trade, registry = Trade(pipeline), pipeline.registry
    shop, stale = trade.shop, trade.first
    write_table(export := tmp_path / "orders.csv", list(shop.export[0]), shop.export, [])
    # Another version with the same lists, as one with others might lead by luck.
    choices = stale.document.choices.model_copy(update={"satisfaction_power": 1.0})
    twin = Model(stale.document.model_copy(update={"choices": choices}))
    schedule = Schedule(judge="conversion", seconds=1e6)
    Rollouts(registry).start(registry.publish(twin, activate=False), 0.0001, schedule=schedule)
    shop.change_tastes()
    trade.one_by_one(3000)
    done = pipeline.run("retrain", pipeline.name, export, "--data", tmp_path / "data")
    assert "has started, with a share of 10%" in done.stdout, done.stdout + done.stderr
    assert (
        rollouts(registry)[1].summary
        == "withdrawn: It no longer leads on the latest choices, and version 3 does"
    )
    assert "Without what they were shown" in done.stderr
    before, after = shop.worth(stale, 200), shop.worth(registry.load(registry.find(3)), 200)
    # The clock sways the lists, and so the log: the share gained is about 0.67, give or take 0.06.
    assert after - before > (shop.perfect - before) / 3
    assert ((test := trade.until_decided()).state, test.judge) == ("promoted", "conversion")
    assert registry.find(None).version == 3


def collected(customer, seconds, kind, product, **cells):
    return {
        CUSTOMER: customer,
        TIME: time_text(1000 * seconds),
        "kind": kind,
        "product": product,
    } | cells


def test_a_row_that_is_exported_and_collected_counts_once_and_kinds_need_no_column():
    rows = [("ann", "o1", "p1", NOW - 9e6), ("ann", "o2", "p1", NOW - 3600), ("", "o3", "p2", NOW)]
    names = "customer", "order", "sku", "time"
    export = Table.from_dicts("orders.csv", [dict(zip(names, row, strict=True)) for row in rows])
    activity = [
        collected("ann", NOW, "purchase", "p1", order="their own id"),
        collected("bob", NOW + 1, "purchase", "p2", order="o3"),
        collected("ann", NOW + 2, "purchase", "p1", value="5"),
        collected("ann", NOW + 3, "return", "p1", value="-5"),
        collected("cat", NOW + 4, "view", "p9"),
    ]
    live = train(OrderShop(0, 30).table(), SETTINGS, measure=False, choices=False)
    log, doubles = timed_log(live.document, Tables(export), Archived([], activity))
    assert (doubles, log.customers) == (2, ["ann", "ann", "bob", "ann", "ann", "cat"])
    assert [KINDS[kind] for kind in log.kinds] == ["purchase"] * 4 + ["return", "view"]
    again, _ = timed_log(live.document, log.tables, Archived([], []))
    assert sorted(again.kinds) == sorted(log.kinds)


def test_an_exam_has_one_question_a_customer_and_allows_for_what_was_shown():
    live = grocer.model()
    activity = [collected(f"n{n}", NOW + n, "purchase", "tea3", order=f"n{n}") for n in range(100)]
    activity += [
        collected("bot", NOW + 100 + n, "purchase", "jam1", order=f"b{n}") for n in range(4000)
    ]
    export = Table.from_dicts("orders", list(grocer.rows(0, returns=False)))
    exam = Exam.of(
        timed_log(live.document, Tables(export), Archived([], activity))[0], live, NOW - 1
    )
    assert [question.wanted for question in exam.questions] == [["tea3"]] * 49 + [["jam1"]]

    everyones = [each["product"] for each in live.predict([{}], top=48)[0]["predictions"]]
    ahead = everyones[: everyones.index("tea3")]
    showings = {"n99": [(NOW, ahead)], "n98": [(NOW, ["tea3"])], "n97": [(NOW + 500, ["tea3"])]}
    marks = exam.after(showings).marks(live, str)
    assert marks.unshown[-4:-1].tolist() == pytest.approx(
        [marks.overall[0], float("nan"), 1], nan_ok=True
    )


@pytest.mark.parametrize("roles", [{"customer": "who", "kind": "event"}, {"order": "invoice"}])
def test_a_successor_is_trained_for_an_export_with_no_times(roles):
    names = "sku", *roles.values()
    rows = [{name: row[name] for name in names} for row in grocer.rows(0, False) if row["invoice"]]
    export = Tables(Table.from_dicts("orders", rows[:900]))
    live = train(export, Settings(product="sku", **roles), measure=False)
    activity = [
        collected(f"n{n}", NOW + n, "purchase", f"new{n % 3}{line}", order=f"n{n}")
        for n in range(1500)
        for line in range(2)
    ]
    log, _ = timed_log(live.document, export, Archived([], activity))
    attempt = ListRetrainer(live, log, print).attempt(exam := Exam.of(log, live, NOW - 1))
    (answer,) = attempt.model.predict([{}], top=6)
    assert attempt.is_better and all("new" in each["product"] for each in answer["predictions"])
    assert len(attempt.model.catalogue) == len(live.catalogue) + 6
    assert "still leads" in ListRetrainer(live, log, print).attempt(exam, attempt.model).comparison


def test_one_id_keeps_only_its_latest_ratings_and_old_views_are_deleted(registry, tmp_path):
    now = int(time.time())
    ratings = [collected("bot" if n > 50 else f"c{n}", now + n, "", "p") for n in range(4051)]
    views = [collected("c", now - days * 86_400, "view", "p") for days in (91, 89)]
    with locked(tmp_path, "shop") as folder:
        folder.add(ratings, {}, browsing=views)
        archived = Archive(folder, CustomerStore(registry), print).read()
        assert archived.ratings == ratings[:51] + ratings[-20:]
        assert archived.activity == folder.browsing(list)[0] == views[1:]


def test_retrain_prunes_only_its_own_versions_and_none_that_a_rollback_needs(pipeline, tmp_path):
    registry = pipeline.registry
    registry.publish(paper.model(0))
    for variant in range(1, 9):
        registry.publish(
            paper.model(variant), activate=variant <= 4, cause="retrain found it better"
        )
    pipeline.create(pipeline.feedback, 1)
    topics = Topics(input_topic=pipeline.input, feedback_topic=pipeline.feedback)
    loop = Loop(registry, pipeline.kafka, topics, FieldMapping(), 9, None, timedelta(1), print, 2)
    with locked(tmp_path / "data", pipeline.name) as folder:
        assert loop.run(folder, list).startswith("Too few")
    assert [each.version for each in registry.versions()] == [1, 3, 4, 5, 8, 9]
