"""Runs a whole shop on one machine: its servers, its commands, and a nightly retraining."""

import asyncio
import os
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from http.client import HTTPConnection, HTTPException
from pathlib import Path

from aiokafka.errors import KafkaError

from needrate.common.errors import NeedrateError
from needrate.registry.registry import Registry
from needrate.stream.health.heartbeats import running
from needrate.stream.kafka.connection import admin
from needrate.stream.kafka.kafka_settings import Kafka, Topics
from needrate.stream.kafka.topics import Shape, create, describe

from .ports import LOOPBACK, reserve
from .processes import NEEDRATE
from .shop_folder import KAFKA, REDIS, SERVER_PORTS, ShopFolder, Training
from .shop_servers import kafka_command, redis_command
from .shop_tables import TableChange, delete_unused
from .supervision import Program, Say, Supervisor, end_leftovers, stop

_NIGHTLY_HOUR = 3
_PATIENCE_SECONDS = 300
_SECONDS_BETWEEN_REPORTS = 30


@dataclass(frozen=True)
class Shop:
    """Its commands take the folder's variables from this process's environment."""

    folder: ShopFolder
    kafka: Kafka
    registry: Registry
    topics: Topics
    say: Say

    @contextmanager
    def started(self, tables: Training | None, force: bool) -> Iterator[Supervisor]:
        """Training goes on while the servers and the worker start."""
        folder = self.folder
        has_topics = folder.settings.trained and (folder.path / "kafka").exists()
        with ExitStack() as stack:
            self._reserve_ports(stack, "api", "dashboard")
            while_training = stack.enter_context(ExitStack())
            training = TableChange.begin(folder, tables, while_training)
            folder.save()
            supervisor = stack.enter_context(self.servers())
            if not has_topics:  # Otherwise the worker can answer while Kafka starts.
                self.wait_for_servers(supervisor, None if folder.settings.trained else training)
            self.start(supervisor, "worker", "monitor", "dashboard")
            self.wait_for_servers(supervisor)
            if training:
                training.finish(supervisor, self.registry, force, self.say)
            while_training.close()
            folder.settings.pending = None
            folder.save()
            delete_unused(folder)
            self._check_published(supervisor)
            self.wait(supervisor, "the worker", lambda: self._check_probe("api", "/readyz"))
            self.wait(supervisor, "the monitor", lambda: self._check_heartbeat(supervisor))
            self.wait(
                supervisor, "the dashboard", lambda: self._check_probe("dashboard", "/healthz")
            )
            supervisor.is_starting = False
            yield supervisor

    def keep_running(self, supervisor: Supervisor) -> None:
        """Until it is interrupted."""
        settings = self.folder.settings
        while True:
            supervisor.until(lambda: time.time() >= night_after(settings.retrained) or None)
            self._retrain(supervisor)

    @contextmanager
    def servers(self, with_kafka: bool = True) -> Iterator[Supervisor]:
        folder = self.folder
        with ExitStack() as stack, Supervisor(folder.logs, self.say) as supervisor:
            has_kafka, has_redis = folder.has_own(KAFKA) and with_kafka, folder.has_own(REDIS)
            names = SERVER_PORTS[KAFKA] * has_kafka + SERVER_PORTS[REDIS] * has_redis
            self._reserve_ports(stack, *names)
            if has_redis:
                supervisor.start({"redis": redis_command(folder)}, folder.path)
            if has_kafka:
                supervisor.start({"kafka": kafka_command(folder)}, folder.path / "kafka")
            yield supervisor

    def start(self, supervisor: Supervisor, *names: str) -> None:
        shop, ports = self.registry.name, self.folder.settings.ports
        cache = f"--cache-dir={self.folder.path / 'cache'}"
        arguments = {
            "worker": ["serve", shop, "--remember", f"--http-port={ports['api']}", cache],
            "monitor": ["monitor", shop, "--remember"],
            "dashboard": ["dashboard", shop, f"--http-port={ports['dashboard']}"],
        }
        supervisor.start({name: [*NEEDRATE, *arguments[name]] for name in names}, Path.cwd())

    def wait_for_servers(self, supervisor: Supervisor, training: TableChange | None = None) -> None:
        def check_kafka() -> None:
            if training and (status := training.process.poll()):
                raise SystemExit(status)  # It has said why.
            if self.folder.has_own(KAFKA):
                socket.create_connection((LOOPBACK, self.folder.settings.ports["kafka"])).close()
            asyncio.run(self._create_input_topic())

        self.wait(supervisor, "Redis", self.registry.names, self.folder.has_own(REDIS))
        self.wait(supervisor, "Kafka", check_kafka, self.folder.has_own(KAFKA))

    def wait(
        self, supervisor: Supervisor, what: str, check: Callable[[], object], is_own: bool = True
    ) -> None:
        """Until `check` raises no error. What is not the shop's own must be there already."""
        began = reported = time.monotonic()

        def passes() -> bool | None:
            nonlocal reported
            try:
                check()
            except (NeedrateError, KafkaError, OSError, HTTPException) as error:
                if not is_own or (now := time.monotonic()) > began + _PATIENCE_SECONDS:
                    raise NeedrateError(f"gave up waiting for {what}: {error}") from None
                if now > reported + _SECONDS_BETWEEN_REPORTS:
                    self.say(f"Waiting for {what}: {error}. The logs are in {self.folder.logs}")
                    reported = now
                return None
            return True

        supervisor.until(passes)

    def table_command(self, command: str, *options: str) -> list[str]:
        """`load` or `retrain`, to be run in the shop's folder."""
        trained = self.folder.settings.trained
        assert trained
        return [*NEEDRATE, command, self.registry.name, *trained.table_arguments(), *options]

    def _reserve_ports(self, stack: ExitStack, *names: str) -> None:
        """Whatever has taken one would otherwise be mistaken for the shop."""
        end_leftovers(self.folder.logs)
        options = {"api": "--http-port", "dashboard": "--dashboard-port"}
        deadline = time.monotonic() + 2  # A killed program's ports close just after its lock.
        for name in names:
            while not (reservation := reserve(port := self.folder.settings.ports[name])):
                if time.monotonic() > deadline:
                    fix = f"give {options[name]}" if name in options else "change it in shop.json"
                    raise NeedrateError(f"another program has the port {port}; stop that, or {fix}")
                time.sleep(0.05)
            stack.enter_context(reservation)

    def _check_published(self, supervisor: Supervisor) -> None:
        found = []
        self.wait(supervisor, "Redis", lambda: found.append(self.registry.deployment()))
        if not found[-1]:
            raise NeedrateError(
                f'the Redis at {self.registry.address} has lost "{self.registry.name}"; check'
                f" {REDIS}, restore a backup, or begin again with a new --data"
            )

    async def _create_input_topic(self) -> None:
        """The worker and the monitor make the others like it."""
        topic = self.topics.input_topic
        if not (await describe(self.kafka, [topic]))[topic].partitions:
            async with admin(self.kafka) as client:
                brokers = len((await client.describe_cluster())["brokers"])
                partitions = 1 if self.folder.has_own(KAFKA) else 4
                await create(client, topic, Shape(partitions, min(brokers, 3)))

    def _check_probe(self, name: str, path: str) -> None:
        with closing(HTTPConnection(self.folder.address(name), timeout=2)) as connection:
            connection.request("GET", path)
            if (answer := connection.getresponse()).status != 200:
                raise NeedrateError(answer.read().decode(errors="replace").strip())

    def _check_heartbeat(self, supervisor: Supervisor) -> None:
        """That of a monitor that was killed is listed for some seconds more."""
        place = f":{supervisor.pid('monitor')}"
        if not any(process.place.endswith(place) for process in running(self.registry)):
            raise NeedrateError("it has sent no heartbeat")

    def _retrain(self, supervisor: Supervisor) -> None:
        folder = self.folder
        command = self.table_command("retrain", f"--data={folder.collected}")
        (retrain := Program("retrain", command, folder.logs, folder.path)).start()
        try:
            with suppress(OSError):  # Pages come first.
                os.setpriority(os.PRIO_PROCESS, retrain.process.pid, 10)
            status = supervisor.until(retrain.poll)
        finally:
            stop(retrain)
        outcome = f"failed (see {retrain.log})" if status else "is done"
        self.say(f"The nightly retraining {outcome}: {retrain.last_line()}")
        folder.settings.retrained = time.time()
        folder.save()


def night_after(seconds: float) -> float:
    """By this machine's time zone. A night that was missed is made up for at the next start."""
    last = datetime.fromtimestamp(seconds)
    night = last.replace(hour=_NIGHTLY_HOUR, minute=0, second=0, microsecond=0)
    return (night if night > last else night + timedelta(days=1)).timestamp()
