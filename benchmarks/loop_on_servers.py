"""The loop on real Kafka and Redis, with a worker, a monitor and no command but `retrain`."""

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager

import click
import msgspec
from confluent_kafka import Consumer, TopicPartition

from needrate.models import Model
from needrate.sandbox.processes import scratch_folder
from needrate.sandbox.servers import sandbox
from needrate.tables.writer import write_table

from .changing_shop import Event, Row, Shop
from .rig import NAME, PARTITIONS, Rig
from .simulated_loop import DAYS_TO_DECIDE, LOOKS_A_DAY, VISITS_A_DAY

_DAY_SECONDS = 4


class ShopOnServers:
    """A shop's side of the topics."""

    def __init__(self, rig: Rig, consumer: Consumer, export: list[Row]) -> None:
        self.rig, self._consumer = rig, consumer
        self._topics = {name: rig.topic() for name in ("INPUT", "OUTPUT", "FEEDBACK")}
        rig.variables |= {f"NEEDRATE_{name}_TOPIC": one for name, one in self._topics.items()}
        consumer.assign([TopicPartition(self._topics["OUTPUT"], n, 0) for n in range(PARTITIONS)])
        self._export = rig.folder / "export.csv"
        write_table(self._export, list(export[0]), export, [])

    @property
    def live(self) -> Model:
        return self.rig.registry.load(self.rig.registry.find(None))

    def run(self, *arguments: str) -> str:
        with self.rig.running(*arguments) as command:
            if command.process.wait():
                raise click.ClickException(command.output())
            return command.output()

    def retrain(self, decide_within: float) -> str:
        options = f"--data={self.rig.folder / 'collected'}", f"--decide-within={decide_within}s"
        return self.run("retrain", NAME, str(self._export), *options)

    def send(self, topic: str, events: list[Event]) -> None:
        records = ((one["customer_id"].encode(), msgspec.json.encode(one)) for one in events)
        self.rig.fill(self._topics[topic], records)

    def answers(self, visits: list[Event]) -> list[Event]:
        self.send("INPUT", visits)
        found: dict[bytes, Event] = {}
        while len(found) < len(visits):
            if not (messages := self._consumer.consume(len(visits) - len(found), 60)):
                raise click.ClickException("the worker does not answer")
            found |= {one.key(): msgspec.json.decode(one.value()) for one in messages}
        return [found[one["customer_id"].encode()] for one in visits]


class LoopOnServers:
    def __init__(self, shop: Shop, servers: ShopOnServers) -> None:
        self._shop, self._servers = shop, servers

    @property
    def live(self) -> Model:
        return self._servers.live

    def day(self) -> float:
        served = 0.0
        for _ in range(LOOKS_A_DAY):
            ends = time.monotonic() + _DAY_SECONDS / LOOKS_A_DAY
            answers = self._servers.answers(
                visits := self._shop.visits(VISITS_A_DAY // LOOKS_A_DAY)
            )
            self._servers.send(
                "FEEDBACK", list(filter(None, map(self._shop.feedback, visits, answers)))
            )
            served += self._shop.mean_chance((one["profile"] for one in visits), answers)
            time.sleep(max(ends - time.monotonic(), 0))
        return served / LOOKS_A_DAY

    def night(self) -> None:
        click.echo(self._servers.retrain(DAYS_TO_DECIDE * _DAY_SECONDS).splitlines()[-1], err=True)


@contextmanager
def on_servers(model: Model, export: list[Row], explore: float) -> Iterator[ShopOnServers]:
    with sandbox() as servers, scratch_folder() as folder:
        rig = Rig(model, servers, folder)
        with closing(Consumer(rig.where | {"group.id": "unused"})) as consumer:
            shop = ShopOnServers(rig, consumer, export)
            with rig.running("serve", NAME, f"--explore={explore}"), rig.running("monitor", NAME):
                yield shop
