"""What the store keeps of the feedback topic."""

import json

from needrate.store.customers import CustomerStore
from needrate.store.progress import Progress
from support import books
from support.pipeline import wait_for
from support.store import history


def test_no_rating_on_another_scale_is_stored_and_a_rating_may_be_a_purchase_too(pipeline):
    def send(events):
        values = (json.dumps({"product": "b1"} | event).encode() for event in events)
        pipeline.produce(values, pipeline.feedback)

    def counts_after(ratings):
        wait_for(
            lambda: sum(map(progress.counts().__getitem__, ("ratings", "rejected"))) == ratings
        )
        return progress.counts()

    pipeline.registry.publish(books.model())
    pipeline.create(pipeline.feedback, 4)
    progress, store = Progress(pipeline.registry), CustomerStore(pipeline.registry)
    send({"customer_id": n, "rating": n % 10 + 1} for n in range(200))
    pipeline.start("--remember", command="monitor", wait_for="Remembering from")
    assert counts_after(200)["ratings"] == 0
    send({"customer_id": n, "rating": 4} for n in range(20))
    counts_after(220)
    send([{"customer_id": "both", "rating": 2, "value": 9}])
    assert counts_after(221)["purchases"] == 1
    assert history(store.record("both"))["b1"] == "2"
