"""Topics, a model name and workers of one test's own, driven through the real command."""

import asyncio
import json
import os
import re
import signal
import subprocess
import sys
import threading
import time
import urllib.error
import urllib.request
import uuid
from contextlib import contextmanager

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.admin import NewTopic
from prometheus_client.parser import text_string_to_metric_families

from needrate.registry.registry import Registry
from needrate.sandbox.processes import Child
from needrate.stream.kafka.connection import admin, opened
from needrate.stream.kafka.kafka_settings import Kafka
from support.commands import ForkedChild, run_forked
from support.paper import CUSTOMER

NEEDRATE = [sys.executable, "-m", "needrate.cli"]
TOKEN = "a-token-for-tests"


def can_fork(env):
    """Python reads other variables as it starts."""
    return all(name.startswith("NEEDRATE_") for name in env or ())


def run(*arguments, env=None, stdin=None, cwd=None):
    arguments, whole = list(map(str, arguments)), {**os.environ, **(env or {})}
    if can_fork(env):
        return run_forked(arguments, whole, stdin, cwd)
    options = {"capture_output": True, "text": True, "check": False}
    return subprocess.run([*NEEDRATE, *arguments], env=whole, input=stdin, cwd=cwd, **options)


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return result


def event(number, **changes):
    fields = {"event_id": number, "customer_id": f"c-{number % 50}", "profile": CUSTOMER}
    return json.dumps(fields | changes).encode()


def ids(records):
    return [int(json.loads(record.value)["event_id"]) for record in records]


def address(child):
    return wait_for(lambda: re.search(r"http://[0-9.]+:[0-9]+", child.output()))[0].replace(
        "0.0.0.0", "127.0.0.1"
    )


def fetch(child, path, body=None, headers=None, timeout=120):
    """The status and text of an answer. TOKEN is sent, unless `Authorization` is given or None."""
    headers = {"Authorization": f"Bearer {TOKEN}"} | (headers or {})
    request = urllib.request.Request(
        (child if isinstance(child, str) else address(child)) + path,
        body,
        {name: value for name, value in headers.items() if value is not None},
    )
    try:
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(request, timeout=timeout) as answer:
            return answer.status, answer.read().decode()
    except urllib.error.HTTPError as refusal:
        return refusal.code, refusal.read().decode()


def metrics(worker):
    """By name, less its prefix, and then the labels' values: `dead_letters_total NotJson`."""
    return {
        " ".join([sample.name.removeprefix("needrate_"), *sample.labels.values()]): sample.value
        for family in text_string_to_metric_families(fetch(worker, "/metrics")[1])
        for sample in family.samples
    }


def says(child, words, times=1):
    child.wait_until(lambda: child.output().count(words) >= times, words)


def cause(letter):
    return dict(letter.headers)["__connect.errors.exception.class.name"].decode()


def version(record):
    return json.loads(record.value)["version"]


class Latin1(str):
    def encode(self, *_):
        return super().encode("latin-1")


class Pipeline:
    def __init__(self, servers, folder, partitions=4):
        self.name = f"test-{uuid.uuid4().hex[:8]}"
        self.input, self.output = f"{self.name}.in", f"{self.name}.out"
        self.dead_letters = f"{self.input}.dead-letter"
        self.feedback = f"{self.name}.ratings"
        self.customers, self.products = f"{self.name}.customers", f"{self.name}.products"
        self.group = f"needrate.{self.name}"
        self.kafka = Kafka(servers=servers.kafka)
        self.registry = Registry(servers.redis, self.name)
        self.folder = folder
        self.env = servers.variables() | {
            "NEEDRATE_INPUT_TOPIC": self.input,
            "NEEDRATE_OUTPUT_TOPIC": self.output,
            "NEEDRATE_FEEDBACK_TOPIC": self.feedback,
            "NEEDRATE_CUSTOMER_TOPIC": self.customers,
            "NEEDRATE_PRODUCT_TOPIC": self.products,
            "NEEDRATE_CACHE_DIR": str(folder / "cache"),
            "NEEDRATE_TOKEN": TOKEN,
            "NEEDRATE_HTTP_PORT": "0",
            "NEEDRATE_MONITOR_HTTP_PORT": "0",
        }
        self.workers = []
        self.sent = 0
        if partitions:
            self.create(self.input, partitions)

    def __enter__(self):
        return self

    def __exit__(self, *error):
        for worker in self.workers:
            worker.stop(signal.SIGKILL)
            print(worker.output())

    def run(self, *arguments, env=None, **options):
        return run(*arguments, env=self.env | (env or {}), **options)

    def start(
        self, *arguments, env=None, wait_for="Assigned partitions", command="serve", within=()
    ):
        """`within` is the start of a command line, such as a shell that sets limits."""
        is_forked = can_fork(env) and not within
        start, program = (ForkedChild, []) if is_forked else (Child, [*within, *NEEDRATE])
        worker = start(
            [*program, command, self.name, *map(str, arguments)],
            self.folder / f"worker-{len(self.workers)}.log",
            {**os.environ, **self.env, **(env or {})},
        )
        self.workers.append(worker)
        if wait_for:
            says(worker, wait_for)
        return worker

    def start_sharing(self, count):
        """Workers that have settled into a group, and each hold some of the four partitions."""
        workers = [self.start(wait_for=None) for _ in range(count)]

        def held(worker):
            _, found, rest = worker.output().rpartition("Assigned partitions: ")
            return rest.split("\n")[0].split(", ") if found else ["?"]

        wait_for(lambda: sorted(p for w in workers for p in held(w)) == ["0", "1", "2", "3"])
        return workers

    def admin(self, call):
        async def work():
            async with admin(self.kafka) as client:
                return await call(client)

        return asyncio.run(work())

    def create(self, topic, partitions, configs=None):
        new = NewTopic(topic, partitions, 1, topic_configs=configs)
        self.admin(lambda client: client.create_topics([new]))
        wait_for(lambda: self.partitions(topic) == partitions)

    def partitions(self, topic):
        listed = self.admin(lambda client: client.describe_topics())
        return sum(len(found["partitions"]) for found in listed if found["topic"] == topic)

    def committed(self, group=None):
        offsets = self.admin(lambda client: client.list_consumer_group_offsets(group or self.group))
        return sum(max(place.offset, 0) for place in offsets.values())

    def producing(self, work, **options):
        async def main():
            options.setdefault("enable_idempotence", True)
            producer = AIOKafkaProducer(**self.kafka.client_options(), **options)
            async with opened(producer, self.kafka):
                return await work(producer)

        return asyncio.run(main())

    def produce(self, values, topic=None, producer=None, **record):
        async def work(client):
            sends = [await client.send(topic or self.input, value, **record) for value in values]
            return await asyncio.gather(*sends)

        return self.producing(work, **(producer or {}))

    async def _send_numbered(self, producer, count):
        numbers = range(self.sent, self.sent + count)
        sends = [await producer.send(self.input, event(n), key=b"c-%d" % (n % 50)) for n in numbers]
        await asyncio.gather(*sends)
        self.sent += count

    def send(self, count):
        """Events whose ids count up from 0, across calls."""
        self.producing(lambda producer: self._send_numbered(producer, count))

    @contextmanager
    def steady_feed(self):
        stop = threading.Event()

        async def feed(producer):
            while not stop.is_set():
                await self._send_numbered(producer, 20)
                await asyncio.sleep(0.01)

        thread = threading.Thread(target=self.producing, args=(feed,))
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join()

    def read(self, topic=None, until=None):
        """All that is committed on a topic, once `until` holds of it."""
        topic = topic or self.output
        partitions = [
            TopicPartition(topic, n) for n in range(wait_for(lambda: self.partitions(topic)))
        ]

        async def work():
            consumer = AIOKafkaConsumer(
                **self.kafka.client_options(),
                auto_offset_reset="earliest",
                isolation_level="read_committed",
            )
            async with opened(consumer, self.kafka), asyncio.timeout(120):
                consumer.assign(partitions)
                records = []
                while True:
                    for fetched in (await consumer.getmany(timeout_ms=50)).values():
                        records += fetched
                    if until is None:
                        ends = await consumer.end_offsets(partitions)
                        if all([await consumer.position(at) >= end for at, end in ends.items()]):
                            return records
                    elif until(records):
                        return records

        return asyncio.run(work())

    def drained(self, inputs=None):
        """The whole output, once the group has committed every input."""
        wait_for(lambda: self.committed() >= (self.sent if inputs is None else inputs))
        return self.read()
