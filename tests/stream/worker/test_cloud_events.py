import json
import time

from needrate.registry.rollouts import Rollouts
from support import paper
from support.pipeline import event, fetch, wait_for


def identities(records):
    return [(dict(r.headers)["ce_source"], dict(r.headers)["ce_id"]) for r in records]


def test_each_event_has_its_own_id_which_a_redelivery_and_a_replay_repeat(pipeline):
    def send():
        values = [event(0, event_id=None), event(0), event(0), json.dumps({"at": {}}).encode()]
        pipeline.produce(values, partition=0, timestamp_ms=stamp)

    def count(topic, wanted):
        return pipeline.read(topic, lambda records: len(records) >= wanted)

    stamp = int(time.time() * 1000)
    pipeline.registry.publish(paper.model(1), activate=False)
    Rollouts(pipeline.registry).start(2, None)
    worker = pipeline.start()
    send()
    count(pipeline.output, 3)
    assert [fetch(worker, "/predict", event(0))[0] for _ in range(2)] == [200, 200]
    assert worker.stop() == 0

    pipeline.admin(lambda client: client.delete_topics([pipeline.input]))
    wait_for(lambda: not pipeline.partitions(pipeline.input))
    pipeline.create(pipeline.input, 4)
    send()
    pipeline.start()
    shadows = count(f"{pipeline.output}.shadow", 8)
    count(pipeline.dead_letters, 2)
    mended = "--field=profile=at", "--field=profile=profile"
    assert "scored: 2; still" in pipeline.run("replay", pipeline.name, *mended).stdout
    first = count(pipeline.output, 10)
    assert len({*identities(first), *identities(shadows)}) == 18
    assert [json.loads(r.value)["event_id"] for r in first].count(f"{pipeline.input}:0:0") == 2

    pipeline.start(f"--group={pipeline.name}.again", *mended)
    assert {*identities(count(pipeline.output, 14))} == {*identities(first)}
