"""The whole system in one run: train, publish, stream, and switch models without a restart."""

import asyncio
import os
import sys
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable
from contextlib import aclosing
from itertools import cycle

import msgspec

from needrate.models import NeedrateError
from needrate.registry.store import Registry
from needrate.scoring.events import PredictionEvent, ProfileEvent, encode
from needrate.stream.clients import send, tail
from needrate.stream.settings import INPUT_TOPIC, OUTPUT_TOPIC, Kafka
from needrate.trainer.settings import Settings
from needrate.trainer.training import train

from . import laptops
from .processes import Child, scratch_folder
from .servers import Servers, sandbox

NAME = "laptops"

_VISITS_AT_ONCE = 20
_PAUSE_SECONDS = 0.1
_PATIENCE_SECONDS = 60

Say = Callable[[str], None]


def run_demo(seconds: float, say: Say) -> None:
    say("Starting Apache Kafka and Redis on loopback")
    with sandbox() as servers, scratch_folder() as folder:
        demo = _Demo(servers, say)
        demo.publish(rows=600)
        say(f"\nStarting a worker: needrate serve {NAME}")
        # The user's own variables, such as another topic, must not reach this worker.
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("NEEDRATE_")}
        command = [sys.executable, "-m", "needrate.cli", "serve", NAME, "--cache-dir", str(folder)]
        worker = Child(command, folder / "worker.log", inherited | servers.variables())
        try:
            worker.wait_until(lambda: "Assigned partitions" in worker.output(), "the worker")
            asyncio.run(demo.stream(seconds))
        except TimeoutError:
            raise NeedrateError(f"the worker stopped answering:\n{worker.output()}") from None
        finally:
            worker.stop()
    say("Stopped the worker and the servers, and deleted their files.")


class _Demo:
    def __init__(self, servers: Servers, say: Say) -> None:
        self._kafka = Kafka(servers=servers.kafka)
        self._registry = Registry(servers.redis, NAME)
        self._say = say
        self._profiles = laptops.visitors(1000, seed=3)
        self._visitors = cycle(enumerate(self._profiles))
        self._sent = 0
        self._by_version: Counter[int | None] = Counter()

    def publish(self, rows: int) -> int:
        table = laptops.ratings(rows, seed=rows)
        settings = Settings(
            rating=laptops.RATING, product=laptops.PRODUCT, satisfied=(laptops.SATISFIED,)
        )
        model = train(table, settings)
        version = self._registry.publish(model)
        assert model.document.training and model.document.training.held_back
        quality = model.document.training.held_back
        self._say(
            f"\nTrained on {rows:,} {table.source} and published version {version}:"
            f" {len(model.document.experts)} experts,\nright on {quality.accuracy:.0%} of held-back"
            f" rows, where the commonest rating is right on {quality.base_accuracy:.0%}."
        )
        return version

    async def stream(self, seconds: float) -> None:
        async with aclosing(tail(self._kafka, OUTPUT_TOPIC, "earliest")) as arrivals:
            await self._visits(arrivals, 1, seconds / 2)
            version = self.publish(rows=6000)
            await self._visits(arrivals, version, seconds / 2)
        shares = " and ".join(f"{n:,} by version {v}" for v, n in sorted(self._by_version.items()))
        self._say(f"\n{self._sent:,} synthetic visits were sent and answered: {shares}.")

    async def _visits(
        self, arrivals: AsyncIterator[list[bytes]], version: int, seconds: float
    ) -> None:
        """Stream visits for this long, and in any case until `version` has answered one."""
        began = time.monotonic()
        while time.monotonic() < began + seconds or not self._by_version[version]:
            async with asyncio.timeout(began + seconds + _PATIENCE_SECONDS - time.monotonic()):
                answers = await self._round_trip(arrivals)
            fresh = [answer for answer in answers if answer.version == version]
            if fresh and not self._by_version[version]:
                if version > 1:
                    waited = time.monotonic() - began
                    self._say(f"The running worker answered with it {waited:.2f} s later.")
                for answer in fresh[:2]:
                    self._show(answer)
            self._by_version.update(answer.version for answer in answers)
            await asyncio.sleep(_PAUSE_SECONDS)

    async def _round_trip(self, arrivals: AsyncIterator[list[bytes]]) -> list[PredictionEvent]:
        visits = [next(self._visitors) for _ in range(_VISITS_AT_ONCE)]
        events = [encode(ProfileEvent(profile, customer_id=number)) for number, profile in visits]
        self._sent += await send(self._kafka, INPUT_TOPIC, [events])
        values: list[bytes] = []
        while len(values) < len(events):
            values += await anext(arrivals)
        answers = [msgspec.json.decode(value, type=PredictionEvent) for value in values]
        return sorted(answers, key=lambda answer: int(answer.customer_id or 0))

    def _show(self, answer: PredictionEvent) -> None:
        profile = self._profiles[int(answer.customer_id or 0)]
        known = ", ".join(f"{name} = {value}" for name, value in profile.items())
        self._say(f"\nSynthetic visitor {answer.customer_id}, by version {answer.version}: {known}")
        for prediction in answer.predictions:
            self._say(
                f"  {prediction.decision:<9}  {prediction.product:<13}"
                f"  {prediction.satisfaction:4.0%} likely to rate it {laptops.SATISFIED}"
            )
            for reason in prediction.reasons[:2]:
                self._say(f"      {reason.weight:4.0%} for {reason.favours}: {reason.when}")
