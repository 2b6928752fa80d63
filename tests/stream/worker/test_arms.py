"""Workers under a rollout."""

import json

from growthbook.core import gbhash

from needrate.registry.rollouts import Rollouts
from support import paper
from support.pipeline import event, says


def answers(records):
    return sorted((json.loads(r.value) for r in records), key=lambda a: int(a["event_id"]))


def test_each_customer_is_answered_by_their_arms_version_on_every_worker(pipeline):
    pipeline.registry.publish(paper.model(1), activate=False)
    workers = pipeline.start_sharing(2)
    rollout = Rollouts(pipeline.registry).start(2, 0.25, seed="exp")
    for worker in workers:
        says(worker, rollout.id)
    pipeline.produce([*map(event, range(200)), event(200, customer_id=None)])
    *known, anonymous = answers(pipeline.drained(201))
    for answer in known:
        quarter = int(gbhash("exp", answer["customer_id"], 2) * 4)
        assert (answer["arm"], answer["version"], answer["rollout"]) == {
            0: ("control", 1, rollout.id),
            2: ("candidate", 2, rollout.id),
        }.get(quarter, ("live", 1, None))
    assert {answer["arm"] for answer in known} == {"control", "candidate", "live"}
    assert (anonymous["arm"], anonymous["rollout"]) == ("live", None)


def test_a_shadow_goes_to_its_own_topic_and_customers_get_the_live_version(pipeline):
    pipeline.registry.publish(paper.model(1), activate=False)
    rollout = Rollouts(pipeline.registry).start(2, None)
    pipeline.produce([event(0), b"bad", event(1, customer_id=None), event(2)], partition=0)
    pipeline.start()
    served, shadows = (
        answers(pipeline.drained(4)),
        answers(pipeline.read(f"{pipeline.output}.shadow")),
    )
    assert [(a["arm"], a["version"]) for a in served] == [
        ("control", 1),
        ("live", 1),
        ("control", 1),
    ]
    assert [(a["event_id"], a["arm"], a["version"], a["rollout"]) for a in shadows] == [
        (number, "shadow", 2, rollout.id) for number in "02"
    ]
    assert len(pipeline.read(pipeline.dead_letters)) == 1


def test_a_worker_that_cannot_load_the_candidate_enrols_nobody(pipeline):
    registry = pipeline.registry
    registry.publish(paper.model(1), activate=False)
    Rollouts(registry).start(2, 0.5)
    registry.client.hset(registry.keys.models, 2, "damaged")
    pipeline.send(50)
    assert "Refused version 2" in pipeline.start().output()
    assert {(a["arm"], a["version"]) for a in answers(pipeline.drained())} == {("live", 1)}
