"""Time to start and a worker's memory, beside the last release's: python -m benchmarks.starting

needrate has the demo's model. The release needs ratings, so it learns from that shop's reviews.
"""

import time
from itertools import takewhile
from pathlib import Path
from statistics import median

import click
import psutil

from needrate.sandbox import coffee_shop
from needrate.sandbox.processes import scratch_folder
from needrate.sandbox.servers import sandbox
from needrate.tables.writer import write_table
from needrate.trainer.settings import Settings
from needrate.trainer.training import train

from .rig import NAME, RELEASED_NAME, Rig

ROUNDS = 5
LISTS = 2000
ORDERS = coffee_shop.orders(3000, seed=0)
ROLES = {"product": "sku", "customer": "customer", "time": "date"}


class DemoRig(Rig):
    def training_arguments(self) -> list[str]:
        reviews = coffee_shop.reviews(ORDERS)
        write_table(path := self.folder / "reviews.csv", list(reviews.columns), reviews.to_dicts())
        return [str(path), "--rating=stars", *(f"--{role}={name}" for role, name in ROLES.items())]


def _command_seconds(rig: Rig, code: Path | None, *arguments: str) -> float:
    began = time.perf_counter()
    rig.run(*arguments, code=code)
    return time.perf_counter() - began


def _worker(rig: Rig, kind: str, source: str) -> tuple[float, float]:
    """The seconds until it has a model, and its MiB after some lists."""
    target, began = rig.topic(), time.perf_counter()
    with rig.worker(kind, source, target, "--remember") as worker:
        worker.wait_until(lambda: "@1 (" in worker.output(), "a model")
        seconds = time.perf_counter() - began
        list(takewhile(lambda done: done < LISTS, rig.sizes(target, worker)))
        return seconds, psutil.Process(worker.process.pid).memory_info().rss / 2**20


def _measure(rig: Rig, kind: str, source: str, events: Path) -> dict[str, float]:
    name, code = (RELEASED_NAME, rig.release) if kind == "release" else (NAME, None)
    live = f"{name}@live"
    commands = {"versions": [name], "show": [live], "predict": [live, str(events)]}
    took = {
        f"{command}, s": _command_seconds(rig, code, command, *arguments)
        for command, arguments in commands.items()
    }
    return took | dict(zip(("serve, s", "serve, MiB"), _worker(rig, kind, source), strict=True))


@click.command(help=__doc__)
def main() -> None:
    model = train(ORDERS, Settings(**ROLES, order="order", quantity="quantity"), measure=False)
    with sandbox() as servers, scratch_folder() as folder:
        rig = DemoRig(model, servers, folder)
        rig.variables["PYTHONDONTWRITEBYTECODE"] = ""
        source = rig.topic((b"%d" % at, b'{"customer_id": "%d"}' % at) for at in range(LISTS))
        (events := folder / "events.jsonl").write_text('{"profile": {}}\n')
        kinds = "needrate", "release"
        rounds = [[_measure(rig, kind, source, events) for kind in kinds] for _ in range(ROUNDS)]
    click.echo(f"{'needrate':>22}{'release':>10}")
    for name in rounds[0][0]:
        own, released = (median(each[side][name] for each in rounds) for side in range(2))
        click.echo(f"{name:<12}{own:10.2f}{released:10.2f}")


if __name__ == "__main__":
    main()
