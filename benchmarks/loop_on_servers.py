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
from needrate.trainer.training import train

from .changing_shop import SETTINGS, Event, Shop
from .rig import NAME, PARTITIONS, Rig
from .simulated_loop import DAYS_TO_DECIDE, LOOKS_A_DAY, VISITS_A_DAY

_DAY_SECONDS = 4


class LoopOnServers:
    def __init__(self, shop: Shop, rig: Rig, consumer: Consumer) -> None:
        self._shop, self._rig, self._consumer = shop, rig, consumer
        self._topics = {name: rig.topic() for name in ("INPUT", "OUTPUT", "FEEDBACK")}
        rig.variables |= {f"NEEDRATE_{name}_TOPIC": one for name, one in self._topics.items()}
        consumer.assign([TopicPartition(self._topics["OUTPUT"], n, 0) for n in range(PARTITIONS)])
        self._export = rig.folder / "export.csv"
        write_table(self._export, list(shop.export[0]), shop.export, [])

    @property
    def live(self) -> Model:
        return self._rig.registry.load(self._rig.registry.find(None))

    def day(self) -> float:
        served = 0.0
        for _ in range(LOOKS_A_DAY):
            ends = time.monotonic() + _DAY_SECONDS / LOOKS_A_DAY
            self._send("INPUT", visits := self._shop.visits(VISITS_A_DAY // LOOKS_A_DAY))
            answers = self._answers(visits)
            self._send("FEEDBACK", list(filter(None, map(self._shop.feedback, visits, answers))))
            served += self._shop.mean_chance((one["profile"] for one in visits), answers)
            time.sleep(max(ends - time.monotonic(), 0))
        return served / LOOKS_A_DAY

    def night(self) -> None:
        data, within = self._rig.folder / "ratings", DAYS_TO_DECIDE * _DAY_SECONDS
        options = f"--data={data}", f"--decide-within={within}s"
        with self._rig.running("retrain", NAME, str(self._export), *options) as retrain:
            if retrain.process.wait():
                raise click.ClickException(retrain.output())
            click.echo(retrain.output().splitlines()[-1], err=True)

    def _send(self, topic: str, events: list[Event]) -> None:
        records = ((one["customer_id"].encode(), msgspec.json.encode(one)) for one in events)
        self._rig.fill(self._topics[topic], records)

    def _answers(self, visits: list[Event]) -> list[Event]:
        found: dict[bytes, Event] = {}
        while len(found) < len(visits):
            if not (messages := self._consumer.consume(len(visits) - len(found), 60)):
                raise click.ClickException("the worker does not answer")
            found |= {one.key(): msgspec.json.decode(one.value()) for one in messages}
        return [found[one["customer_id"].encode()] for one in visits]


@contextmanager
def on_servers(shop: Shop, explore: float) -> Iterator[LoopOnServers]:
    with sandbox() as servers, scratch_folder() as folder:
        rig = Rig(train(shop.table(), SETTINGS, measure=False), servers, folder)
        with closing(Consumer(rig.where | {"group.id": "unused"})) as consumer:
            loop = LoopOnServers(shop, rig, consumer)
            with rig.running("serve", NAME, f"--explore={explore}"), rig.running("monitor", NAME):
                yield loop
