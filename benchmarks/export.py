"""How `needrate recommend --all` grows with the store: python -m benchmarks.export

The model has choices, and is the synthetic coffee shop's. Its catalogue is small, so lists are
cheap, and any other cost that grows with the store shows the sooner.
"""

import csv
import time
from collections import defaultdict
from contextlib import suppress
from itertools import count
from pathlib import Path

import click
import numpy as np
import psutil

from needrate.sandbox import coffee_shop
from needrate.sandbox.processes import scratch_folder
from needrate.sandbox.servers import sandbox
from needrate.store.completeness import Completeness
from needrate.store.customers import CustomerStore
from needrate.store.facts import UNDATED, Fact
from needrate.stream.kafka.producer import now_ms
from needrate.trainer.dataset.sources import Tables
from needrate.trainer.settings import Settings
from needrate.trainer.training import train

from .remembering import post
from .rig import NAME, Rig

GROWTH = 10
MOST_SLOWDOWN = 12
MOST_MEMORY_GROWTH = 1.1
PURCHASES = 5
TOP = 5
COMPARED = 1000

_DAY_MS = 86_400_000


def store_customers(rig: Rig, numbers: range) -> None:
    """Each has bought random products, from one to six months ago."""
    random, store = np.random.default_rng(numbers.start), CustomerStore(rig.registry)
    ids, now = rig.model.catalogue.ids, now_ms()

    def purchases() -> list[Fact]:
        drawn = random.integers((30, 0), (180, len(ids)), (PURCHASES, 2)).tolist()
        return [
            Fact(now - age * _DAY_MS, 0, "purchase", ids[product], None, UNDATED, f"o-{age}")
            for age, product in drawn
        ]

    for first in range(0, len(numbers), 1000):
        store.add({f"c-{number}": purchases() for number in numbers[first : first + 1000]})
    Completeness(rig.registry).note_loaded("ratings")


def export(rig: Rig, path: Path) -> tuple[float, float]:
    """The whole command's seconds, and the most MiB that its processes held together."""
    began, peak = time.perf_counter(), 0
    with rig.running("recommend", NAME, "--all", f"--top={TOP}", f"--output={path}") as child:
        parent = psutil.Process(child.process.pid)
        while child.process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                held = [each.memory_full_info() for each in (parent, *parent.children())]
                peak = max(peak, sum(memory.pss for memory in held))
            time.sleep(0.1)
        if child.process.returncode:
            raise click.ClickException(child.output())
    return time.perf_counter() - began, peak / 2**20


def equal_lists(rig: Rig, path: Path, total: int) -> int:
    """How many of a sample have the products and reasons that `/predict` gives."""
    sample = {f"c-{number}" for number in np.random.default_rng(0).choice(total, COMPARED, False)}
    lists, ranks = defaultdict[str, list[tuple[str, str]]](list), defaultdict(lambda: count(1))
    with path.open(newline="") as file:
        for row in csv.DictReader(file):
            if int(row["rank"]) != next(ranks[row["customer"]]):
                raise click.ClickException(f"{row['customer']} has two lists")
            if row["customer"] in sample:
                lists[row["customer"]].append((row["product"], row["why"]))
    if len(ranks) != total:
        raise click.ClickException(f"{len(ranks):,} of {total:,} customers have a list")
    with rig.worker("needrate", rig.topic(), rig.topic(), "--remember") as worker:
        worker.wait_until(lambda: "Assigned partitions" in worker.output(), "a start")
        answers = post(worker, "/predict", [{"customer_id": name, "top": TOP} for name in sample])
    return sum(
        lists[answer["customer_id"]]
        == [(shown["product"], shown["why"][0]["text"]) for shown in answer["predictions"]]
        for answer in answers
    )


@click.command(help=__doc__)
@click.option(
    "--customers", type=click.IntRange(min=COMPARED), default=1_000_000, show_default=True
)
def main(customers: int) -> None:
    roles = Settings(
        product="sku", customer="customer", order="order", quantity="quantity", time="date"
    )
    model = train(Tables(coffee_shop.orders(5000, seed=0)), roles, measure=False)
    click.echo(f"{len(model.catalogue)} products, {PURCHASES} purchases a customer, top {TOP}")
    with sandbox() as servers, scratch_folder() as folder:
        rig, path, few = Rig(model, servers, folder), folder / "lists.csv", customers // GROWTH
        costs = []
        for numbers in range(few), range(few, customers):
            store_customers(rig, numbers)
            costs.append(export(rig, path))
            click.echo("{:>9,} customers: {:.1f} s, {:.0f} MiB".format(numbers.stop, *costs[-1]))
        equal = equal_lists(rig, path, customers)
    (short, little), (long, much) = costs
    click.echo(f"{long / short:.1f} times the time, and {much / little:.2f} times the memory")
    click.echo(f"Each further customer took {1e3 * (long - short) / (customers - few):.2f} ms")
    click.echo(f"{equal:,} of {COMPARED:,} lists are those that /predict gives")
    if long > MOST_SLOWDOWN * short or much > MOST_MEMORY_GROWTH * little or equal < COMPARED:
        raise click.ClickException("that misses the target")


if __name__ == "__main__":
    main()
