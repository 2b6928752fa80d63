"""What only a worker can tell the monitor: that its candidate fails, and when a visit was made."""

import json
import os

from needrate.registry.documents import Schedule
from needrate.registry.rollouts import Rollouts
from needrate.store.customers import CustomerStore
from needrate.stream.kafka.producer import now_ms
from needrate.stream.monitor.status import status
from support import paper
from support.pipeline import event, metrics, says, wait_for
from support.store import holds, post

BUG = """
from needrate.scoring import pipeline

def answer(batch, *arguments, real=pipeline.answer):
    if batch.deployed.version == 2 and any("7" in m.event.event_id for m in batch.messages):
        raise ValueError("a bug in the candidate")
    return real(batch, *arguments)

pipeline.answer = answer
"""


def test_a_candidate_that_fails_on_some_events_is_withdrawn_from_a_shadow_and_a_split(
    pipeline, tmp_path
):
    registry = pipeline.registry
    registry.publish(paper.model(0)), registry.publish(paper.model(1), activate=False)
    (tmp_path / "sitecustomize.py").write_text(BUG)
    paths = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))
    worker = pipeline.start(env={"PYTHONPATH": paths})
    pipeline.start(command="monitor")
    for share in None, 0.5:
        schedule = Schedule(judge="satisfaction", seconds=1e6)
        rollout = Rollouts(registry).start(2, share, auto=True, seed="s", schedule=schedule)
        says(worker, rollout.id)
        post(worker, "/predict", json.loads(event(7)))
        pipeline.produce(event(n, customer_id=n) for n in range(300))
        ratings = (json.dumps({"customer_id": n, "rating": "Good"}).encode() for n in range(300))
        pipeline.produce(ratings, pipeline.feedback)
        wait_for(lambda was=rollout: registry.deployment().running != was)
        ended = status(registry).rollout
        assert (ended.id, ended.state, ended.verdict) == (rollout.id, "withdrawn", "failing")
    assert "a bug in the candidate" in worker.output().partition("The shadow failed on")[2]
    assert metrics(worker)["shadow_failures_total"] == 1 + sum("7" in str(n) for n in range(300))


def test_a_visit_that_is_scored_after_its_customer_was_forgotten_leaves_no_trace(
    pipeline, tmp_path
):
    (registry := pipeline.registry).publish(paper.model())
    visits = [event(0, customer_id="lagged-7"), event(1, customer_id="other")]
    pipeline.produce(visits, timestamp_ms=now_ms() - 1000)
    CustomerStore(registry).forget("lagged-7", now_ms())
    pipeline.start("--explore=0.1")
    pipeline.start(command="monitor")
    wait_for(lambda: pipeline.committed(f"{pipeline.group}.monitor") == 2)
    assert status(registry).live.figures.customers == 1
    assert not holds(registry.client, "lagged-7")
    pipeline.produce([b'{"customer_id": "lagged-7", "rating": "Good"}'], pipeline.feedback)
    done = pipeline.run("collect", pipeline.name, "-o", tmp_path / "new.csv")
    assert "1 with no earlier profile" in done.stderr
