"""A server that goes away, and a registry that can't be trusted."""

import json

import pytest

from needrate.registry.redis_client import RedisUnavailable
from needrate.registry.registry import Registry
from needrate.sandbox.servers import KafkaBroker, RedisServer, Servers
from support import paper
from support.pipeline import Pipeline, fetch, ids, metrics, says, version, wait_for

pytestmark = pytest.mark.servers


@pytest.fixture
def redis(tmp_path):
    with RedisServer(tmp_path / "redis") as server:
        yield server


def statuses(worker):
    return [fetch(worker, path)[0] for path in ("/healthz", "/readyz", "/readyz/stream")]


def newest_version(pipeline):
    pipeline.send(1)
    return version(max(pipeline.drained(), key=lambda record: ids([record])))


def test_a_worker_waits_for_a_broker_that_is_away_and_can_be_stopped_meanwhile(redis, tmp_path):
    with (
        KafkaBroker(tmp_path / "kafka") as broker,
        Pipeline(Servers(broker.address, redis.url), tmp_path) as pipeline,
    ):
        pipeline.registry.publish(paper.model())
        staying, leaving = pipeline.start_sharing(2)
        pipeline.send(20_000)
        broker.stop()
        says(staying, "can't reach Kafka")
        assert statuses(staying) == [200, 200, 503]
        assert metrics(staying)["server_up kafka"] == 0
        assert leaving.stop() == 0
        latecomer = pipeline.start(wait_for="can't reach Kafka")
        wait_for(lambda: statuses(latecomer) == [200, 200, 503])
        assert latecomer.stop() == 0

        broker.start()
        says(staying, "Kafka answers")
        pipeline.send(100)
        assert set(ids(pipeline.drained())) == set(range(pipeline.sent))
        wait_for(lambda: statuses(staying) == [200, 200, 200])
        assert len(staying.output().splitlines()) < 25
        assert all("Traceback" not in worker.output() for worker in pipeline.workers)


def test_scoring_outlives_redis_and_a_restart_without_it(servers, redis, tmp_path):
    with Pipeline(Servers(servers.kafka, redis.url), tmp_path) as pipeline:
        pipeline.registry.publish(paper.model(0))
        pipeline.registry.publish(paper.model(1))
        worker = pipeline.start()
        redis.stop()
        says(worker, "(still serving version 2)")
        assert newest_version(pipeline) == 2
        assert statuses(worker) == [200, 200, 200]
        assert metrics(worker)["server_up redis"] == 0

        worker.stop()
        worker = pipeline.start()
        assert "(serving version 2 from disk)" in worker.output()
        redis.start()
        says(worker, "waiting for `needrate publish` (still serving version 2)")
        assert newest_version(pipeline) == 2

        # The wiped Redis gives out the same number again, for another model.
        pipeline.registry.publish(paper.model(2), activate=False)
        assert pipeline.registry.publish(paper.model(3)) == 2
        says(worker, paper.model(3).digest[:12])
        pipeline.send(1)
        digests = [json.loads(record.value)["digest"] for record in pipeline.drained()]
        assert digests.count(paper.model(3).digest[:12]) == 1


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda stored: stored[:100], "Refused version 2"),
        (lambda stored: json.dumps(json.loads(stored) | {"format": 99}), "upgrade"),
    ],
    ids=["corrupt", "too new"],
)
def test_a_version_that_cannot_be_loaded_is_refused_and_the_last_one_stays(pipeline, damage, words):
    registry, worker = pipeline.registry, pipeline.start()
    registry.publish(paper.model(1), activate=False)
    registry.client.hset(registry.keys.models, 2, damage(paper.model(1).to_json()))
    registry.activate(2)
    says(worker, "(still serving version 1)")
    assert words in worker.output()
    assert newest_version(pipeline) == 1
    assert metrics(worker)["reload_failures_total"] == 1
    registry.publish(paper.model(2))
    says(worker, "@3 (")
    assert newest_version(pipeline) == 3


def test_with_nothing_published_a_worker_is_not_ready_and_consumes_nothing(servers, tmp_path):
    with Pipeline(servers, tmp_path) as pipeline:
        pipeline.send(10)
        worker = pipeline.start(wait_for="a backlog of 10 events")
        says(worker, "waiting for `needrate publish`")
        assert statuses(worker) == [200, 503, 503]
        assert (pipeline.committed(), pipeline.read()) == (0, [])
        pipeline.registry.publish(paper.model())
        assert sorted(ids(pipeline.drained())) == list(range(10))


def test_a_redis_that_has_become_a_replica_is_worth_trying_again(redis, tmp_path):
    registry = Registry(redis.url, "laptops")
    with RedisServer(tmp_path / "primary") as primary:
        registry.client.replicaof("127.0.0.1", primary.port)
        with pytest.raises(RedisUnavailable):
            registry.publish(paper.model())
    registry.client.replicaof("no", "one")
    assert registry.publish(paper.model()) == 1
