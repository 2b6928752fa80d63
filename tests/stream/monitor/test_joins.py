"""Every part runs, and yet no rating counts."""

import json

import pytest

from needrate.stream.kafka.producer import now_ms
from needrate.stream.monitor.status import status
from support import paper
from support.mishaps import assert_recovers, assert_reported
from support.pipeline import event, metrics, says, wait_for


def rate(pipeline, customers, rating="Good", **record):
    values = (json.dumps({"customer_id": one, "rating": rating}).encode() for one in customers)
    pipeline.produce(values, pipeline.feedback, **record)


def test_a_mistyped_topic_is_reported_and_so_is_nothing_being_published(pipeline):
    monitor = pipeline.start(command="monitor", wait_for="waiting for `needrate publish`")
    worker = pipeline.start(f"--output-topic={pipeline.output}t", wait_for="Listening")
    says(worker, f'is new and empty; did you mean "{pipeline.output}"?')
    for process in worker, monitor:
        says(process, "waiting for `needrate publish`")
        names = "trouble model", "trouble redis", "server_up redis"
        assert list(map(metrics(process).get, names)) == [1, 0, 1]
    pipeline.registry.publish(paper.model())
    assert_reported(pipeline, monitor, "joins", "give both the same --output-topic")
    worker.stop(), pipeline.start()
    assert_recovers(monitor)
    worker = pipeline.start(f"--output-topic={pipeline.output}t")
    assert_reported(pipeline, monitor, "joins", f":{worker.process.pid} writes to")
    worker.stop(), pipeline.start(f"--output-topic={pipeline.output}t", f"--group={pipeline.name}")
    assert_recovers(monitor)


@pytest.mark.parametrize(
    ("first", "rating", "age_ms", "kind", "words"),
    [
        (0, "Good", 3_600_000, "joins", "check the clocks"),
        (1000, "Good", 0, "joins", "have the same customer and product ids"),
        (0, "superb", 0, "rejects", "are on another scale than the model's"),
    ],
    ids=["a slow clock", "other ids", "another scale"],
)
def test_ratings_that_all_go_unused_are_reported(pipeline, first, rating, age_ms, kind, words):
    pipeline.registry.publish(paper.model())
    pipeline.start()
    monitor = pipeline.start(command="monitor")
    pipeline.produce(event(number, customer_id=number) for number in range(300))
    pipeline.drained(300)
    wait_for(lambda: status(pipeline.registry).live.figures.customers == 300)
    rate(pipeline, range(first, first + 100), rating, timestamp_ms=now_ms() - age_ms)
    assert_reported(pipeline, monitor, kind, words)
    rate(pipeline, range(100, 200))
    assert_recovers(monitor)
