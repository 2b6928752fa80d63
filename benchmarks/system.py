"""Brokers, Redis and workers on loopback, and the faults that can befall them."""

import asyncio
import os
import random
import signal
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import count
from pathlib import Path

import click
from confluent_kafka.admin import AdminClient

from needrate.models import Model
from needrate.registry.registry import Registry
from needrate.sandbox import laptops
from needrate.sandbox.ports import LOOPBACK, free_port
from needrate.sandbox.processes import NEEDRATE, Child, scratch_folder
from needrate.sandbox.servers import KafkaBroker, RedisServer, Servers
from needrate.stream.kafka.connection import admin
from needrate.stream.kafka.kafka_settings import INPUT_TOPIC, Kafka
from needrate.stream.kafka.topics import Shape, create
from needrate.trainer.settings import Settings
from needrate.trainer.training import train

NAME = GROUP = "laptops"
MONITOR_GROUP = "monitor"
PARTITIONS = 6

_SETTINGS = {
    "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,"
    "LOGIN:SASL_PLAINTEXT",
    "sasl.enabled.mechanisms": "PLAIN",
    "listener.name.login.plain.sasl.jaas.config": "org.apache.kafka.common.security.plain"
    '.PlainLoginModule required user_worker="worker";',
    "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
    "allow.everyone.if.no.acl.found": "true",
    "super.users": "User:ANONYMOUS",
    "auto.create.topics.enable": "false",
    "log.retention.ms": -1,
    "log.message.timestamp.after.max.ms": 2**63 - 1,
}


class System:
    login_addresses: str

    def __init__(
        self, brokers: list[KafkaBroker], redis: RedisServer, folder: Path, stack: ExitStack
    ) -> None:
        self.brokers, self.redis, self._folder, self._stack = brokers, redis, folder, stack
        self._servers = Servers(",".join(broker.address for broker in brokers), redis.url)
        self.where = {"bootstrap.servers": self._servers.kafka, "log_level": 0}
        self.workers: list[Child] = []
        self.monitor: Child | None = None
        self.options: tuple[str, ...] = ()
        self.registry = Registry(redis.url, NAME)
        self.admin = AdminClient(self.where)
        self.digests: set[str] = set()
        self._numbers = count()
        table = laptops.ratings(2000, seed=0)
        self.visits = table.to_dicts()
        settings = Settings(rating=laptops.RATING, product=laptops.PRODUCT, satisfied=("Good",))
        self._document = train(table, settings, measure=False).document

    def create(self, topic: str) -> None:
        async def ask() -> None:
            async with admin(Kafka(servers=self._servers.kafka)) as client:
                await create(client, topic, Shape(PARTITIONS, len(self.brokers)))

        asyncio.run(ask())

    def publish(self) -> None:
        change = {"recommend_at": 0.5 + len(self.digests) / 10_000}
        model = Model(self._document.model_copy(update=change))
        self.digests.add(model.digest[:12])
        Registry(self.redis.url, NAME).publish(model)

    def start_worker(self) -> None:
        options = "--group", GROUP, "--cache-dir", str(self._folder), *self.options
        self.workers.append(self._start("serve", *options))

    def start_monitor(self) -> None:
        self.monitor = self._start("monitor", "--group", MONITOR_GROUP)

    def _start(self, command: str, *options: str) -> Child:
        """Under a login, which access rights can be taken from."""
        login = {"_USERNAME": "worker", "_PASSWORD": "worker", "": self.login_addresses}
        child = Child(
            [*NEEDRATE, command, NAME, *options],
            self._folder / f"{command}-{next(self._numbers)}.log",
            os.environ
            | self._servers.variables()
            | {f"NEEDRATE_KAFKA{n}": v for n, v in login.items()},
        )
        self._stack.callback(child.stop, signal.SIGKILL)
        return child

    def check_workers(self) -> None:
        for child in filter(None, [*self.workers, self.monitor]):
            if child.process.poll() is not None or "Traceback" in child.output():
                raise click.ClickException(f"a process failed:\n{child.output()[-5000:]}")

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
def running(brokers: int, workers: int, options: tuple[str, ...]) -> Iterator[System]:
    with ExitStack() as stack:
        folder = stack.enter_context(scratch_folder())
        redis = stack.enter_context(RedisServer(folder / "redis", ["--appendonly", "yes"]))
        cluster = [KafkaBroker(folder / f"kafka-{number}") for number in range(brokers)]
        voters = ",".join(f"{number}@{node.controller}" for number, node in enumerate(cluster))
        logins = [f"{LOOPBACK}:{free_port()}" for _ in cluster]
        for number, node in enumerate(cluster):
            node.cluster_id = cluster[0].cluster_id
            node.properties |= {
                "node.id": number,
                "controller.quorum.voters": voters,
                "offsets.topic.replication.factor": brokers,
                "min.insync.replicas": brokers // 2 + 1,
                "transaction.state.log.replication.factor": brokers,
                "transaction.state.log.min.isr": brokers // 2 + 1,
                "listeners": f"{node.properties['listeners']},LOGIN://{logins[number]}",
                **_SETTINGS,
            }
            node.launch()
            stack.callback(node.stop)
        for node in cluster:
            node.wait_until_ready()
        system = System(cluster, redis, folder, stack)
        system.options, system.login_addresses = options, ",".join(logins)
        system.create(INPUT_TOPIC)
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
