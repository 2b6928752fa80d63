"""Apache Kafka and Redis, each on a free loopback port."""

import asyncio
import base64
import secrets
import signal
import subprocess
import uuid
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from needrate.common.errors import NeedrateError
from needrate.stream.kafka.connection import admin
from needrate.stream.kafka.kafka_settings import FEEDBACK_TOPIC, INPUT_TOPIC, OUTPUT_TOPIC, Kafka
from needrate.stream.kafka.topics import Shape, create

from .ports import LOOPBACK, free_port
from .processes import Child, scratch_folder
from .programs import java_home, kafka_jars, redis_server

PARTITIONS = 4


class Server(ABC):
    """Can be stopped and started again, on the same port and with the same files."""

    child: Child
    _ready_line: str

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self.port = free_port()

    @abstractmethod
    def command(self) -> list[str | Path]: ...

    def launch(self) -> None:
        self.child = Child(self.command(), self.folder / "server.log")

    def wait_until_ready(self) -> None:
        self.child.wait_until(lambda: self._ready_line in self.child.output(), "a server to start")

    def start(self) -> None:
        self.launch()
        self.wait_until_ready()

    def stop(self, how: signal.Signals = signal.SIGKILL) -> None:
        self.child.stop(how)

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *error: object) -> None:
        self.stop()


class RedisServer(Server):
    _ready_line = "Ready to accept connections"

    def __init__(self, folder: Path, options: Sequence[str] = ()) -> None:
        super().__init__(folder)
        self.url = f"redis://{LOOPBACK}:{self.port}/0"
        self._options = options

    def command(self) -> list[str | Path]:
        listen = ["--bind", LOOPBACK, "--port", str(self.port)]
        return [redis_server(), *listen, "--save", "", *self._options]


class KafkaBroker(Server):
    """One KRaft node that is both broker and controller, unless `properties` say otherwise."""

    _ready_line = "Kafka Server started"

    def __init__(self, folder: Path, properties: Mapping[str, object] | None = None) -> None:
        super().__init__(folder)
        self.address = f"{LOOPBACK}:{self.port}"
        self.controller = f"{LOOPBACK}:{free_port()}"
        self.cluster_id = base64.urlsafe_b64encode(b"n" + uuid.uuid4().bytes[1:]).decode()[:22]
        self.properties = {
            "process.roles": "broker,controller",
            "node.id": 1,
            "controller.quorum.voters": f"1@{self.controller}",
            "listeners": f"PLAINTEXT://{self.address},CONTROLLER://{self.controller}",
            "controller.listener.names": "CONTROLLER",
            "log.dirs": "data",
            "num.partitions": PARTITIONS,
            "offsets.topic.num.partitions": 1,
            "offsets.topic.replication.factor": 1,
            "transaction.state.log.num.partitions": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "group.initial.rebalance.delay.ms": 0,
            "log.cleaner.dedupe.buffer.size": 8 << 20,
            "log.cleaner.backoff.ms": 1000,
            **(properties or {}),
        }
        self.format_options: list[str] = []

    def command(self) -> list[str | Path]:
        """To be run in its folder."""
        java: list[str | Path] = [java_home() / "bin/java", "-Xmx768m", "-cp", kafka_jars() / "*"]
        settings = self.folder / "server.properties"
        settings.write_text("".join(f"{k}={v}\n" for k, v in self.properties.items()))
        if not (self.folder / "data/meta.properties").exists():
            tool = ["-XX:TieredStopAtLevel=1", "kafka.tools.StorageTool", "format"]
            options = ["-t", self.cluster_id, "-c", str(settings), *self.format_options]
            done = subprocess.run(
                [*java, *tool, *options],
                cwd=self.folder,
                capture_output=True,
                text=True,
                check=False,
            )
            if done.returncode:
                raise NeedrateError(f"Kafka could not format its storage:\n{done.stderr[-2000:]}")
        return [*java, "kafka.Kafka", settings]


@dataclass(frozen=True)
class Servers:
    kafka: str
    redis: str
    token: str = field(default_factory=lambda: secrets.token_hex(16))

    def variables(self) -> dict[str, str]:
        return {
            "NEEDRATE_KAFKA": self.kafka,
            "NEEDRATE_REDIS": self.redis,
            "NEEDRATE_TOKEN": self.token,
        }


@contextmanager
def sandbox() -> Iterator[Servers]:
    """Redis, and Kafka with the default topics. Leaving deletes both."""
    with ExitStack() as stack:
        folder = stack.enter_context(scratch_folder())
        redis = stack.enter_context(RedisServer(folder / "redis"))
        kafka = stack.enter_context(KafkaBroker(folder / "kafka"))
        asyncio.run(_create_default_topics(Kafka(servers=kafka.address)))
        yield Servers(kafka.address, redis.url)


async def _create_default_topics(kafka: Kafka) -> None:
    async with admin(kafka) as client:
        for topic in (INPUT_TOPIC, OUTPUT_TOPIC, FEEDBACK_TOPIC):
            await create(client, topic, Shape(PARTITIONS, replicas=1))
