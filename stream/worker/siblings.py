"""Probes and metrics for `serve --workers`. Whichever process is asked answers for them all.

It asks each on a loopback port, where each answers only for itself.
"""

import asyncio
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager

from aiohttp import ClientConnectorError, ClientError, ClientSession, ClientTimeout, web
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, Metric, generate_latest
from prometheus_client.parser import text_string_to_metric_families

from needrate.stream.http.access import PROBES

from .supervisor import Seat

_LOOPBACK = "127.0.0.1"
_PATIENCE = ClientTimeout(3)


@asynccontextmanager
async def answering_siblings(probes: web.Application, seat: Seat) -> AsyncIterator[None]:
    await (runner := web.AppRunner(probes, access_log=None, shutdown_timeout=0.1)).setup()
    try:
        await web.TCPSite(runner, _LOOPBACK, 0).start()
        seat.probe_ports[seat.number] = runner.addresses[0][1]
        yield
    finally:
        await runner.cleanup()


def add_probes_of_all(app: web.Application, seat: Seat) -> None:
    async def probe(request: web.Request) -> web.Response:
        asking = (_ask(port, request.path) for port in seat.probe_ports)
        answers = {n: answer for n, answer in enumerate(await asyncio.gather(*asking)) if answer}
        if request.path == "/metrics":
            texts = {number: text for number, (status, text) in answers.items() if status == 200}
            headers = {"Content-Type": CONTENT_TYPE_PLAIN_0_0_4}
            return web.Response(body=generate_latest(_Merged(texts)), headers=headers)
        problems = [f"worker {n}: {text}" for n, (status, text) in answers.items() if status != 200]
        return web.Response(text="".join(problems) or "ok\n", status=503 if problems else 200)

    for path in PROBES:
        app.router.add_get(path, probe)


async def _ask(port: int, path: str) -> tuple[int, str] | None:
    """None for one that is starting, since it takes no request either."""
    if not port:
        return None
    try:
        async with (
            ClientSession(timeout=_PATIENCE) as session,
            session.get(f"http://{_LOOPBACK}:{port}{path}") as answer,
        ):
            return answer.status, await answer.text()
    except ClientConnectorError as error:
        is_absent = isinstance(error.os_error, ConnectionRefusedError)
        return None if is_absent else (503, "it does not answer\n")
    except (ClientError, TimeoutError):
        return 503, "it does not answer\n"


class _Merged:
    """With each sample labelled by its worker."""

    def __init__(self, texts: dict[int, str]) -> None:
        self._texts = texts

    def collect(self) -> Iterable[Metric]:
        merged: dict[str, Metric] = {}
        for number, text in self._texts.items():
            for family in text_string_to_metric_families(text):
                label = {"worker": str(number)}
                samples = [each._replace(labels=each.labels | label) for each in family.samples]
                family.samples = []
                merged.setdefault(family.name, family).samples += samples
        return merged.values()
