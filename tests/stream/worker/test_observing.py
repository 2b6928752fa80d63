"""What operators and other programs see of a worker: metrics, logs and headers."""

import json
import time

import pytest
from cloudevents.core.bindings.kafka import KafkaMessage, from_binary_event

from support import paper
from support.pipeline import event, fetch, metrics, wait_for

TRACE = b"00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"


def test_metrics_count_what_the_stream_held(pipeline):
    odd = paper.CUSTOMER | {"Age": "ancient", "CPU": None}
    values = [event(0)] * 150 + [event(1, profile=odd)] * 50 + [event(2, profile={}), b"{"]
    pipeline.produce(values, partition=0)
    worker = pipeline.start()
    pipeline.drained(len(values))
    shown = metrics(worker)
    expected = {
        "events_total": 202,
        "predictions_total": 201,
        "dead_letters_total NotJson": 1,
        "abstentions_total": 51,
        "unknown_values_total Age unseen": 50,
        "unknown_values_total Age absent": 1,
        "unknown_values_total CPU absent": 51,
        f"live_version {paper.model().digest[:12]} {pipeline.name}": 1,
        f"lag 0 {pipeline.input}": 0,
        "reload_failures_total": 0,
    }
    assert {name: shown.get(name) for name in expected} == expected
    assert shown["batch_seconds_count"] >= 1
    (audio,) = [attribute for attribute in paper.ATTRIBUTES if attribute.name == "Audio"]
    assert shown["drift Audio"] == pytest.approx(1 - audio.shares[audio.values.index("A")], 1e-3)
    assert "c-0" not in fetch(worker, "/metrics")[1]


def test_a_prediction_is_a_cloud_event_that_continues_the_trace(pipeline):
    began_ms = time.time() * 1000
    headers = [("traceparent", TRACE), ("tracestate", b"shop=1"), ("cookie", b"private")]
    pipeline.produce([event(7)], key=b"k", headers=headers, timestamp_ms=int(began_ms) - 60_000)
    pipeline.start()
    (record,) = pipeline.drained(1)
    cloud = from_binary_event(KafkaMessage(dict(record.headers), record.key, record.value))
    assert cloud.get_id() and cloud.get_type() == "needrate.prediction"
    assert cloud.get_source() == f"/needrate/{pipeline.name}"
    assert cloud.get_data() == json.loads(record.value)
    assert [header for header in record.headers if header in headers] == headers[:2]
    assert record.timestamp >= began_ms


def test_json_logs_are_one_object_a_line_to_the_last(pipeline):
    pipeline.produce([b"not json"])
    worker = pipeline.start(env={"NEEDRATE_LOG_FORMAT": "json"})
    wait_for(pipeline.committed)
    worker.stop()
    failed = pipeline.run("serve", pipeline.name, "--log-format=json", "--input-topic=absent")
    lines = [json.loads(line) for line in (worker.output() + failed.stderr).splitlines()]
    assert {tuple(line) for line in lines} == {("time", "level", "logger", "message")}
    assert {line["level"] for line in lines} == {"INFO", "WARNING", "ERROR"}
