"""The whole system in one run: a visitor's list, what changes it, and a judged rollout."""

import asyncio
import os
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import ExitStack, aclosing
from functools import partial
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
)
from needrate.stream.kafka.producer import now_ms
from needrate.stream.monitor.status import status
from needrate.tables.table import Table
from needrate.tables.writer import write_table
from needrate.trainer.settings import Settings
from needrate.trainer.training import train

from . import coffee_shop
from .processes import NEEDRATE, Child, scratch_folder
from .programs import kafka_jars, redis_server
from .shop_folder import REDIS, ShopFolder
from .supervision import Say

NAME = "coffee"

_COLUMNS: dict[str, Any] = {
    "product": "sku",
    "customer": "customer",
    "order": "order",
    "quantity": "quantity",
    "time": "date",
}
_WITH_REVIEWS = Settings(**_COLUMNS, rating="stars", scale=tuple("12345"), max_experts=8)
_ORDER_LINES = 3000
_FIRST_REVIEWS, _MORE_REVIEWS = 30, 700
_VISITOR, _WANTED = "v-1", "espresso-machine"
_VISITS_AT_ONCE = 60
_PAUSE_SECONDS = 0.1
_PATIENCE_SECONDS = 90
_SECONDS_TO_START = 600


def run_demo(seconds: float, say: Say) -> None:
    orders = coffee_shop.orders(_ORDER_LINES, seed=0)
    roles = [word for role, name in _COLUMNS.items() for word in (f"--{role}", name)]
    arguments = ["up", NAME, "orders.csv", *roles, "--data", "shop"]
    # The user's own variables, such as another Kafka, must not reach it.
    variables = {k: v for k, v in os.environ.items() if not k.startswith("NEEDRATE_")}
    with scratch_folder() as scratch, ExitStack() as stack:
        write_table(scratch / "orders.csv", list(orders.columns), orders.to_dicts())
        say(
            f"orders.csv has {_ORDER_LINES:,} order lines of a synthetic coffee shop. This runs it:"
        )
        say(f"  needrate {' '.join(arguments)}")
        redis_server(), kafka_jars()  # Here, so that a first run says what it fetches.
        any_ports = "--http-port=0", "--dashboard-port=0"
        up = Child([*NEEDRATE, *arguments, *any_ports], scratch / "up.log", variables)
        stack.callback(up.stop)
        up.wait_until(lambda: " is up." in up.output(), "needrate up", _SECONDS_TO_START)
        folder = ShopFolder.open(scratch / "shop")
        address, token = folder.address("dashboard"), folder.variables()["NEEDRATE_TOKEN"]
        say(f"The dashboard is at http://{address}/ meanwhile; --seconds 600 gives time to look.")
        say(f"Its password is {token}, with any user name.")
        try:
            asyncio.run(_Shop(folder, orders, say).trade(seconds))
        except TimeoutError:
            logs = "".join(log.read_text()[-3000:] for log in folder.logs.glob("*.log"))
            raise NeedrateError(f"the demo got no answer:\n{logs}") from None
    say("Stopped the shop, and deleted its files.")


class _Shop:
    _arrivals: AsyncIterator[list[bytes]]

    def __init__(self, folder: ShopFolder, orders: Table, say: Say) -> None:
        self._kafka, self._registry = folder.own_kafka(), Registry(folder.variables()[REDIS], NAME)
        self._say, self._orders = say, orders
        self._reviews = coffee_shop.reviews(orders).to_dicts()

    async def trade(self, seconds: float) -> None:
        async with aclosing(tail(self._kafka, OUTPUT_TOPIC, "earliest")) as self._arrivals:
            async with asyncio.timeout(_PATIENCE_SECONDS):
                await self._serve_a_visitor()
            version = self._learn_from_reviews()
            async with asyncio.timeout(_PATIENCE_SECONDS):
                await self._roll_out(version)
            customers, began = cycle(row["customer"] for row in self._reviews), time.time()
            self._say(f"\nSynthetic visits go on for {seconds:g} s.")
            while time.time() < began + seconds:
                visits = [{"customer_id": who} for who in islice(customers, _VISITS_AT_ONCE)]
                await asyncio.wait_for(self._answers(visits), _PATIENCE_SECONDS)
                await asyncio.sleep(_PAUSE_SECONDS)

    def _load(self, model: Model, table: Table) -> None:
        loader = Loader(self._registry, model.document, "customer", lambda _: None)
        loader.add_ratings(Export(table, now_ms()))
        loader.write()

    async def _serve_a_visitor(self) -> None:
        self._say(
            f'\nA new visitor\'s page view carries only an id: {{"customer_id": "{_VISITOR}"}}'
        )
        await self._show_list()
        for kind, verb, reason in ("view", "view", "viewed"), ("purchase", "buy", "bought"):
            self._say(f"\nThey {verb} the Espresso Machine.")
            done = FeedbackEvent(customer_id=_VISITOR, product=_WANTED, kind=kind)
            await send(self._kafka, FEEDBACK_TOPIC, [[to_json(done)]])
            best = await self._show_list(partial(_begins_with_reason, f"Because you {reason}"))
        self._say(f"\n{best.title} sells out.")
        update = {"product": best.product, "available": False}
        await send(self._kafka, PRODUCT_TOPIC, [[to_json(update)]])
        await self._show_list(lambda answer: answer.predictions[0].product != best.product)

    async def _show_list(
        self, is_current: Callable[[PredictionEvent], bool] = lambda _: True
    ) -> Prediction:
        """Gives the best product."""
        while True:
            (answer,) = await self._answers([{"customer_id": _VISITOR, "top": 3}])
            if is_current(answer):
                break
        self._say(f"Their list, by version {answer.version}:")
        for listed in answer.predictions:
            stars = "" if listed.expected is None else f"{listed.expected:.1f} stars  "
            self._say(f"  {listed.title:<20}{stars}{_first_reason(listed)}")
        return answer.predictions[0]

    def _learn_from_reviews(self) -> int:
        """Gives the version of the candidate."""
        self._say("\nThe shop starts to ask for reviews, so that it can learn what pleases.")
        first = self._registry.publish(self._trained(_FIRST_REVIEWS))
        self._say(f"Version {first} is the first to predict stars, and goes live.")
        model = self._trained(_MORE_REVIEWS)
        self._load(model, Table.from_dicts("reviews", self._reviews[:_MORE_REVIEWS]))
        return self._registry.publish(model, activate=False)

    def _trained(self, reviews: int) -> Model:
        self._say(f"Training on the orders and {reviews:,} synthetic reviews")
        rows = [*self._orders.to_dicts(), *self._reviews[:reviews]]
        return train(Table.from_dicts("orders and reviews", rows), _WITH_REVIEWS, measure=False)

    async def _roll_out(self, version: int) -> None:
        """Customers look at a product and then rate it, until the monitor has decided."""
        self._say(f"Trying it in shadow: `needrate rollout start {NAME} {version} --shadow --auto`")
        Rollouts(self._registry).start(version, share=None, auto=True)
        later, told = cycle(self._reviews[_MORE_REVIEWS:]), {"better"}
        while True:
            rows = list(islice(later, _VISITS_AT_ONCE))
            visits = [{"customer_id": row["customer"], "product": row["sku"]} for row in rows]
            await self._answers(visits)
            ratings = [FeedbackEvent(row["stars"], row["customer"], row["sku"]) for row in rows]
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
        await self._show_list(lambda answer: answer.version == live)

    async def _answers(self, visits: Sequence[dict[str, Any]]) -> list[PredictionEvent]:
        await send(self._kafka, INPUT_TOPIC, [list(map(to_json, visits))])
        values: list[bytes] = []
        while len(values) < len(visits):
            values += await anext(self._arrivals)
        return [msgspec.json.decode(value, type=PredictionEvent) for value in values]


def _first_reason(listed: Prediction) -> str:
    assert listed.why
    return listed.why[0].text


def _begins_with_reason(words: str, answer: PredictionEvent) -> bool:
    return _first_reason(answer.predictions[0]).startswith(words)
