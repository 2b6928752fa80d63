"""The whole system in one run: a visitor's list, what changes it, and a judged rollout."""

import asyncio
import os
import sys
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import ExitStack, aclosing
from itertools import cycle, islice
from typing import Any

import msgspec

from needrate.common.errors import NeedrateError
from needrate.events.interactions import FeedbackEvent
from needrate.events.types import Prediction, PredictionEvent, to_json
from needrate.models import Model
from needrate.registry.registry import Registry
from needrate.registry.rollouts import Rollouts
from needrate.store.loader import Export, Loader
from needrate.stream.kafka.clients import send, tail
from needrate.stream.kafka.kafka_settings import (
    FEEDBACK_TOPIC,
    INPUT_TOPIC,
    OUTPUT_TOPIC,
    PRODUCT_TOPIC,
    Kafka,
)
from needrate.stream.kafka.producer import now_ms
from needrate.stream.monitor.status import status
from needrate.tables.table import Table
from needrate.trainer.dataset.sources import Tables
from needrate.trainer.settings import Settings
from needrate.trainer.training import train

from . import bookshop
from .processes import Child, scratch_folder
from .servers import Servers, sandbox

NAME = "books"

_SETTINGS = Settings(
    rating="stars",
    product="book",
    customer="customer",
    time="time",
    tags=("genres",),
    scale=tuple("12345"),
    max_experts=8,
)
_RATINGS, _EXPORTED, _AT_FIRST = 8000, 5000, 1500
_VISITOR = "c0-7"
_VISITS_AT_ONCE = 60
_PAUSE_SECONDS = 0.1
_PATIENCE_SECONDS = 90

Say = Callable[[str], None]


def run_demo(seconds: float, say: Say) -> None:
    say("Starting Apache Kafka and Redis on loopback")
    with sandbox() as servers, scratch_folder() as folder, ExitStack() as stack:
        # The user's own variables, such as another topic, must not reach these commands.
        variables = {k: v for k, v in os.environ.items() if not k.startswith("NEEDRATE_")}
        variables |= servers.variables() | {"NEEDRATE_CACHE_DIR": str(folder)}
        children: list[Child] = []

        def start(command: str, ready: str, option: str) -> Child:
            say(f"Starting `needrate {command} {NAME} {option}`")
            arguments = [sys.executable, "-m", "needrate.cli", command, NAME, option]
            children.append(child := Child(arguments, folder / f"{command}.log", variables))
            stack.callback(child.stop)
            child.wait_until(lambda: ready in child.output(), f"needrate {command}")
            return child

        shop = _Shop(servers, say)
        shop.open()
        start("serve", "Assigned partitions", "--remember")
        start("monitor", "Assigned partitions", "--remember")
        address = start("dashboard", "/\n", "--http-port=0").output().split()[-1]
        say(f"The dashboard is at {address} while the demo runs; --seconds 600 gives time to look.")
        say(f"Its password is {servers.token}, with any user name.")
        try:
            asyncio.run(shop.trade(seconds))
        except TimeoutError:
            logs = "".join(child.output() for child in children)
            raise NeedrateError(f"the demo got no answer:\n{logs}") from None
    say("Stopped the commands and the servers, and deleted their files.")


class _Shop:
    _arrivals: AsyncIterator[list[bytes]]

    def __init__(self, servers: Servers, say: Say) -> None:
        self._kafka, self._registry = Kafka(servers=servers.kafka), Registry(servers.redis, NAME)
        self._say, self._tables = say, bookshop.tables(_RATINGS, seed=0)

    def open(self) -> None:
        self._registry.publish(model := self._trained(_AT_FIRST))
        loader, now = Loader(self._registry, model.document, "customer", self._say), now_ms()
        loader.add_products(Export(self._tables["products"], now))
        loader.add_customers(Export(self._tables["customers"], now))
        loader.add_ratings(Export(self._first(_EXPORTED), now))
        loader.write()

    async def trade(self, seconds: float) -> None:
        async with aclosing(tail(self._kafka, OUTPUT_TOPIC, "earliest")) as self._arrivals:
            async with asyncio.timeout(_PATIENCE_SECONDS):
                await self._serve_a_visitor()
            version = self._registry.publish(self._trained(_EXPORTED), activate=False)
            async with asyncio.timeout(_PATIENCE_SECONDS):
                await self._roll_out(version)
            customers, began = cycle(self._tables["customers"].columns["customer"]), time.time()
            self._say(f"\nSynthetic visits go on for {seconds:g} s.")
            while time.time() < began + seconds:
                visits = [{"customer_id": who} for who in islice(customers, _VISITS_AT_ONCE)]
                await asyncio.wait_for(self._answers(visits), _PATIENCE_SECONDS)
                await asyncio.sleep(_PAUSE_SECONDS)

    def _first(self, count: int) -> Table:
        return self._tables["ratings"].take(range(count))

    def _trained(self, ratings: int) -> Model:
        self._say(f"\nTraining on {ratings:,} ratings of a synthetic bookshop")
        tables = Tables(self._first(ratings), self._tables["products"], self._tables["customers"])
        return train(tables, _SETTINGS, measure=False)

    async def _serve_a_visitor(self) -> None:
        self._say(f'\nA page view carries only an id: {{"customer_id": "{_VISITOR}"}}')
        best = await self._show_list()
        self._say(f"\nThey read {best.title}, and rate it 1.")
        await send(
            self._kafka, FEEDBACK_TOPIC, [[to_json(FeedbackEvent(1, _VISITOR, best.product))]]
        )
        best = await self._show_list(without=best.product)
        self._say(f"\n{best.title} sells out.")
        update = {"product": best.product, "available": False}
        await send(self._kafka, PRODUCT_TOPIC, [[to_json(update)]])
        await self._show_list(without=best.product)

    async def _show_list(self, without: str | None = None) -> Prediction:
        """Gives the best book."""
        while True:
            (answer,) = await self._answers([{"customer_id": _VISITOR, "top": 3}])
            if all(book.product != without for book in answer.predictions):
                break
        self._say(f"Their list, by version {answer.version}:")
        for book in answer.predictions:
            self._say(f"  {book.expected:.2f} stars  {book.title}")
            for cause in book.because:
                if cause.cause in ("rating", "reputation"):
                    self._say(f"      {cause.effect:+.2f}  {cause.text}")
        return answer.predictions[0]

    async def _roll_out(self, version: int) -> None:
        """Customers look at a book and then rate it, until the monitor has decided."""
        self._say(f"Trying it in shadow: `needrate rollout start {NAME} {version} --shadow --auto`")
        Rollouts(self._registry).start(version, share=None, auto=True)
        later, told = cycle(self._tables["ratings"].to_dicts()[_EXPORTED:]), {"better"}
        while True:
            rows = list(islice(later, _VISITS_AT_ONCE))
            visits = [{"customer_id": row["customer"], "product": row["book"]} for row in rows]
            await self._answers(visits)
            ratings = [FeedbackEvent(row["stars"], row["customer"], row["book"]) for row in rows]
            await send(self._kafka, FEEDBACK_TOPIC, [list(map(to_json, ratings))])
            await asyncio.sleep(_PAUSE_SECONDS)
            rollout = status(self._registry).rollout
            assert rollout
            rated = f"  After {rollout.arms['candidate'].ratings:,} synthetic ratings:"
            if rollout.state != "running":
                self._say(f"{rated} {rollout.cause}\nThe monitor has {rollout.state} it.\n")
                break
            if rollout.verdict not in told:
                told.add(rollout.verdict)
                self._say(f"{rated} {rollout.explanation}")
        live = self._registry.find(None).version
        while (await self._answers([{"customer_id": _VISITOR}]))[0].version != live:
            await asyncio.sleep(_PAUSE_SECONDS)
        await self._show_list()

    async def _answers(self, visits: Sequence[dict[str, Any]]) -> list[PredictionEvent]:
        await send(self._kafka, INPUT_TOPIC, [list(map(to_json, visits))])
        values: list[bytes] = []
        while len(values) < len(visits):
            values += await anext(self._arrivals)
        return [msgspec.json.decode(value, type=PredictionEvent) for value in values]
