"""Stored customers at scale: python -m benchmarks.remembering MODEL

MODEL is small.json from benchmarks.scaling, which has 10,000 synthetic products.
"""

import http.client
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from itertools import count, islice
from pathlib import Path
from typing import Any

import click
import numpy as np
import orjson
import uvloop
from confluent_kafka import Producer

from needrate.models import Model
from needrate.sandbox.ports import LOOPBACK
from needrate.sandbox.processes import Child, scratch_folder
from needrate.sandbox.servers import sandbox
from needrate.store.customers import CustomerStore
from needrate.store.facts import Fact
from needrate.stream.kafka.producer import now_ms

from .requests import port_of, timed_requests
from .rig import AUTHORIZATION, NAME, Record, Rig, compare

RATINGS = 30
REQUESTS_A_SECOND = 200
BACKLOG = 600_000
TRIES = 20
PATIENCE_SECONDS = 5

_FEEDBACK = {"a rating": {"rating": 1}, "a purchase": {"value": 9}}


def store_customers(rig: Rig, total: int) -> None:
    random, store = np.random.default_rng(0), CustomerStore(rig.registry)
    ids, labels = rig.model.catalogue.ids, rig.model.document.ratings.labels
    before, now = rig.registry.client.info("memory")["used_memory"], now_ms()

    def facts(number: int) -> list[Fact]:
        products = random.choice(len(ids), RATINGS, replace=False).tolist()
        given = random.integers(len(labels), size=RATINGS).tolist()
        return [
            Fact(now, number, "attribute", "age", 18 + number % 60),
            *(
                Fact(now - 86_400_000 * at, number * at, "rating", ids[product], labels[rating])
                for at, (product, rating) in enumerate(zip(products, given, strict=True))
            ),
        ]

    for first in range(0, total, 1000):
        store.add({f"c-{number}": facts(number) for number in range(first, first + 1000)})
    used = rig.registry.client.info("memory")["used_memory"] - before
    click.echo(f"{total:,} customers of {RATINGS} ratings take {used / total:,.0f} bytes each")


def events(rig: Rig, customers: int, with_profile: bool) -> Iterator[Record]:
    ids = rig.model.catalogue.ids
    for at, number in enumerate(
        np.random.default_rng(1).integers(customers, size=BACKLOG).tolist()
    ):
        event = {"event_id": f"e-{at}", "customer_id": f"c-{number}", "product": ids[at % len(ids)]}
        profile = {"profile": {"age": 18 + number % 60}} if with_profile else {}
        yield f"c-{number}".encode(), orjson.dumps(event | profile)


def post(worker: Child, path: str, body: object) -> Any:
    connection = http.client.HTTPConnection(LOOPBACK, port_of(worker))
    connection.request("POST", path, orjson.dumps(body), AUTHORIZATION)
    answer = connection.getresponse()
    assert answer.status == 200, answer.read()
    return orjson.loads(answer.read())


def listed(worker: Child, **event: object) -> list[str]:
    answer = post(worker, "/predict", {"customer_id": "c-1", **event})
    assert "degraded" not in answer
    return [one["product"] for one in answer["predictions"]]


def report_delays(rig: Rig, workers: list[Child], products: str) -> None:
    """From before a change is sent, until every worker's list shows it."""

    producer, tries = Producer(rig.where | {"log_level": 0}), count(1000)

    def change(kind: str, best: str, price: int) -> None:
        if said := _FEEDBACK.get(kind):
            post(workers[0], "/feedback", {"customer_id": "c-1", "product": best, **said})
            return
        update = {"available": False} if kind == "a sell-out" else {"price": price}
        key = f"new-{price}" if kind == "a new product" else best
        producer.produce(products, orjson.dumps(update), key)
        producer.flush()

    def shows(worker: Child, kind: str, best: str, price: int) -> bool:
        if kind in ("a price change", "a new product"):
            return bool(listed(worker, where={"price": price}))
        return best not in listed(worker)

    for kind in *_FEEDBACK, "a price change", "a new product", "a sell-out":
        took = []
        for price in islice(tries, TRIES):
            what = kind, listed(workers[0])[0], price
            assert not any(shows(one, *what) for one in workers)
            began = time.perf_counter()
            change(*what)
            while not all(shows(one, *what) for one in workers):
                time.sleep(0.005)
            took.append(time.perf_counter() - began)
        click.echo(f"{kind} shows after {np.median(took):.2f} s, and at worst {max(took):.2f} s")


def report_view_delays(workers: list[Child], products: Sequence[str]) -> None:
    """From before a view is posted, until every worker's list for its customer has other scores."""

    def scores(worker: Child, customer: str) -> dict[str, float]:
        answer = post(worker, "/predict", {"customer_id": customer})
        return {shown["product"]: shown["score"] for shown in answer["predictions"]}

    took, reordered = [], 0
    for number in range(TRIES):
        before = scores(workers[0], customer := f"c-{number + 2}")
        view = {"customer_id": customer, "kind": "view", "product": products[number]}
        began = time.perf_counter()
        post(workers[0], "/feedback", view)
        while time.perf_counter() < began + PATIENCE_SECONDS:
            if all(scores(worker, customer) != before for worker in workers):
                break
            time.sleep(0.005)
        took.append(time.perf_counter() - began)
        reordered += list(scores(workers[0], customer)) != list(before)
    click.echo(f"a view shows after {np.median(took):.2f} s, and at worst {max(took):.2f} s")
    click.echo(f"{reordered} of {TRIES} views changed the products or their order")


def report_requests(rig: Rig, customers: int) -> None:
    source, target, feedback, products = (rig.topic() for _ in range(4))
    with ExitStack() as stack:
        options = "--remember", "--feedback-topic", feedback
        workers = [
            stack.enter_context(rig.worker("needrate", source, target, *options)) for _ in range(2)
        ]
        topics = "--output-topic", target, "--product-topic", products
        monitor = stack.enter_context(rig.running("monitor", NAME, *options, *topics))
        for child in *workers, monitor:
            child.wait_until(lambda: "Assigned partitions" in child.output(), "a start")  # noqa: B023
        numbers = np.random.default_rng(2).integers(customers, size=100_000).tolist()
        bodies = (b'{"customer_id": "c-%d"}' % number for number in numbers)
        for _ in range(3):
            took = uvloop.run(timed_requests(port_of(workers[0]), bodies, REQUESTS_A_SECOND))
            middle, tail = np.percentile(took, (50, 99))
            click.echo(f"A top ten: median {middle:.1f} ms, 99th percentile {tail:.1f} ms")
        report_view_delays(workers, rig.model.catalogue.ids)
        report_delays(rig, workers, products)


@click.command(help=__doc__)
@click.argument("model", type=click.Path(exists=True, path_type=Path))
@click.option("--customers", default=1_000_000, show_default=True)
@click.option("--rounds", default=3, show_default=True)
def main(model: Path, customers: int, rounds: int) -> None:
    with sandbox() as servers, scratch_folder() as folder:
        rig = Rig(Model.load(model), servers, folder)
        store_customers(rig, customers)
        full, bare = (rig.topic(events(rig, customers, own)) for own in (True, False))
        rates: dict[str, list[float]] = {"full events": [], "only an id": []}
        for _ in range(rounds):
            rates["full events"].append(rig.throughput("needrate", full, BACKLOG))
            rates["only an id"].append(rig.throughput("needrate", bare, BACKLOG, "--remember"))
        compare(rates, "full events")
        report_requests(rig, customers)


if __name__ == "__main__":
    main()
