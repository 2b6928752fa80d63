"""Local servers, the coupon model and its rows as events, for the benchmarks of the stream."""

import asyncio
import os
import random
import secrets
import signal
import sys
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import cached_property
from itertools import count, cycle, islice
from pathlib import Path
from statistics import median
from typing import Any
from uuid import uuid4

import click
import orjson
from confluent_kafka import Consumer, KafkaException, Producer, TopicPartition

from needrate.models import Model
from needrate.registry.registry import Registry
from needrate.sandbox.processes import Child, scratch_folder
from needrate.sandbox.servers import Servers, sandbox
from needrate.stream.kafka.connection import admin
from needrate.stream.kafka.kafka_settings import Kafka
from needrate.stream.kafka.topics import Shape, create
from needrate.tables.writer import write_table
from needrate.trainer.settings import Settings
from needrate.trainer.training import train

from . import peers, suite
from .release import ROOT, unpack_release

NAME = "coupon"
PARTITIONS = 8
RELEASED_NAME = "released"
TOKEN = secrets.token_hex(16)
AUTHORIZATION = {"Authorization": f"Bearer {TOKEN}"}

Record = tuple[bytes, bytes]

data_folder = click.argument(
    "folder", type=click.Path(exists=True, file_okay=False, path_type=Path)
)


class Rig:
    def __init__(self, model: Model, servers: Servers, folder: Path) -> None:
        self.model, self.servers, self.folder = model, servers, folder
        self.registry = Registry(servers.redis, NAME)
        self.registry.publish(model)
        self.where = {"bootstrap.servers": servers.kafka, "log_level": 3}
        self.variables = servers.variables() | {
            "NEEDRATE_CACHE_DIR": str(folder),
            "NEEDRATE_TOKEN": TOKEN,
        }
        self._numbers = count()

    def topic(self, records: Iterable[Record] = ()) -> str:
        name = f"topic-{uuid4().hex}"
        self._ask(lambda client: create(client, name, Shape(PARTITIONS, 1)))
        self.fill(name, records)
        return name

    def fill(self, topic: str, records: Iterable[Record]) -> None:
        producer = Producer(self.where | {"linger.ms": 50, "enable.idempotence": True})
        for number, (key, value) in enumerate(records):
            producer.produce(topic, value, key)
            if number % 20_000 == 0:
                producer.flush()
        producer.flush()

    @contextmanager
    def running(
        self, *arguments: str, module: str = "needrate.cli", code: Path | None = None
    ) -> Iterator[Child]:
        """`code` is a folder to import from first."""
        variables = self.variables | ({"PYTHONPATH": str(code)} if code else {})
        log = self.folder / f"{next(self._numbers)}.log"
        child = Child([sys.executable, "-m", module, *arguments], log, os.environ | variables)
        try:
            yield child
        finally:
            child.stop(signal.SIGKILL)

    def run(self, *arguments: str, code: Path | None = None) -> None:
        with self.running(*arguments, code=code) as child:
            if child.process.wait():
                raise click.ClickException(child.output())

    def worker(self, kind: str, source: str, target: str, *options: str) -> Any:
        """`kind` is needrate, release or one of the peers."""
        if kind in peers.PEERS:
            places = (self.servers.kafka, source, target, str(self.folder))
            return self.running(kind, *places, module="benchmarks.peers", code=ROOT)
        topics = ("--input-topic", source, "--output-topic", target)
        options += ("--group", target, "--http-port", "0")
        if kind == "release":
            options += ("--feedback-topic", f"{RELEASED_NAME}-feedback")
            return self.running("serve", RELEASED_NAME, *topics, *options, code=self.release)
        return self.running("serve", NAME, *topics, *options)

    @cached_property
    def release(self) -> Path:
        """Its code. It trains its own model, since it can't read a later format."""
        code = unpack_release(self.folder)
        self.run("train", *self.training_arguments(), "--publish", RELEASED_NAME, code=code)
        return code

    def training_arguments(self) -> list[str]:
        raise click.ClickException("this benchmark has no tables to train the last release on")

    def sizes(self, topic: str, child: Child) -> Iterator[int]:
        """How many records a topic holds, five times a second, while a process lives."""
        written = {"group.id": "unused", "isolation.level": "read_uncommitted"}
        with closing(Consumer(self.where | written)) as consumer:
            partitions = [TopicPartition(topic, number, -1) for number in range(PARTITIONS)]
            while child.process.poll() is None:
                with suppress(KafkaException):  # A new topic has no leader for a moment.
                    yield sum(end.offset for end in consumer.offsets_for_times(partitions, 10))
                time.sleep(0.2)
        raise click.ClickException(child.output())

    def throughput(self, kind: str, source: str, total: int, *options: str) -> float:
        target = self.topic()
        with self.worker(kind, source, target, *options) as child:
            events_a_second = rate(self.sizes(target, child), total)
        self.delete(target)
        return events_a_second

    def delete(self, topic: str) -> None:
        self._ask(lambda client: client.delete_topics([topic, f"{topic}.shadow"]))

    def _ask(self, request: Callable[[Any], Awaitable[object]]) -> None:
        async def ask() -> None:
            async with admin(Kafka(servers=self.servers.kafka)) as client:
                await request(client)

        asyncio.run(ask())


class CouponRig(Rig):
    def __init__(self, data: suite.DataSet, servers: Servers, folder: Path) -> None:
        super().__init__(train(data.table, Settings(**data.roles), measure=False), servers, folder)
        self.data, rows = data, data.table.to_dicts()
        self.ratings = [row.pop(data.rating) for row in rows]
        self.profiles = [{k: int(v) if v.isdigit() else v for k, v in r.items()} for r in rows]
        peers.prepare(folder, self.profiles, self.ratings)

    def training_arguments(self) -> list[str]:
        table, path = self.data.table, self.folder / "table.csv"
        write_table(path, list(table.columns), table.to_dicts())
        return [str(path), *(f"--{role}={column}" for role, column in self.data.roles.items())]

    def events(self, total: int, absent: float = 0) -> Iterator[Record]:
        """Each from a new customer, with a share of the attributes absent."""
        chance = random.Random(0).random
        profiles = [
            {name: value for name, value in profile.items() if name == NAME or chance() >= absent}
            for profile in self.profiles
        ]
        for number, profile in enumerate(islice(cycle(profiles), total)):
            yield record(number, profile)


def rate(progress: Iterable[int], total: int, seconds: float = 5) -> float:
    """Per second, from a second after the first until the backlog is nearly done, or time is up."""
    readings: list[tuple[float, int]] = []
    for done in progress:
        if done >= total * 0.97 or (readings and time.perf_counter() > readings[0][0] + seconds):
            break
        if done:
            readings.append((time.perf_counter(), done))
    (began, first), (ended, last) = readings[5], readings[-1]
    return (last - first) / (ended - began)


def compare(rates: dict[str, list[float]], baseline: str) -> None:
    """A machine's speed wanders, so each ratio is taken within a round, and then its median."""
    click.echo(f"{'events a second':>38}   share of {baseline}")
    for name, runs in rates.items():
        ratios = [own / base for own, base in zip(runs, rates[baseline], strict=True)]
        click.echo(
            f"{name:<22}{median(runs):8,.0f} ({min(runs):,.0f} to {max(runs):,.0f})"
            f"   {median(ratios):.3f} ({min(ratios):.3f} to {max(ratios):.3f})"
        )


def record(number: int, profile: dict[str, Any]) -> Record:
    event = {"event_id": f"e-{number}", "customer_id": f"c-{number}", "profile": profile}
    return f"c-{number}".encode(), orjson.dumps(event)


@contextmanager
def rigged(data_folder: Path) -> Iterator[CouponRig]:
    with sandbox() as servers, scratch_folder() as folder:
        yield CouponRig(suite.load(data_folder, NAME), servers, folder)
