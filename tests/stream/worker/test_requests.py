import json
from base64 import b64encode
from concurrent.futures import ThreadPoolExecutor

from needrate.registry.rollouts import Rollouts
from needrate.sandbox.servers import KafkaBroker, RedisServer, Servers
from needrate.stream.worker import write_queue
from support import paper, shop
from support.pipeline import Pipeline, event, fetch, ids, metrics, says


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


def test_requests_are_answered_while_kafka_is_away_and_the_queue_is_bounded(tmp_path):
    with (
        KafkaBroker(tmp_path / "kafka") as broker,
        RedisServer(tmp_path / "redis") as redis,
        Pipeline(Servers(broker.address, redis.url), tmp_path) as pipeline,
    ):
        broker.stop()
        worker = pipeline.start(wait_for="waiting for `needrate publish`")
        assert predict(worker, event(0))[0] == 503
        pipeline.registry.publish(paper.model())
        says(worker, "Serving")
        sent = write_queue.MOST_BYTES // 200_000 + 10
        for number in range(sent):
            assert predict(worker, event(number, padding="x" * 200_000))[0] == 200
        kept = sent - int(metrics(worker)["dropped_writes_total"]) // 2
        assert sent - 15 < kept < sent

        broker.start()
        says(worker, "Assigned partitions")
        written = pipeline.read(until=lambda records: len(records) >= kept)
        assert sorted(ids(written)) == list(range(kept))


def test_an_answer_past_a_limit_is_refused_and_writes_nothing(pipeline):
    pipeline.registry.publish(shop.model(100), force=True)
    worker = pipeline.start("--copy=page", "--copy=.", "--field=customer_id=page")
    status, refusal = predict(worker, event(0, page="x" * 200_000))
    assert (status, refusal["error"]) == (413, "PredictionTooLarge")
    status, refusal = predict(worker, listed([event(0, profile={"use": "games"}, top=100)] * 1000))
    assert (status, refusal["error"]) == (413, "AnswerTooLarge")
    worker.stop()
    assert pipeline.read() == []
