"""Stored customers at scale: python -m benchmarks.remembering MODEL

MODEL is small.json from benchmarks.scaling, which has 10,000 synthetic products.
"""

import http.client
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import click
import numpy as np
import orjson
import uvloop
from confluent_kafka import Producer

from needrate.models import Model
from needrate.sandbox.processes import LOOPBACK, Child, scratch_folder
from needrate.sandbox.servers import sandbox
from needrate.store.customers import CustomerStore
from needrate.store.records import Fact
from needrate.stream.kafka.producer import now_ms

from .requests import port_of, timed_requests
from .rig import NAME, Record, Rig, compare

RATINGS = 30
REQUESTS_A_SECOND = 200
BACKLOG = 600_000
TRIES = 20


def store_customers(rig: Rig, count: int) -> None:
    random, store = np.random.default_rng(0), CustomerStore(rig.registry)
    ids, labels = rig.model.predictor.catalogue.ids, rig.model.document.ratings.labels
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

    for first in range(0, count, 1000):
        store.add({f"c-{number}": facts(number) for number in range(first, first + 1000)})
    used = rig.registry.client.info("memory")["used_memory"] - before
    click.echo(f"{count:,} customers of {RATINGS} ratings take {used / count:,.0f} bytes each")


def events(rig: Rig, customers: int, with_profile: bool) -> Iterator[Record]:
    ids = rig.model.predictor.catalogue.ids
    for at, number in enumerate(
        np.random.default_rng(1).integers(customers, size=BACKLOG).tolist()
    ):
        event = {"event_id": f"e-{at}", "customer_id": f"c-{number}", "product": ids[at % len(ids)]}
        profile = {"profile": {"age": 18 + number % 60}} if with_profile else {}
        yield f"c-{number}".encode(), orjson.dumps(event | profile)


def post(worker: Child, path: str, body: object) -> Any:
    connection = http.client.HTTPConnection(LOOPBACK, port_of(worker))
    connection.request("POST", path, orjson.dumps(body))
    answer = connection.getresponse()
    assert answer.status == 200, answer.read()
    return orjson.loads(answer.read())


def listed(worker: Child, **event: object) -> list[str]:
    answer = post(worker, "/predict", {"customer_id": "c-1", **event})
    assert "degraded" not in answer
    return [one["product"] for one in answer["predictions"]]


def report_delays(rig: Rig, workers: list[Child], products: str) -> None:
    """From before a change is sent, until every worker's list shows it."""

    producer = Producer(rig.where)

    def feedback(**said: object) -> Callable[[str], object]:
        event = {"customer_id": "c-1", **said}
        return lambda best: post(workers[0], "/feedback", event | {"product": best})

    def update(product: str, **attributes: object) -> None:
        producer.produce(products, orjson.dumps(attributes), product)
        producer.flush()

    changes: dict[str, tuple[Callable[[str], object], Callable[[Child, str], bool]]] = {
        "a rating": (feedback(rating=1), lambda one, best: best not in listed(one, top=100)),
        "a purchase": (feedback(value=9), lambda one, best: best not in listed(one, top=100)),
        "a price change": (
            lambda best: update(best, price=1000 + int(best)),
            lambda one, best: listed(one, where={"price": 1000 + int(best)}) == [best],
        ),
        "a new product": (
            lambda best: update(f"new-{best}", price=-1 - int(best), kind="kind 1"),
            lambda one, best: listed(one, where={"price": -1 - int(best)}) == [f"new-{best}"],
        ),
        "a sell-out": (
            lambda best: update(best, available=False),
            lambda one, best: best not in listed(one, top=100),
        ),
    }
    for name, (change, shows) in changes.items():
        took = []
        for best in listed(workers[0], top=TRIES, where={"price": {"min": 0, "max": 999}}):
            assert not any(shows(one, best) for one in workers)
            began = time.perf_counter()
            change(best)
            while not all(shows(one, best) for one in workers):
                time.sleep(0.005)
            took.append(time.perf_counter() - began)
        click.echo(f"{name} shows after {np.median(took):.2f} s, and at worst {max(took):.2f} s")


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
