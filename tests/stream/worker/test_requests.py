import json
import signal
import time
from base64 import b64encode
from concurrent.futures import ThreadPoolExecutor

import pytest

from needrate.registry.rollouts import Rollouts
from needrate.sandbox.servers import KafkaBroker, RedisServer, Servers
from needrate.stream.worker import write_queue
from support import paper, shop
from support.pipeline import Pipeline, event, fetch, ids, metrics, says, wait_for

pytestmark = pytest.mark.servers


def predict(worker, body, **headers):
    status, text = fetch(worker, "/predict", body, headers)
    return status, json.loads(text)


def listed(events):
    return b"[%b]" % b",".join(events)


def test_a_request_gets_the_streams_answer_and_arm_and_is_written_to_kafka(pipeline):
    pipeline.registry.publish(paper.model(1), activate=False)
    Rollouts(pipeline.registry).start(2, 0.3, seed="s")
    worker, events = pipeline.start(), list(map(event, range(50)))
    pipeline.produce(events, partition=0)
    streamed = [json.loads(record.value) for record in pipeline.drained(50)]
    assert {answer["arm"] for answer in streamed} == {"live", "control", "candidate"}
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(lambda e: predict(worker, e), events)) == [(200, a) for a in streamed]
    assert predict(worker, listed(events)) == (200, streamed)
    assert predict(worker, b"[]") == (200, [])

    assert worker.stop() == 0
    assert sorted(ids(pipeline.read())) == sorted(list(range(50)) * 3)
    profiles = pipeline.read(f"{pipeline.input}.http")
    assert sorted((r.key, r.value) for r in profiles) == sorted(
        (b"c-%d" % number, content) for number, content in [*enumerate(events)] * 2
    )


def test_a_request_is_scored_in_shadow_too_and_gets_an_id_and_its_trace(pipeline):
    pipeline.registry.publish(paper.model(1), activate=False)
    Rollouts(pipeline.registry).start(2, None)
    _, answer = predict(pipeline.start(), event(0, event_id=None), traceparent="00-trace")
    (record,) = pipeline.read(f"{pipeline.output}.shadow", until=len)
    shadow = json.loads(record.value)
    assert (answer["version"], shadow["version"], shadow["event_id"]) == (1, 2, answer["event_id"])
    assert ("traceparent", b"00-trace") in record.headers


def test_a_bad_request_gets_a_4xx_that_names_the_field_and_writes_nothing(pipeline):
    worker = pipeline.start()
    for body, status, words in [
        (b"", 400, "not JSON"),
        (b"{}", 400, "`profile`"),
        (event(0, top=0), 400, "$.top"),
        (listed([event(0)] * 20 + [event(1, customer_id=[])]), 400, "event 20: "),
        (b"[" * 100_000, 400, "not a JSON list"),
        (listed([b"{}"] * 1001), 413, "at most 1000"),
        (event(0, padding="x" * 300_000), 413, "the limit is"),
        (b" " * (1 << 20) + b"{}", 413, "the body is over"),
    ]:
        got, refusal = predict(worker, body)
        assert (got, words in refusal["message"]) == (status, True), refusal
    assert fetch(worker, "/predict")[0] == 405
    assert metrics(worker)["http_requests_total 400"] == 5
    worker.stop()
    assert pipeline.read() == []
    assert "Traceback" not in worker.output()


def test_a_token_guards_all_but_the_probes_and_metrics(pipeline):
    worker = pipeline.start(env={"NEEDRATE_TOKEN": "open-sesame"})
    password = b64encode(b"anyone:open-sesame").decode()
    given = ["", "Bearer open", "Bearer é", "Basic é", "Bearer open-sesame", f"Basic {password}"]
    assert [predict(worker, event(0), Authorization=g)[0] for g in given] == [401] * 4 + [200] * 2
    assert [fetch(worker, path)[0] for path in ("/healthz", "/readyz", "/metrics")] == [200] * 3
    assert "sesame" not in worker.output()


def test_no_answered_request_is_lost_while_kafka_is_frozen(tmp_path):
    def ask(worker, numbers):
        assert {predict(worker, event(number))[0] for number in numbers} == {200}

    with (
        KafkaBroker(tmp_path / "kafka") as broker,
        RedisServer(tmp_path / "redis") as redis,
        Pipeline(Servers(broker.address, redis.url), tmp_path) as pipeline,
    ):
        (no_folder := tmp_path / "a file").touch()
        stopped, killed = (pipeline.start(wait_for=None) for _ in range(2))
        diskless, doomed = (
            pipeline.start(f"--cache-dir={no_folder}", wait_for=None) for _ in range(2)
        )
        assert predict(stopped, event(0))[0] == 503
        pipeline.registry.publish(paper.model())
        for worker in pipeline.workers:
            says(worker, "Assigned partitions")
        broker.child.process.send_signal(signal.SIGSTOP)

        ask(stopped, range(50)), ask(killed, range(50, 100)), ask(doomed, range(1000, 1010))
        killed.stop(signal.SIGKILL)
        doomed.process.terminate()
        assert stopped.stop() == 0
        assert doomed.process.wait() == 1 and "20 records of /predict are lost" in doomed.output()
        kept = list((tmp_path / "cache").glob("*.outbox/*"))
        assert kept and not any(path.stat().st_mode & 0o77 for path in [*kept, kept[0].parent])

        # With nowhere to keep its records, a request is refused.
        answers = [
            predict(diskless, event(number, padding="x" * 200_000))
            for number in range(100, 110 + write_queue.MOST_BYTES // 200_000)
        ]
        answered = 100 + [status for status, _ in answers].count(200)
        assert (answers[-1][0], answers[-1][1]["error"]) == (503, "NotRecorded")
        assert fetch(diskless, "/readyz")[0] == 503

        elsewhere = pipeline.start(f"--output-topic={pipeline.name}.other", wait_for="other topics")
        thawed_ms = time.time() * 1000
        broker.child.process.send_signal(signal.SIGCONT)
        elsewhere.stop()
        assert all(path.exists() for path in kept)
        pipeline.start(wait_for=None), pipeline.start(wait_for=None)
        for topic in pipeline.output, f"{pipeline.input}.http":
            written = pipeline.read(topic, lambda got: {*ids(got)} >= {*range(answered)})
            assert max(record.timestamp for record in written) < thawed_ms
        wait_for(lambda: not any(path.exists() for path in kept))
        wait_for(lambda: fetch(diskless, "/readyz")[0] == 200)


def test_an_answer_past_a_limit_is_refused_and_writes_nothing(pipeline):
    pipeline.registry.publish(shop.model(100), force=True)
    worker = pipeline.start("--copy=page", "--copy=.", "--field=customer_id=page")
    status, refusal = predict(worker, event(0, page="x" * 200_000))
    assert (status, refusal["error"]) == (413, "PredictionTooLarge")
    status, refusal = predict(worker, listed([event(0, profile={"use": "games"}, top=100)] * 1000))
    assert (status, refusal["error"]) == (413, "AnswerTooLarge")
    worker.stop()
    assert pipeline.read() == []
