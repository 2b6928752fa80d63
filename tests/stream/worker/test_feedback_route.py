"""`POST /feedback`, and what the monitor makes of it."""

from needrate.stream.monitor.status import status
from support import paper
from support.pipeline import fetch, wait_for
from support.store import post


def test_a_resent_purchase_counts_once_and_another_scale_is_refused_until_mended(pipeline):
    def rate(customer, rating):
        return post(worker, "/feedback", {"customer_id": customer, "rating": rating})

    pipeline.registry.publish(paper.model())
    worker = pipeline.start()
    pipeline.start("--field=event_id=uuid", command="monitor")
    both = {"event_id": "e", "customer_id": "c", "product": "x", "rating": "Good", "value": 9}
    assert [post(worker, "/feedback", both)[0] for _ in range(2)] == [200, 200]
    assert post(worker, "/feedback", both | {"value": "dear"})[0] == 400
    wait_for(lambda: sum(status(pipeline.registry).ratings.values()) >= 2)
    wait_for(lambda: status(pipeline.registry).ratings["repeated"] == 2)
    assert status(pipeline.registry).ratings["purchases"] == 1

    assert {rate(n, "Superb")[1]["error"] for n in range(5)} == {"UnknownRating"}
    assert rate("d", "Good")[1]["error"] == "OtherScale"
    assert 'needrate_trouble{kind="rejects"} 1' in fetch(worker, "/metrics")[1]
    assert [rate(n, "Good")[0] for n in range(20)] == [400] * 19 + [200]
    assert 'needrate_trouble{kind="rejects"} 0' in fetch(worker, "/metrics")[1]
