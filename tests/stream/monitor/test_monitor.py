"""A worker, a monitor and the commands together, on synthetic laptop ratings."""

import json
import random
import signal
from functools import cache
from itertools import count

import pytest

from needrate.sandbox import laptops
from needrate.stream.monitor.status import status
from needrate.tables.table import Table
from needrate.trainer.settings import Settings
from needrate.trainer.training import train
from support import paper
from support.pipeline import event, says, wait_for


@cache
def model(shuffled):
    columns = laptops.ratings(1500, seed=1).columns
    if shuffled:
        random.Random(0).shuffle(columns["Rating"])
    settings = Settings(rating="Rating", product="Laptop", satisfied=("Good",), recommend_at=0.3)
    return train(Table("synthetic", columns), settings, measure=False)


def visit_and_rate(pipeline, seed, only_recommended):
    rows = {f"{seed}-{n}": row for n, row in enumerate(laptops.ratings(400, seed).to_dicts())}
    pipeline.produce(json.dumps({"customer_id": c, "profile": r}).encode() for c, r in rows.items())
    pipeline.sent += len(rows)
    ratings = []
    for record in pipeline.read(until=lambda records: len(records) >= pipeline.sent):
        answer = json.loads(record.value)
        recommended = answer["predictions"][0]["decision"] == "recommend"
        if (row := rows.get(answer["customer_id"])) and (recommended or not only_recommended):
            rating = {"product": row["Laptop"], "rating": row["Rating"]}
            ratings.append(json.dumps(rating | {"customer_id": answer["customer_id"]}).encode())
    pipeline.produce(ratings, pipeline.feedback)


@pytest.mark.parametrize("how", ["--shadow", "--share=50%"])
def test_a_shuffled_model_is_withdrawn_and_a_good_one_promoted_with_nobody_acting(pipeline, how):
    registry, seeds = pipeline.registry, count(100)
    good, bad = (registry.publish(model(shuffled), activate=False) for shuffled in (False, True))
    registry.activate(good)
    worker = pipeline.start()
    pipeline.start(command="monitor")
    for live, candidate, ending in (good, bad, "withdrawn"), (bad, good, "promoted"):
        registry.activate(live)
        pipeline.run("rollout", "start", pipeline.name, candidate, how, "--auto", "--seed=s")
        says(worker, registry.deployment().running.id)
        while registry.deployment().running:
            visit_and_rate(pipeline, next(seeds), only_recommended=how != "--shadow")
        assert (registry.deployment().rollout.state, registry.find(None).version) == (ending, good)
    shown = pipeline.run("rollout", "status", pipeline.name).stdout
    assert "is promoted" in shown
    assert "The candidate is better" in shown


def test_kill_9_and_a_restart_give_the_same_counts(pipeline):
    pipeline.registry.publish(paper.model(0))
    pipeline.registry.publish(paper.model(1), activate=False)
    pipeline.run("rollout", "start", pipeline.name, 2, "--share", 0.5, "--seed", "s")
    pipeline.produce(event(n, customer_id=n % 5000) for n in range(15_000))
    pipeline.start()
    pipeline.drained(15_000)
    ratings = [
        json.dumps({"customer_id": n, "rating": "Good" if n % 4 else "Poor"}).encode()
        for n in range(4000)
    ]
    pipeline.create(pipeline.feedback, 2)
    pipeline.produce([*ratings, *ratings, b"malformed"], pipeline.feedback)

    def arms():
        return status(pipeline.registry).rollout.arms.values()

    first = pipeline.start(command="monitor", wait_for=None)
    wait_for(lambda: sum(arm.customers for arm in arms()))
    first.stop(signal.SIGKILL)
    # A new group reads everything again, which is the most that a crash could repeat.
    pipeline.start("--group", again := f"{pipeline.name}.again", command="monitor")
    wait_for(lambda: pipeline.committed(again) == 15_000 + 8001)
    assert [sum(getattr(arm, name) for arm in arms()) for name in ("customers", "ratings")] == [
        5000,
        4000,
    ]
    assert sum(arm.satisfaction * arm.customers for arm in arms()) == pytest.approx(2000, abs=0.5)
    shown = json.loads(pipeline.run("rollout", "status", pipeline.name, "--json").stdout)
    assert (shown["rollout"]["malformed_ratings"], shown["rollout"]["state"]) == (1, "running")
    assert {process["role"] for process in shown["processes"]} == {"worker", "monitor"}
