"""The real command, with a worker that explores and a monitor."""

import json
import time
from datetime import timedelta
from types import SimpleNamespace

from aiokafka import TopicPartition
from aiokafka.admin import RecordsToDelete

from benchmarks.changing_shop import SETTINGS, Shop
from needrate.events.decoding.mapping import FieldMapping
from needrate.loop.folder import locked
from needrate.loop.run import Loop
from needrate.store.customers import CustomerStore
from needrate.stream.kafka.kafka_settings import Topics
from needrate.tables.table import Table
from needrate.tables.writer import write_table
from needrate.trainer.dataset.sources import Tables
from needrate.trainer.settings import Settings
from needrate.trainer.successor import Attempt
from needrate.trainer.training import train
from support.pipeline import says, wait_for


def open_shop(pipeline, tmp_path):
    shop = Shop(1)
    del shop.export[600:]
    write_table(export := tmp_path / "export.csv", list(shop.export[0]), shop.export, [])
    settings = SETTINGS.model_copy(update={"max_experts": 12})
    pipeline.registry.publish(train(shop.table(), settings, measure=False))
    published = pipeline.registry.find(None).published + timedelta(seconds=1)
    wait_for(lambda: time.time() > published.timestamp())
    pipeline.create(pipeline.feedback, 1)

    def retrain(*options):
        done = pipeline.run("retrain", pipeline.name, export, "--data", tmp_path / "data", *options)
        assert done.returncode == 0, done.stderr
        return done.stderr + done.stdout

    return shop, retrain


def trade(pipeline, shop, count):
    """Gives how many rated. A satisfied customer also buys."""
    visits = shop.visits(count)
    pipeline.produce(json.dumps(one).encode() for one in visits)
    pipeline.sent += count
    answers = (json.loads(record.value) for record in pipeline.drained())
    by_id = {answer["event_id"]: answer for answer in answers}
    ratings = list(filter(None, (shop.feedback(v, by_id[v["event_id"]]) for v in visits)))
    bought = [one | {"rating": None, "value": 20} for one in ratings if one["rating"] == "good"]
    pipeline.produce((json.dumps(one).encode() for one in ratings + bought), pipeline.feedback)
    return len(ratings)


def test_after_tastes_change_retrain_alone_puts_a_better_model_live(pipeline, tmp_path):
    (shop, retrain), registry = open_shop(pipeline, tmp_path), pipeline.registry
    worker = pipeline.start("--explore=30%")
    pipeline.start(command="monitor")
    shop.change_tastes()
    first = trade(pipeline, shop, 100)
    assert f"Too few new ratings to train: {first}," in retrain()
    second = trade(pipeline, shop, 2500)
    assert f"New ratings collected: {second:,}" in (said := retrain("--judge=value"))
    assert "has started, in shadow" in said
    assert "is still running" in retrain()
    with locked(tmp_path / "data", pipeline.name) as folder:
        assert "Another retrain is using" in retrain()
        rows = folder.rows(list)[0]
    assert len({row["needrate.customer"] for row in rows}) == len(rows) == first + second
    assert {(row["explored"], row["propensity"] == "0.7") for row in rows} == {
        ("false", True),
        ("true", False),
    }

    while rollout := registry.deployment().running:
        says(worker, rollout.id)
        trade(pipeline, shop, 1000)
    stale, new = (registry.load(registry.find(number)) for number in (1, None))
    assert shop.worth(new) > shop.worth(stale) + 0.1
    assert new.document.training.settings == stale.document.training.settings
    assert {one.by.split()[0].strip(",") for one in registry.history()} >= {"retrain"}

    split, shadow = json.loads(pipeline.run("rollout", "list", pipeline.name, "--json").stdout)
    assert (split["state"], split["judge"], shadow["share"]) == ("promoted", "value", None)
    assert split["arms"]["candidate"]["value"] > split["arms"]["control"]["value"]
    assert shadow["arms"]["control"]["raters"] >= 200
    shown = pipeline.run("rollout", "status", pipeline.name, "--id", shadow["id"]).stdout
    assert shadow["id"] in shown and split["id"] not in shown

    pipeline.run("collect", pipeline.name, "-o", table := tmp_path / "collected.csv")
    assert "Had it been live" in pipeline.run("evaluate", f"{pipeline.name}@1", table).stdout


def test_ratings_outlive_retention_but_not_forgetting(pipeline, tmp_path):
    _, retrain = open_shop(pipeline, tmp_path)

    def rate(*customers):
        ratings = ({"customer_id": one, "product": "p1", "rating": "good"} for one in customers)
        pipeline.produce((json.dumps(one).encode() for one in ratings), pipeline.feedback)

    rate("a", "b")
    retrain()
    rate("c", "d")
    expired = {TopicPartition(pipeline.feedback, 0): RecordsToDelete(3)}
    pipeline.admin(lambda client: client.delete_records(expired))
    pipeline.run("customer", "forget", pipeline.name, "a")
    assert "retention deleted 1 records" in (said := retrain())
    assert "who were forgotten: 1" in said
    with locked(tmp_path / "data", pipeline.name) as folder:
        assert [row["needrate.customer"] for row in folder.rows(list)[0]] == ["b", "d"]


def test_purchases_are_kept_once_and_until_their_customer_is_forgotten(pipeline, tmp_path):
    _, retrain = open_shop(pipeline, tmp_path)

    def kept(kind, *names):
        files = sorted((tmp_path / "data").glob(f"{kind}-*"))
        rows = [json.loads(line) for file in files for line in file.read_text().splitlines()]
        return [tuple(row.get(name) for name in names) for row in rows]

    events = [
        {"customer_id": "a", "product": "p1", "rating": "good", "value": 9.5, "uuid": "e1"},
        {"customer_id": "b", "value": 4, "uuid": "e2"},
    ]
    for _ in range(2):
        pipeline.produce((json.dumps(event).encode() for event in events * 2), pipeline.feedback)
        retrain("--field=event_id=uuid")
        assert kept("ratings", "needrate.customer") == [("a",)]
        purchases = kept("purchases", "needrate.customer", "product", "value", "event_id")
        assert purchases == [("a", "p1", "9.5", "e1"), ("b", None, "4", "e2")]
    CustomerStore(pipeline.registry).forget("b", int(time.time() * 1000))
    assert "purchases of customers who were forgotten: 1" in retrain()
    assert kept("purchases", "needrate.customer") == [("a",)]


def test_forgotten_customers_are_not_trained_on_however_the_tables_spell_them(
    pipeline, tmp_path, monkeypatch
):
    ids = ["ANN", "ann", "007", "Bob", "dora", "70", *(f"c{n}" for n in range(54))]
    ratings = [{"user": ids[n % 60], "item": f"p{n % 7}", "stars": n % 2} for n in range(120)]
    customers = [{"User": name, "age": 20 + n % 2} for n, name in enumerate(ids)]
    tables = Tables(
        Table.from_dicts("ratings", ratings), None, Table.from_dicts("users", customers)
    )
    settings = Settings(rating="stars", product="item", customer="user", max_experts=2)
    (registry := pipeline.registry).publish(train(tables, settings, measure=False, choices=False))
    for customer in "ann", "7", "BOB":
        CustomerStore(registry).forget(customer, int(time.time() * 1000))
    pipeline.create(pipeline.feedback, 1)
    rating = {"customer_id": "new", "product": "p1", "rating": 1}
    pipeline.produce([json.dumps(rating).encode()], pipeline.feedback)
    trained_on = []

    def retrainer(live, tables, *_):
        trained_on.extend([tables.ratings.columns["user"], tables.customers.columns["User"]])
        return SimpleNamespace(attempt=lambda _: Attempt(live, False, ""))

    monkeypatch.setattr("needrate.loop.run.Retrainer", retrainer)
    topics = Topics(input_topic=pipeline.input, feedback_topic=pipeline.feedback)
    loop = Loop(registry, pipeline.kafka, topics, FieldMapping(), 0, None, timedelta(1), print)
    with locked(tmp_path / "data", pipeline.name) as folder:
        loop.run(folder, lambda: tables)
    assert list(map(set, trained_on)) == [{*ids[4:], "new"}, {*ids[4:]}]


def test_a_short_run_knows_that_the_ratings_before_it_were_on_another_scale(pipeline, tmp_path):
    _, retrain = open_shop(pipeline, tmp_path)
    for words in ["good", "superb"] * 5, ["good"]:
        ratings = ({"customer_id": n, "product": "p1", "rating": w} for n, w in enumerate(words))
        pipeline.produce((json.dumps(rating).encode() for rating in ratings), pipeline.feedback)
        assert "New ratings collected: 0" in (said := retrain())
        assert "are on another scale" in said
