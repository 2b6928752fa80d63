"""Brokers, Redis and workers on loopback, and the faults that can befall them."""

import asyncio
import os
import random
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import count
from pathlib import Path

import click

from needrate.models import Model
from needrate.registry.store import Registry
from needrate.sandbox import laptops
from needrate.sandbox.processes import Child, scratch_folder
from needrate.sandbox.servers import KafkaBroker, RedisServer, Servers
from needrate.stream.kafka.connection import admin
from needrate.stream.kafka.settings import INPUT_TOPIC, Kafka
from needrate.stream.kafka.topics import Shape, create
from needrate.trainer.settings import Settings
from needrate.trainer.training import train

NAME = GROUP = "laptops"
PARTITIONS = 6


class System:
    def __init__(
        self, brokers: list[KafkaBroker], redis: RedisServer, folder: Path, stack: ExitStack
    ) -> None:
        self.brokers, self.redis, self._folder, self._stack = brokers, redis, folder, stack
        self._servers = Servers(",".join(broker.address for broker in brokers), redis.url)
        self.where = {"bootstrap.servers": self._servers.kafka, "log_level": 0}
        self.workers: list[Child] = []
        self.digests: set[str] = set()
        self._numbers = count()
        table = laptops.ratings(2000, seed=0)
        self.visits = table.to_dicts()
        settings = Settings(rating=laptops.RATING, product=laptops.PRODUCT, satisfied=("Good",))
        self._document = train(table, settings, measure=False).document

    async def create_input(self) -> None:
        async with admin(Kafka(servers=self._servers.kafka)) as client:
            await create(client, INPUT_TOPIC, Shape(PARTITIONS, len(self.brokers)))

    def publish(self) -> None:
        change = {"recommend_at": 0.5 + len(self.digests) / 10_000}
        model = Model(self._document.model_copy(update=change))
        self.digests.add(model.digest[:12])
        Registry(self.redis.url, NAME).publish(model)

    def start_worker(self) -> None:
        options = ["--group", GROUP, "--cache-dir", self._folder]
        worker = Child(
            [sys.executable, "-m", "needrate.cli", "serve", NAME, *options],
            self._folder / f"worker-{next(self._numbers)}.log",
            os.environ | self._servers.variables(),
        )
        self._stack.callback(worker.stop, signal.SIGKILL)
        self.workers.append(worker)

    def check_workers(self) -> None:
        for worker in self.workers:
            if worker.process.poll() is not None or "Traceback" in worker.output():
                raise click.ClickException(f"a worker failed:\n{worker.output()[-5000:]}")

    def take_worker(self, chance: random.Random) -> Child:
        self.wait_until_shared()
        return self.workers.pop(chance.randrange(len(self.workers)))

    def wait_until_shared(self) -> float:
        """Gives the seconds until the workers each held some partitions, and together all."""

        def held(worker: Child) -> list[str]:
            _, found, rest = worker.output().rpartition("Assigned partitions: ")
            return rest.split("\n")[0].split(", ") if found else ["none yet"]

        def shared() -> bool:
            self.check_workers()
            numbers = sorted(number for worker in self.workers for number in held(worker))
            return numbers == [str(number) for number in range(PARTITIONS)]

        began = time.monotonic()
        self.workers[0].wait_until(shared, "the workers to share the partitions", 180)
        return time.monotonic() - began


@contextmanager
def running(brokers: int, workers: int) -> Iterator[System]:
    with ExitStack() as stack:
        folder = stack.enter_context(scratch_folder())
        redis = stack.enter_context(RedisServer(folder / "redis", ["--appendonly", "yes"]))
        cluster = [KafkaBroker(folder / f"kafka-{number}") for number in range(brokers)]
        voters = ",".join(f"{number}@{node.controller}" for number, node in enumerate(cluster))
        for number, node in enumerate(cluster):
            node.cluster_id = cluster[0].cluster_id
            node.properties |= {
                "node.id": number,
                "controller.quorum.voters": voters,
                "offsets.topic.replication.factor": brokers,
                "min.insync.replicas": brokers // 2 + 1,
            }
            node.launch()
            stack.callback(node.stop)
        for node in cluster:
            node.wait_until_ready()
        system = System(cluster, redis, folder, stack)
        asyncio.run(system.create_input())
        system.publish()
        for _ in range(workers):
            system.start_worker()
        system.wait_until_shared()
        yield system


def _kill_worker(system: System, chance: random.Random) -> float:
    system.take_worker(chance).stop(signal.SIGKILL)
    seconds = system.wait_until_shared()
    system.start_worker()
    return seconds


def _stop_worker(system: System, chance: random.Random) -> float:
    worker, began = system.take_worker(chance), time.monotonic()
    if worker.stop(signal.SIGTERM):
        raise click.ClickException(f"SIGTERM was an error:\n{worker.output()[-5000:]}")
    seconds = time.monotonic() - began
    system.start_worker()
    return seconds


def _freeze_worker(system: System, chance: random.Random) -> float:
    worker = system.take_worker(chance)
    worker.process.send_signal(signal.SIGSTOP)
    seconds = system.wait_until_shared()
    time.sleep(chance.uniform(0, 2))
    worker.process.send_signal(signal.SIGCONT)
    system.workers.append(worker)
    return seconds


def _kill_broker(system: System, chance: random.Random) -> float:
    broker, began = chance.choice(system.brokers), time.monotonic()
    broker.stop()
    time.sleep(chance.uniform(0, 4 * len(system.brokers)))
    broker.start()
    return time.monotonic() - began


def _restart_redis(system: System, chance: random.Random) -> float:
    system.redis.stop()
    time.sleep(seconds := chance.uniform(0, 3))
    system.redis.start()
    return seconds


def _publish(system: System, _: random.Random) -> float:
    system.wait_until_shared()
    system.publish()
    began = time.monotonic()
    serving = f"@{len(system.digests)} ("
    for worker in system.workers:
        worker.wait_until(lambda: serving in worker.output(), "a reload")  # noqa: B023
    return time.monotonic() - began


FAULTS = {
    "kill -9 of a worker, whose partitions moved within {:.1f} s": _kill_worker,
    "SIGTERM of a worker, which exited within {:.1f} s": _stop_worker,
    "SIGSTOP of a worker, whose partitions moved within {:.1f} s": _freeze_worker,
    "kill -9 of a broker, which was away for up to {:.1f} s": _kill_broker,
    "kill -9 of Redis, which was away for up to {:.1f} s": _restart_redis,
    "a publish, which all workers served within {:.2f} s": _publish,
}
