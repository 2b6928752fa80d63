"""Top tens from only an id, beside the last release's: python -m benchmarks.page_views FOLDER

FOLDER has the small tables and model that `python -m benchmarks.scaling FOLDER small` leaves.
"""

import time
from collections import defaultdict
from itertools import cycle
from pathlib import Path

import click
import numpy as np
import pandas as pd
import psutil
import uvloop

from needrate.models import Model
from needrate.sandbox.processes import scratch_folder
from needrate.sandbox.servers import Servers, sandbox

from .ranking import PAST
from .requests import SECONDS, port_of, timed_requests
from .rig import NAME, RELEASED_NAME, Rig, compare, data_folder
from .scaling import training_arguments

CUSTOMERS = 10_000
BACKLOG = 60_000
KINDS = {"release": "the last release", "needrate": "needrate"}
RELEASED_RATES = (100, 200, 400)
FACTOR = 3


class ShopRig(Rig):
    """Both sides have the same stored customers, who chose products by their popularity."""

    def __init__(self, tables: Path, servers: Servers, folder: Path) -> None:
        super().__init__(model := Model.load(tables / "small.json"), servers, folder)
        self._tables, random, catalogue = tables, np.random.default_rng(0), model.catalogue
        shares, people = catalogue.popularity / catalogue.popularity.sum(), np.arange(CUSTOMERS)
        chosen = np.concatenate([random.choice(len(shares), PAST, False, shares) for _ in people])
        ratings = {"customer": people.repeat(PAST), "product": np.array(catalogue.ids)[chosen]}
        ratings["rating"] = random.choice(model.document.ratings.labels, len(chosen))
        pd.DataFrame(ratings).to_csv(past := folder / "past.csv", index=False)
        ages = pd.DataFrame({"customer": people, "age": 18 + people % 60})
        ages.to_csv(customers := folder / "customers.csv", index=False)
        for name, code in (NAME, None), (RELEASED_NAME, self.release):
            self.run("load", name, str(past), f"--customer-table={customers}", code=code)

    def training_arguments(self) -> list[str]:
        return training_arguments(self._tables, "small")


def _events(count: int) -> list[tuple[bytes, bytes]]:
    numbers = np.random.default_rng(1).integers(CUSTOMERS, size=count).tolist()
    return [(b"%d" % number, b'{"customer_id": "%d"}' % number) for number in numbers]


def kafka(rig: Rig, rounds: int) -> None:
    source, rates = rig.topic(_events(BACKLOG)), defaultdict(list)
    rig.throughput("needrate", source, BACKLOG, "--remember")  # Warms the broker.
    for kind in [*KINDS] * rounds:
        rates[KINDS[kind]].append(rig.throughput(kind, source, BACKLOG, "--remember"))
    compare(rates, KINDS["release"])


def _requests(rig: Rig, kind: str, rates: list[int | None], *options: str) -> None:
    bodies, target = cycle([body for _, body in _events(BACKLOG)]), rig.topic()
    with rig.worker(kind, rig.topic(), target, "--remember", *options) as worker:
        worker.wait_until(lambda: "Assigned partitions" in worker.output(), "the worker")
        time.sleep(2)
        uvloop.run(timed_requests(port_of(worker), bodies, 200, seconds=2))
        runs = [uvloop.run(timed_requests(port_of(worker), bodies, rate)) for rate in rates]
        first = psutil.Process(worker.process.pid)
        shares = sum(each.memory_full_info().pss for each in (first, *first.children()))
    rig.delete(target)
    for rate, took in zip(rates, runs, strict=True):
        middle, tail = np.percentile(took, (50, 99))
        click.echo(
            f"{' '.join([KINDS[kind], *options]):<24}{'fixed' if rate else 'flat out':<10}"
            f"{len(took) / SECONDS:6,.0f} a second, median {middle:6.1f} ms, 99th {tail:6.1f} ms"
        )
    click.echo(f"{'':<24}{shares / 2**20:,.0f} MiB, with shared pages counted once")


def http(rig: Rig, rounds: int) -> None:
    for _ in range(rounds):
        _requests(rig, "release", [*RELEASED_RATES, None])
        _requests(rig, "needrate", [200, *(FACTOR * rate for rate in RELEASED_RATES), None])


def workers(rig: Rig, rounds: int) -> None:
    for count in (1, 2) * rounds:
        _requests(rig, "needrate", [None], f"--workers={count}")


PARTS = {part.__name__: part for part in (kafka, http, workers)}


@click.command(help=__doc__)
@data_folder
@click.argument("parts", nargs=-1, type=click.Choice(list(PARTS)))
@click.option("--rounds", default=3, show_default=True)
def main(folder: Path, parts: tuple[str, ...], rounds: int) -> None:
    with sandbox() as servers, scratch_folder() as scratch:
        rig = ShopRig(folder, servers, scratch)
        for part in parts or PARTS:
            PARTS[part](rig, rounds)


if __name__ == "__main__":
    main()
