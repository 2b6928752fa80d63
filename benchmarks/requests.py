"""`POST /predict` under load: python -m benchmarks.requests DATA_FOLDER"""

import asyncio
import gc
import re
import time
from collections.abc import Iterator
from itertools import cycle
from pathlib import Path

import click
import numpy as np
import uvloop

from needrate.sandbox.ports import LOOPBACK
from needrate.sandbox.processes import Child

from .rig import TOKEN, CouponRig, data_folder, rigged

BACKLOG = 1_000_000
CONNECTIONS = 32
SECONDS = 10
HEAD = (
    f"POST /predict HTTP/1.1\r\nHost: worker\r\nAuthorization: Bearer {TOKEN}\r\n"
    "Content-Length: %d\r\n\r\n"
).encode()


async def timed_requests(
    port: int, bodies: Iterator[bytes], rate: int | None, seconds: float = SECONDS
) -> list[float]:
    """Milliseconds for each request. At a fixed rate they count from when it was due, so that
    a stall can't hide the requests that it held back. A lean client leaves the cores to the rest.
    """
    gc.freeze()  # A pause of this process would count against the worker.
    took: list[float] = []
    began = time.perf_counter()
    schedule = iter(np.arange(0, seconds, 1 / rate).tolist() if rate else ())

    async def ask_in_turn() -> None:
        reader, writer = await asyncio.open_connection(LOOPBACK, port)
        while (due := next(schedule, seconds) if rate else time.perf_counter() - began) < seconds:
            if (early := began + due - time.perf_counter()) > 0:
                await asyncio.sleep(early)
            body = next(bodies)
            writer.write(HEAD % len(body) + body)
            answer = await reader.readuntil(b"\r\n\r\n")
            assert answer.startswith(b"HTTP/1.1 200"), answer
            await reader.readexactly(int(answer.split(b"Content-Length: ")[1].split()[0]))
            took.append((time.perf_counter() - began - due) * 1000)
        writer.close()

    await asyncio.gather(*(ask_in_turn() for _ in range(CONNECTIONS)))
    return took


def _measure(rig: CouponRig, name: str, source: str, rate: int | None) -> None:
    bodies, target = cycle([value for _, value in rig.events(10_000)]), rig.topic()
    with rig.worker("needrate", source, target) as worker:
        worker.wait_until(lambda: "Assigned partitions" in worker.output(), "the worker")
        time.sleep(1)
        before = next(rig.sizes(target, worker))
        took = uvloop.run(timed_requests(port_of(worker), bodies, rate))
        streamed = max(next(rig.sizes(target, worker)) - before - len(took), 0)
    rig.delete(target)
    assert before + streamed < BACKLOG * 0.97, "the backlog ran out"
    middle, tail = np.percentile(took, (50, 99))
    click.echo(
        f"{name:<34}{len(took) / SECONDS:6,.0f} requests a second, median {middle:4.1f} ms, 99th"
        f" percentile {tail:4.1f} ms, and {streamed / SECONDS:,.0f} events a second"
    )


def port_of(worker: Child) -> int:
    return int(re.findall(r"Listening on http://[0-9.]+:([0-9]+)", worker.output())[0])


@click.command(help=__doc__)
@data_folder
def main(folder: Path) -> None:
    with rigged(folder) as rig:
        idle, backlog = rig.topic(), rig.topic(rig.events(BACKLOG))
        rig.throughput("needrate", backlog, BACKLOG)  # Warms the broker.
        for _ in range(3):
            _measure(rig, "no backlog, flat out", idle, None)
            _measure(rig, "draining a backlog, flat out", backlog, None)
            _measure(rig, "draining a backlog, at a set rate", backlog, 2000)


if __name__ == "__main__":
    main()
