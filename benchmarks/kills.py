"""Kills `needrate up` and its programs at random, under a feed: python -m benchmarks.kills

A twin shop is left alone, and gets each event once the first has acknowledged it.
"""

import asyncio
import json
import logging
import os
import random
import signal
import subprocess
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import aclosing, closing, suppress
from http.client import HTTPConnection, HTTPException
from itertools import count
from pathlib import Path
from typing import Any

import click

from needrate.registry.registry import Registry
from needrate.sandbox import coffee_shop
from needrate.sandbox.processes import NEEDRATE, Child, scratch_folder
from needrate.sandbox.shop_folder import REDIS, ShopFolder
from needrate.stream.kafka.clients import tail
from needrate.stream.kafka.kafka_settings import OUTPUT_TOPIC
from needrate.stream.monitor.customer_data import customer_data
from needrate.stream.monitor.earnings import ShopTotals, read_earnings
from needrate.tables.writer import write_table

NAME = "coffee"
VICTIMS = "up", "kafka", "redis", "worker", "monitor", "dashboard"
ORDERS = coffee_shop.orders(3000, seed=0)
ROLES = "--product=sku", "--customer=customer", "--order=order", "--time=date"
CUSTOMERS = [f"new-{number}" for number in range(200)]

Event = tuple[str, dict[str, Any]]


class RunningShop:
    def __init__(self, folder: Path, *arguments: str) -> None:
        self.data = folder
        self.start(*arguments)

    def start(self, *arguments: str) -> None:
        command = [*NEEDRATE, "up", NAME, "--data", self.data, *arguments]
        self.up = Child(command, self.data.with_suffix(".log"))

    def wait_until_up(self) -> None:
        self.up.wait_until(lambda: " is up." in self.up.output(), "needrate up", 600)
        self.folder = ShopFolder.open(self.data)
        self.registry = Registry(self.folder.variables()[REDIS], NAME)

    def kill(self, victim: str) -> bool:
        """False if it is not running just now."""
        if self.up.process.poll() is not None:
            raise click.ClickException(f"needrate up has ended:\n{self.up.output()}")
        if victim == "up":
            self.up.stop(signal.SIGKILL)
            self.start()
            return True
        with suppress(ValueError, ProcessLookupError):
            os.kill(int((self.folder.logs / f"{victim}.pid").read_text()), signal.SIGKILL)
            return True
        return False

    def post(self, route: str, body: dict[str, Any]) -> dict[str, Any]:
        """Again and again, until it is acknowledged."""
        login = {"Authorization": f"Bearer {self.folder.variables()['NEEDRATE_TOKEN']}"}
        while True:
            connection = HTTPConnection(self.folder.address("api"), timeout=20)
            with suppress(OSError, HTTPException), closing(connection):
                connection.request("POST", route, json.dumps(body), login)
                if (answer := connection.getresponse()).status == 200:
                    return dict(json.loads(answer.read()))
                if answer.status != 503:
                    raise click.ClickException(f"{route} answered {answer.read()!r}")
            time.sleep(0.05)

    def wait_for_monitor(self) -> None:
        """A backup does."""
        command = [*NEEDRATE, "backup", self.data.with_suffix(".zip"), "--data", self.data]
        subprocess.run(command, check=True, stderr=subprocess.DEVNULL)

    def stored(self) -> Counter[tuple[str, str, str]]:
        return Counter(
            (customer, kind, entry.name)
            for customer in CUSTOMERS
            for held in [customer_data(self.registry, customer).stored]
            for kind in ("purchases", "views")
            for entry in held[kind]
        )

    def lists(self) -> list[list[str]]:
        answers = (self.post("/predict", {"customer_id": name, "top": 5}) for name in CUSTOMERS)
        return [[listed["product"] for listed in answer["predictions"]] for answer in answers]

    async def unrecorded(self, visits: set[str]) -> set[str]:
        with suppress(TimeoutError):
            async with (
                asyncio.timeout(60),
                aclosing(tail(self.folder.own_kafka(), OUTPUT_TOPIC, "earliest")) as arrivals,
            ):
                while visits:
                    visits = visits - {json.loads(one)["event_id"] for one in await anext(arrivals)}
        return visits


def feed(draw: random.Random) -> Iterator[Event]:
    products = sorted(set(ORDERS.columns["sku"]))
    for number in count():
        done = {"event_id": f"e{number}", "customer_id": draw.choice(CUSTOMERS)}
        product = draw.choice(products)
        yield draw.choices(
            [
                ("/predict", done),
                ("/feedback", done | {"product": product, "kind": "view"}),
                ("/feedback", done | {"product": product, "order": f"o{number}", "value": 5}),
                ("/products", {"product": product, "available": draw.random() < 0.8}),
            ],
            [8, 8, 3, 1],
        )[0]


def disturb(shop: RunningShop, twin: RunningShop, kills: int, seed: int) -> list[Event]:
    """Gives the events that were acknowledged."""
    sent, is_over, draw = list[Event](), threading.Event(), random.Random(seed)

    def keep_feeding() -> None:
        for event in feed(random.Random(seed)):
            shop.post(*event)
            twin.post(*event)
            sent.append(event)
            if is_over.wait(0.01):
                return

    (feeder := threading.Thread(target=keep_feeding, daemon=True)).start()
    victims = [VICTIMS[at % len(VICTIMS)] for at in range(kills)]
    for victim in draw.sample(victims, kills):
        time.sleep(draw.uniform(0.5, 14))
        while not shop.kill(victim):
            time.sleep(0.1)
        click.echo(f"killed {victim}, after {len(sent):,} events")
    is_over.set()
    feeder.join()
    return sent


@click.command()
@click.option("--kills", default=20, show_default=True)
@click.option("--seed", default=1, show_default=True)
def main(kills: int, seed: int) -> None:
    logging.getLogger("aiokafka").setLevel(logging.CRITICAL)
    with scratch_folder() as folder:
        write_table(orders := folder / "orders.csv", list(ORDERS.columns), ORDERS.to_dicts())
        arguments = str(orders), *ROLES, "--http-port=0", "--dashboard-port=0"
        shops = shop, twin = [RunningShop(folder / name, *arguments) for name in ("shop", "twin")]
        for each in shops:
            each.wait_until_up()
        sent = disturb(shop, twin, kills, seed)
        for each in shops:
            each.wait_until_up()
            each.wait_for_monitor()
        expected = Counter(
            (body["customer_id"], "purchases" if "order" in body else "views", body["product"])
            for route, body in sent
            if route == "/feedback"
        )
        stored = shop.stored()
        visits = {body["event_id"] for route, body in sent if route == "/predict"}
        lost = (expected - stored).total() + len(asyncio.run(shop.unrecorded(visits)))
        doubled = (stored - expected).total()
        earned = [read_earnings(each.registry, days=2) for each in shops]
        sold = [ShopTotals.of(found.shop).orders for found in earned]
        others = sum(a != b for a, b in zip(shop.lists(), twin.lists(), strict=True))
        for each in shops:
            each.up.stop()
    click.echo(f"Of {len(sent):,} acknowledged events, {lost} lost and {doubled} stored twice")
    click.echo(f"Of {len(CUSTOMERS)} customers' lists, {others} differ from the twin's")
    click.echo(f"The monitor counted {sold[0]:,} orders, and the twin's {sold[1]:,}")
    raise SystemExit(int(bool(lost or doubled or others or sold[0] != sold[1])))


if __name__ == "__main__":
    main()
