"""The feedback topic is the input topic."""

import json

import pytest

from needrate.stream.kafka.producer import now_ms
from needrate.stream.monitor.status import status
from support import paper
from support.pipeline import metrics, wait_for
from support.store import collected, post

SEGMENT = "--only=type=identify --only=type=track --field=profile=traits --field=rating=track.stars"


@pytest.mark.parametrize(
    ("profile", "rating", "options"),
    [
        ({"profile": {"Age": "M"}, "rating": "Poor"}, lambda label: {"rating": label}, ""),
        ({"Age": "M"}, lambda label: {"rating": label}, "--field=profile=."),
        (
            {"type": "identify", "traits": {"Age": "M"}},
            lambda label: {"type": "track", "track": {"stars": label}},
            SEGMENT,
        ),
    ],
    ids=["own", "flat", "segment"],
)
def test_the_monitor_and_collect_tell_ratings_from_profiles(
    pipeline, tmp_path, profile, rating, options
):
    def send(topic, *events):
        values = [json.dumps({"customer_id": "c"} | event).encode() for event in events]
        pipeline.produce(values, topic, partition=0, timestamp_ms=time)

    time, model = now_ms(), paper.model()
    options = ["--feedback-topic", pipeline.input, *options.split()]
    pipeline.registry.publish(model)
    pipeline.create(pipeline.output, 1)
    served = {"model": pipeline.name, "digest": model.digest[:12], "arm": "live", "rollout": None}
    send(pipeline.output, served | model.predict([{"Age": "M"}])[0])
    send(pipeline.input, profile, rating("superb"), rating("Good"))
    send(pipeline.input, {"type": "track", "value": 9})

    pipeline.start(*options, command="monitor")
    wait_for(lambda: pipeline.committed(f"{pipeline.group}.monitor") == 5)
    assert status(pipeline.registry).ratings["purchases"] == 1
    live = status(pipeline.registry).live
    assert (live.figures.ratings, live.malformed_ratings, live.skipped_ratings) == (1, 1, 1)

    done = pipeline.run("collect", pipeline.name, "-o", table := tmp_path / "new.csv", *options)
    assert done.stderr.splitlines()[:-1] == [
        "Ratings left out: 1 not on the model's scale",
        "Ratings left out: 1 purchases, which have no rating",
    ]
    assert collected(table) == [{"Age": "M", "Rating": "Good"}]


def test_workers_skip_views_and_orders_whether_mapped_or_posted(pipeline):
    options = "--feedback-topic", pipeline.input, "--field=profile=.", "--field=kind=event"
    pipeline.registry.publish(paper.model())
    pipeline.start(*options, command="monitor", wait_for=None)
    worker = pipeline.start(*options)
    events = {"Age": "M", "order": "asc", "product": "a"}, {"event": "view_item", "product": "a"}
    pipeline.produce(json.dumps({"customer_id": "c"} | event).encode() for event in events)
    assert post(worker, "/feedback", {"customer_id": "c", "order": 7, "products": ["a"]})[0] == 200
    assert len(pipeline.drained(3)) == 1 and metrics(worker)["skipped_events_total feedback"] == 2
    outcomes = "views", "purchases", "skipped"
    wait_for(lambda: [status(pipeline.registry).ratings[name] for name in outcomes] == [1, 1, 1])
