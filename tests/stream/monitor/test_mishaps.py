"""The monitor and the registry, when clocks are wrong and Redis takes no writes."""

import json
from dataclasses import replace

import pytest

from benchmarks.operators import refusing_writes
from needrate.registry.redis_client import RedisUnavailable
from needrate.registry.rollouts import Rollouts
from needrate.sandbox.servers import RedisServer
from needrate.stream.kafka.producer import now_ms
from needrate.stream.monitor.status import status
from support import paper
from support.mishaps import assert_recovers, assert_reported, delete
from support.pipeline import Pipeline, event, fetch, metrics, wait_for

HOUR = 3_600_000


def rate(pipeline, customer, rating="Good", **record):
    value = json.dumps({"customer_id": customer, "rating": rating}).encode()
    pipeline.produce([value], pipeline.feedback, **record)


def outcomes(pipeline):
    return {name: count for name, count in status(pipeline.registry).ratings.items() if count}


def test_every_rating_ends_in_one_counter_whatever_its_clock(pipeline):
    pipeline.registry.publish(paper.model())
    pipeline.create(pipeline.feedback, 1, {"message.timestamp.after.max.ms": str(2**63 - 1)})
    pipeline.start()
    monitor = pipeline.start("--window=1h", command="monitor")
    pipeline.produce(event(number, customer_id=number) for number in range(6))
    pipeline.drained(6)
    now = now_ms()
    for customer, time in enumerate([now // 1000, now * 1000, -1, now - 120_000, now + 2 * HOUR]):
        rate(pipeline, customer, timestamp_ms=time)
    rate(pipeline, "stranger"), rate(pipeline, 5, "superb")
    wanted = {"joined": 4, "too_late": 1, "no_prediction": 1, "malformed": 1}
    wait_for(lambda: outcomes(pipeline) == wanted)
    wait_for(lambda: all(metrics(monitor)[f"ratings {name}"] == n for name, n in wanted.items()))
    assert "joined: 4; no prediction: 1" in pipeline.run("rollout", "status", pipeline.name).stdout

    delete(pipeline, pipeline.feedback)  # The broker makes it again when it is next used.
    wait_for(lambda: pipeline.partitions(pipeline.feedback) == 4)
    rate(pipeline, 5, partition=0)
    wait_for(lambda: outcomes(pipeline) == wanted | {"joined": 5})


@pytest.fixture
def own(servers, tmp_path):
    with (
        RedisServer(tmp_path / "redis") as redis,
        Pipeline(replace(servers, redis=redis.url), tmp_path) as pipeline,
    ):
        pipeline.registry.publish(paper.model())
        yield pipeline


def test_the_monitor_waits_for_a_redis_that_takes_no_writes_and_says_why(own):
    monitor = own.start(command="monitor")
    for count, how in enumerate(["full", "read-only", "short of replicas"], 1):
        with refusing_writes(own.registry.client, how):
            rate(own, how)
            assert_reported(own, monitor, "redis", f"is {'a ' * (how == 'read-only')}{how}")
            assert fetch(monitor, "/readyz")[0] == 503
        wait_for(lambda: outcomes(own) == {"no_prediction": count})  # noqa: B023
        assert_recovers(monitor)


def test_a_full_redis_can_be_rolled_back_and_pruned_but_takes_no_model(own):
    registry = own.registry
    registry.publish(paper.model(1)), registry.publish(paper.model(2), activate=False)
    Rollouts(registry).start(3, 0.5)
    with refusing_writes(registry.client, "full"):
        assert Rollouts(registry).stop("aborted").candidate.version == 3
        assert (registry.rollback(), registry.prune(1)) == (1, [2])
        with pytest.raises(RedisUnavailable, match="is full; raise its maxmemory"):
            registry.publish(paper.model(3))
    assert [one.version for one in registry.versions()] == [1, 3]
