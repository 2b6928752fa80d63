"""Every program, with a model that orders and views have taught, on real servers."""

import json
import string
from urllib.parse import urlencode

import pytest

from needrate.registry.rollouts import Rollouts
from needrate.stream.monitor.customer_data import customer_data
from needrate.stream.monitor.status import rating_outcomes, status
from support import grocer
from support.pipeline import fetch, wait_for
from support.store import counted, post

ORDER = {"kind": "Order Completed", "order": "o-1", "products": ["tea1", "tea2"], "value": 30}


def test_feedback_of_every_kind_is_stored_counted_and_kept(pipeline):
    registry, name = pipeline.registry, pipeline.name
    registry.publish(grocer.model(returns=True))
    registry.publish(grocer.model(seed=1), activate=False)
    assert "only what customers do" in pipeline.run("rollout", "start", name, 2, "--shadow").stderr
    assert Rollouts(registry).start(2, 0.5).judge == "conversion"
    pipeline.start("--remember", command="monitor", wait_for=None)
    dashboard = pipeline.start(command="dashboard", wait_for=None)
    worker = pipeline.start("--remember", "--redis-wait=5")

    def listed():
        code, answer = post(worker, "/predict", {"customer_id": "c", "top": 100, "repeats": False})
        assert code == 200 and answer.keys().isdisjoint({"degraded", "ignored"}), answer
        return {prediction["product"] for prediction in answer["predictions"]}

    def aisle_shown_first():
        (best,) = post(worker, "/predict", {"customer_id": "guest", "top": 1})[1]["predictions"]
        return best["product"].rstrip(string.digits)

    other = next(aisle for aisle in grocer.AISLES if aisle != aisle_shown_first())
    post(worker, "/feedback", {"customer_id": "guest", "product": f"{other}0", "kind": "view"})
    wait_for(lambda: aisle_shown_first() == other)

    everything = listed()
    feedback = [
        {"kind": "looked", "product": "jam1"},
        ORDER | {"event_id": 1},
        ORDER | {"event_id": 1},
        {"kind": "refund", "order": "o-1", "product": "tea2", "value": 10},
        {"product": "tea3", "rating": 4},
        {"kind": "begin_checkout", "value": 99},
    ]
    done = post(worker, "/feedback", [{"customer_id": "c"} | event for event in feedback])
    assert done == (200, {"accepted": 6, "ignored": 1})
    code, refusal = post(worker, "/feedback", {"customer_id": "c", "product": 1, "kind": "wink"})
    assert code == 400 and "choose from view, cart" in refusal["message"]
    (table := pipeline.folder / "more.csv").write_text("customer_id,sku,kind\nc,tea4,dislike\n")
    assert pipeline.run("send", "--feedback", table, "--field=product=sku").returncode == 0

    counted(registry, views=2, purchases=5, returns=1, dislikes=1, ignored=1)
    assert everything - listed() == {"tea1", "tea2", "tea3", "tea4"}
    held = customer_data(registry, "c")
    assert [(bought.name, bought.order) for bought in held.purchases] == [
        ("tea1", "o-1"),
        ("tea2", "o-1"),
    ]
    expected = {"purchases": 3, "repeated": 1, "views": 2, "dislikes": 1, "skipped": 1}
    wait_for(lambda: {k: n for k, n in rating_outcomes(registry).items() if n} == expected)

    def spent():
        return sum(
            (arm.value or 0) * arm.customers for arm in status(registry).rollout.arms.values()
        )

    wait_for(lambda: spent() == pytest.approx(20, abs=0.01))

    assert "it predicts no ratings" in fetch(dashboard, "/details")[1]
    page = fetch(dashboard, "/answer", urlencode({"customer_id": "c"}).encode())[1]
    assert "jam1: viewed" in page and "tea2: returned" in page and "Because you bought" in page
    assert "views: 2" in pipeline.run("rollout", "status", name).stdout
    assert "order o-1" in pipeline.run("customer", "show", name, "c").stdout
    assert "predicts no ratings" in pipeline.run("collect", name, "-o", table).stderr
    folder = pipeline.folder / "data"
    assert "is still running" in pipeline.run("retrain", name, table, "--data", folder).stdout
    kept = map(json.loads, (folder / "purchases-00001.jsonl").read_text().splitlines())
    assert [(row["kind"], row["product"], row.get("value")) for row in kept] == [
        ("purchase", "tea1", "15"),
        ("purchase", "tea2", "15"),
        ("return", "tea2", "-10"),
        ("purchase", "tea3", None),
        ("dislike", "tea4", None),
    ]

    Rollouts(registry).stop("promoted")
    assert "no accuracy to show" in pipeline.run("rollout", "status", name).stdout
    assert fetch(dashboard, "/")[0] == fetch(dashboard, "/answer", b"customer_id=c")[0] == 200
    assert pipeline.run("customer", "forget", name, "c").returncode == 0
    assert customer_data(registry, "c").is_empty
