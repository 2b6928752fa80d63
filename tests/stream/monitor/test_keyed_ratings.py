"""Customers who are named only in Kafka keys."""

import json
import re
from pathlib import Path

from needrate.events.decoding.paths import read_key
from needrate.stream.monitor.status import status
from support import paper
from support.pipeline import fetch, metrics, says, wait_for
from support.store import collected

MANUAL = Path(__file__).parents[3] / "docs/events.md"
PROFILE, RATING = b'{"profile": {"Age": "M"}}', b'{"rating": "Good"}'


def recipes():
    """Each key of the manual's table, and its path."""
    rows = re.findall(r"^\| `(.+?)` \|.*customer_id=(key:\S+)` \|$", MANUAL.read_text(), re.M)
    return [(bytes.fromhex(k[2:]) if k[:2] == "0x" else k.encode(), path) for k, path in rows]


def test_every_recipe_in_the_manual_gives_the_same_customer():
    assert [read_key([path], key)[path] for key, path in recipes()] == ["701"] * 7


def test_ratings_join_whatever_form_each_key_has(pipeline, tmp_path):
    pipeline.registry.publish(paper.model())
    pipeline.create(pipeline.feedback, 1)
    paths = ["key:long", "key:json:id", "key:json", "key:struct:id", "user"]
    pipeline.env["NEEDRATE_FIELD"] = " ".join(f"customer_id={path}" for path in paths)
    worker = pipeline.start()
    for key in b'{"id": 1}', b"Struct{id=2}", (3).to_bytes(8), b"odd":
        pipeline.produce([PROFILE], key=key)
    # As text these ids have 8 bytes, like a long.
    pipeline.run("send", "-", stdin='{"user": 12345678, "profile": {"Age": "M"}}')
    assert (
        fetch(worker, "/predict", b'[{"user": 87654321, "profile": {"Age": "M", "CPU": NaN}}]')[0]
        == 200
    )
    answers = pipeline.read(until=lambda records: len(records) == 6)
    customers = {json.loads(record.value)["customer_id"] for record in answers}
    assert customers == {"1", "2", "3", "12345678", "87654321", None}
    assert metrics(worker)["unread_keys_total"] == 1
    says(worker, "the key odd does not fit key:long or")

    pipeline.read(f"{pipeline.input}.http", until=len)
    enveloped = b'{"schema": {}, "payload": {"id": 3}}'
    for key in (1).to_bytes(8), b'"2"', enveloped, (12345678).to_bytes(8), b'"87654321"', b"odd":
        pipeline.produce([RATING], pipeline.feedback, key=key)
    monitor = pipeline.start(command="monitor")
    wait_for(lambda: pipeline.committed(f"{pipeline.group}.monitor") == 12)
    live = status(pipeline.registry).live
    assert (live.figures.ratings, live.malformed_ratings) == (5, 1)
    says(monitor, "the key odd does not fit")

    done = pipeline.run("collect", pipeline.name, "-o", table := tmp_path / "new.csv")
    assert collected(table) == [{"Age": "M", "Rating": "Good"}] * 5
    assert "Keys that gave no customer id: 2;" in done.stderr


def test_what_does_not_fit_is_said_by_the_worker_the_monitor_and_collect(pipeline, tmp_path):
    pipeline.registry.publish(paper.model())
    pipeline.create(pipeline.feedback, 1)
    pipeline.env["NEEDRATE_FIELD"] = "product=sku"
    pipeline.produce([PROFILE] * 250, key=b'{"id": 1}')
    pipeline.produce([RATING] * 250, pipeline.feedback, key=b'{"id": 1}')
    worker, monitor = pipeline.start(), pipeline.start(command="monitor")
    assert json.loads(pipeline.drained(250)[0].value)["customer_id"] == '{"id": 1}'
    wait_for(lambda: pipeline.committed(f"{pipeline.group}.monitor") == 500)
    collected = pipeline.run("collect", pipeline.name, "-o", tmp_path / "new.csv")
    for said in worker.output(), monitor.output(), collected.stderr:
        assert said.count("add --field customer_id=key:json:id") == 1
        assert said.count("has a value at sku") == 1
