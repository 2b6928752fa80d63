"""The whole system in one run: train, publish, stream, switch models, and judge a rollout."""

import asyncio
import os
import sys
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable
from contextlib import ExitStack, aclosing
from itertools import count, cycle, islice

import msgspec

from needrate.models import NeedrateError
from needrate.registry.rollouts import Rollouts
from needrate.registry.store import Registry
from needrate.scoring.events import (
    FeedbackEvent,
    PredictionEvent,
    ProfileEvent,
    to_json,
)
from needrate.stream.kafka.clients import send, tail
from needrate.stream.kafka.settings import FEEDBACK_TOPIC, INPUT_TOPIC, OUTPUT_TOPIC, Kafka
from needrate.stream.monitor.status import status
from needrate.trainer.settings import Settings
from needrate.trainer.training import train

from . import laptops
from .processes import Child, scratch_folder
from .servers import Servers, sandbox

NAME = "laptops"

_VISITS_AT_ONCE = 20
_BUYERS_AT_ONCE = 40
_PAUSE_SECONDS = 0.1
_PATIENCE_SECONDS = 60

Answer = PredictionEvent
Say = Callable[[str], None]


def run_demo(seconds: float, say: Say) -> None:
    say("Starting Apache Kafka and Redis on loopback")
    with sandbox() as servers, scratch_folder() as folder, ExitStack() as stack:
        # The user's own variables, such as another topic, must not reach these commands.
        variables = {k: v for k, v in os.environ.items() if not k.startswith("NEEDRATE_")}
        variables |= servers.variables() | {"NEEDRATE_CACHE_DIR": str(folder)}
        children: list[Child] = []

        def start(command: str, ready: str, *options: str) -> Child:
            say(f"Starting `needrate {command} {NAME}`")
            arguments = [sys.executable, "-m", "needrate.cli", command, NAME, *options]
            children.append(child := Child(arguments, folder / f"{command}.log", variables))
            stack.callback(child.stop)
            child.wait_until(lambda: ready in child.output(), f"needrate {command}")
            return child

        demo = _Demo(servers, say)
        demo.publish(rows=200)
        start("serve", "Assigned partitions")
        start("monitor", "Assigned partitions")
        address = start("dashboard", "/\n", "--http-port=0").output().split()[-1]
        say(f"The dashboard is at {address} while the demo runs; --seconds 600 gives time to look.")
        try:
            asyncio.run(demo.stream(seconds))
        except TimeoutError:
            logs = "".join(child.output() for child in children)
            raise NeedrateError(f"the demo got no answer:\n{logs}") from None
    say("Stopped the commands and the servers, and deleted their files.")


class _Demo:
    def __init__(self, servers: Servers, say: Say) -> None:
        self._kafka = Kafka(servers=servers.kafka)
        self._registry = Registry(servers.redis, NAME)
        self._say = say
        self._profiles = {str(n): row for n, row in enumerate(laptops.visitors(1000, seed=3))}
        self._visitors = cycle(self._profiles.items())
        self._sent = 0
        self._by_version: Counter[int | None] = Counter()

    def publish(self, rows: int, activate: bool = True) -> int:
        table = laptops.ratings(rows, seed=rows)
        settings = Settings(
            rating=laptops.RATING, product=laptops.PRODUCT, satisfied=(laptops.SATISFIED,)
        )
        model = train(table, settings)
        version = self._registry.publish(model, activate=activate)
        assert model.document.training and model.document.training.held_back
        quality = model.document.training.held_back
        self._say(
            f"\nTrained on {rows:,} {table.source} and {'published' if activate else 'stored'}"
            f" version {version}:"
            f" {len(model.document.experts)} experts,\nright on {quality.accuracy:.0%} of held-back"
            f" rows, where the commonest rating is right on {quality.base_accuracy:.0%}."
        )
        return version

    async def stream(self, seconds: float) -> None:
        early = min(seconds / 3, 2)
        async with aclosing(tail(self._kafka, OUTPUT_TOPIC, "earliest")) as arrivals:
            await self._visits(arrivals, 1, early)
            version = self.publish(rows=400)
            await self._visits(arrivals, version, early)
            version = self.publish(rows=8000, activate=False)
            async with asyncio.timeout(_PATIENCE_SECONDS):
                await self._roll_out(arrivals, version)
            await self._visits(arrivals, version, seconds - 2 * early)
        shares = ", ".join(f"{n:,} by version {v}" for v, n in sorted(self._by_version.items()))
        self._say(f"\n{self._sent:,} synthetic visits were sent and answered: {shares}.")

    async def _roll_out(self, arrivals: AsyncIterator[list[bytes]], version: int) -> None:
        """Each new customer visits, buys a laptop and rates it, until the monitor has decided."""
        self._say(f"Trying it in shadow: `needrate rollout start {NAME} {version} --shadow --auto`")
        Rollouts(self._registry).start(version, share=None, auto=True)
        told = {"better"}
        for seed in count(100):
            table = laptops.ratings(_BUYERS_AT_ONCE, seed)
            buyers = {f"{seed}-{number}": row for number, row in enumerate(table.to_dicts())}
            ratings = [
                to_json(FeedbackEvent(row.pop(laptops.RATING), buyer, row.pop(laptops.PRODUCT)))
                for buyer, row in buyers.items()
            ]
            await self._round_trip(arrivals, list(buyers.items()))
            await send(self._kafka, FEEDBACK_TOPIC, [ratings])
            await asyncio.sleep(_PAUSE_SECONDS)
            rollout = status(self._registry).rollout
            assert rollout
            rated = f"  After {rollout.arms['candidate'].ratings:,} synthetic ratings:"
            if rollout.state != "running":
                self._say(f"{rated} {rollout.cause}\nThe monitor has {rollout.state} it.")
                return
            if rollout.verdict not in told:
                told.add(rollout.verdict)
                self._say(f"{rated} {rollout.explanation}")

    async def _visits(
        self, arrivals: AsyncIterator[list[bytes]], version: int, seconds: float
    ) -> None:
        """Stream visits for this long, and in any case until `version` has answered one."""
        began, shown = time.monotonic(), False
        while time.monotonic() < began + seconds or not shown:
            async with asyncio.timeout(began + seconds + _PATIENCE_SECONDS - time.monotonic()):
                visits = list(islice(self._visitors, _VISITS_AT_ONCE))
                answers = await self._round_trip(arrivals, visits)
            fresh = [answer for answer in answers if answer.version == version]
            if fresh and not shown:
                shown = True
                if version > 1:
                    waited = time.monotonic() - began
                    self._say(f"The running worker answered with it {waited:.2f} s later.")
                self._show(fresh[0])
            await asyncio.sleep(_PAUSE_SECONDS)

    async def _round_trip(
        self, arrivals: AsyncIterator[list[bytes]], visits: list[tuple[str, dict[str, str]]]
    ) -> list[Answer]:
        events = [
            to_json(ProfileEvent(profile, customer_id=visitor)) for visitor, profile in visits
        ]
        self._sent += await send(self._kafka, INPUT_TOPIC, [events])
        values: list[bytes] = []
        while len(values) < len(events):
            values += await anext(arrivals)
        answers = [msgspec.json.decode(value, type=Answer) for value in values]
        self._by_version.update(answer.version for answer in answers)
        return sorted(answers, key=lambda answer: str(answer.customer_id))

    def _show(self, answer: Answer) -> None:
        profile = self._profiles[str(answer.customer_id)]
        known = ", ".join(f"{name} = {value}" for name, value in profile.items())
        self._say(f"\nSynthetic visitor {answer.customer_id}, by version {answer.version}: {known}")
        for prediction in answer.predictions:
            self._say(
                f"  {prediction.decision:<9}  {prediction.product:<13}"
                f"  {prediction.satisfaction:4.0%} likely to rate it {laptops.SATISFIED}"
            )
            for reason in prediction.reasons[:2]:
                self._say(f"      {reason.weight:4.0%} for {reason.favours}: {reason.when}")
