"""A worker under a burst of whole-catalogue rankings: python -m benchmarks.bursts DATA_FOLDER"""

import asyncio
import re
import signal
import time
from contextlib import closing
from http.client import HTTPConnection
from itertools import cycle, islice, takewhile
from pathlib import Path
from statistics import median

import aiohttp
import click
import numpy as np
import orjson

from needrate.models import Model
from needrate.models.attributes import Category
from needrate.models.document import ProductTable
from needrate.sandbox.processes import Child

from .rig import AUTHORIZATION, NAME, CouponRig, data_folder, rigged

PRODUCTS = 10_000
CHEAP_EVENTS = 20_000
RANKINGS = 2000
SECONDS = 8


def _with_catalogue(model: Model) -> Model:
    """The same experts, over a synthetic catalogue that starts with the real products."""
    document, real = model.document, model.document.products
    assert real
    ids = (*real.ids, *(f"synthetic-{number}" for number in range(len(real.ids), PRODUCTS)))
    counts = np.resize(real.rating_counts, (PRODUCTS, len(document.ratings.labels)))
    columns = {name: tuple(islice(cycle(cells), PRODUCTS)) for name, cells in real.columns.items()}
    column = Category(name=NAME, values=ids, shares=(1 / PRODUCTS,) * PRODUCTS)
    changes = {
        "products": ProductTable(column=NAME, ids=ids, columns=columns, rating_counts=counts),
        "attributes": tuple(column if old.name == NAME else old for old in document.attributes),
    }
    return Model(document.model_copy(update=changes))


async def _probe_and_stop(worker: Child, bodies: list[bytes]) -> tuple[list[float], float]:
    """Posts all bodies at once. Gives the seconds that each probe took, and that SIGTERM did."""
    address = re.findall(r"Listening on (\S+)", worker.output())[0]
    connector = aiohttp.TCPConnector(limit=0, force_close=True)
    async with aiohttp.ClientSession(
        address, connector=connector, headers=AUTHORIZATION
    ) as session:

        async def post(body: bytes) -> None:
            async with session.post("/predict", data=body) as answer:
                await answer.read()

        posts = [asyncio.create_task(post(body)) for body in bodies]
        took, began = [], time.perf_counter()
        while (asked := time.perf_counter()) < began + SECONDS:
            await asyncio.to_thread(_probe, address, took)
            await asyncio.sleep(max(asked + 0.05 - time.perf_counter(), 0))
        began = time.perf_counter()
        assert await asyncio.to_thread(worker.stop, signal.SIGTERM) == 0, worker.output()
        stopped = time.perf_counter() - began
        await asyncio.gather(*posts, return_exceptions=True)
    return took, stopped


def _probe(address: str, took: list[float]) -> None:
    """On a thread, so that the time is the worker's and not this loop's."""
    with closing(HTTPConnection(address.removeprefix("http://"))) as connection:
        began = time.perf_counter()
        connection.request("GET", "/healthz")
        assert connection.getresponse().status == 200
        took.append(time.perf_counter() - began)


def _measure(rig: CouponRig, name: str, by_kafka: list[bytes], by_http: list[bytes]) -> None:
    source, target = rig.topic(rig.events(CHEAP_EVENTS)), rig.topic()
    with rig.worker("needrate", source, target) as worker:
        list(takewhile(lambda done: done < CHEAP_EVENTS, rig.sizes(target, worker)))
        rig.fill(source, ((b"%d" % number, value) for number, value in enumerate(by_kafka)))
        took, stopped = asyncio.run(_probe_and_stop(worker, by_http))
    click.echo(
        f"{name:<36}/healthz: median {median(took):.3f} s, slowest {max(took):.3f} s;"
        f" SIGTERM: {stopped:.1f} s"
    )


@click.command(help=__doc__)
@data_folder
def main(folder: Path) -> None:
    with rigged(folder) as rig:
        model = _with_catalogue(rig.model)
        rig.registry.publish(model, force=True)
        profiles = [{k: v for k, v in one.items() if k != NAME} for one in rig.profiles[:RANKINGS]]
        rankings = [orjson.dumps({"profile": profile}) for profile in profiles]
        products = list(model.catalogue.ids)
        named = [orjson.dumps({"profile": profile, "products": products}) for profile in profiles]
        lists = [b"[%b]" % b",".join(rankings[at : at + 1000]) for at in (0, 1000)]
        _measure(rig, "Kafka", rankings, [])
        _measure(rig, "Kafka, each listing every product", named, [])
        _measure(rig, "HTTP, in two lists", [], lists)
        _measure(rig, "HTTP, on a connection each", [], rankings)
        _measure(rig, "Kafka and HTTP lists together", rankings, lists)


if __name__ == "__main__":
    main()
