"""Numbered synthetic visits and ratings for the fault benchmark, and the check of their outputs."""

import re
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager

import msgspec
import numpy as np
from confluent_kafka import Consumer, KafkaError, Producer, TopicPartition

from needrate.stream.kafka.kafka_settings import FEEDBACK_TOPIC, INPUT_TOPIC, OUTPUT_TOPIC
from needrate.stream.kafka.producer import now_ms

from .system import GROUP, MONITOR_GROUP, PARTITIONS, System

_AT_ONCE = 1000
_ONE_CUSTOMER_IN = 100
_NUMBER = re.compile(rb"[0-9]+")


class _Answer(msgspec.Struct):
    event_id: str
    digest: str
    predictions: list[msgspec.Raw]


class Traffic:
    """One event in 1,000 is bad. One in 100 has a customer, who then rates, by some odd clock."""

    def __init__(self, system: System, events: int, rate: int) -> None:
        self._system, self._events, self._rate = system, events, rate
        self._turn, self._producer = threading.Lock(), self._new_producer()
        self._wanted = threading.Event()
        self._wanted.set()
        self.sent = self.ratings = self.bad_ratings = self.huge_wanted = 0
        self._answers = np.zeros(events, np.int16)
        self._is_bad = np.arange(events) % _AT_ONCE == 1
        self._latest, self._out_of_order = [-1] * PARTITIONS, 0

    def feed(self) -> None:
        visits = [msgspec.json.encode(visit) for visit in self._system.visits]
        while self.sent < self._events:
            self._wanted.wait()
            began = time.monotonic()
            with self._turn:
                for number in range(self.sent, min(self.sent + _AT_ONCE, self._events)):
                    self._send(number, visits[number % len(visits)])
                    self.sent += 1
                self._producer.poll(0)
            time.sleep(max(began + _AT_ONCE / self._rate - time.monotonic(), 0.001))
        with self._turn:
            self._producer.flush()

    def _send(self, number: int, profile: bytes) -> None:
        key, padding, customer = None, b"", b""
        if number % _ONE_CUSTOMER_IN == 0:
            customer = b'"customer_id":"c-%d",' % number
            self._rate_visit(number, profile)
        elif self.huge_wanted:
            key, padding, customer = b"k" * 600_000, b" " * 250_000, b'"customer_id":"huge",'
            self.huge_wanted, self._is_bad[number] = 0, True
        value = b'{"event_id":"%d%b",%b"profile":%b}' % (number, padding, customer, profile)
        is_cut = number % _AT_ONCE == 1
        self._producer.produce(
            INPUT_TOPIC, value[:-1] if is_cut else value, key, number % PARTITIONS
        )

    def _rate_visit(self, number: int, profile: bytes) -> None:
        if not self._system.monitor:
            return
        now, visit = now_ms(), msgspec.json.decode(profile)
        times = now, now // 1000, now * 1000, -1, now - 120_000, now + 40 * 86_400_000, now
        is_bad = self.ratings % len(times) == len(times) - 1
        rating = {"customer_id": f"c-{number}", "product": visit["Laptop"]}
        # An unknown word, this often, would show another scale and hold back the others too.
        value = msgspec.json.encode(rating | {"rating": 17 if is_bad else visit["Rating"]})
        self._producer.produce(FEEDBACK_TOPIC, value, timestamp=times[self.ratings % len(times)])
        self.ratings, self.bad_ratings = self.ratings + 1, self.bad_ratings + is_bad

    def _new_producer(self) -> Producer:
        patience = {"enable.idempotence": True, "message.timeout.ms": 0, "linger.ms": 20}
        room = {"queue.buffering.max.messages": 0, "queue.buffering.max.kbytes": 1 << 22}
        return Producer(self._system.where | patience | room)

    @contextmanager
    def settled(self) -> Iterator[None]:
        """With nothing unread in any topic, so that deleting one destroys no event."""
        self._wanted.clear()
        with self._turn:
            self._producer.flush()
            self._wait_until_read(GROUP, INPUT_TOPIC)
            for topic in (OUTPUT_TOPIC, FEEDBACK_TOPIC) if self._system.monitor else ():
                self._wait_until_read(MONITOR_GROUP, topic)
            yield
            self._producer = self._new_producer()
        self._wanted.set()

    def _wait_until_read(self, group: str, topic: str) -> None:
        system, partitions = self._system, [TopicPartition(topic, n, -1) for n in range(PARTITIONS)]
        with closing(Consumer(system.where | {"group.id": group})) as consumer:

            def is_read() -> bool:
                system.check_workers()
                ends = [consumer.get_watermark_offsets(part, 60)[1] for part in partitions]
                return ends == [max(part.offset, 0) for part in consumer.committed(partitions, 60)]

            system.workers[0].wait_until(is_read, f"{group} to read {topic}", 900)

    def read_predictions(self) -> None:
        """Call this once for each life of the output topic."""
        decode = msgspec.json.Decoder(_Answer).decode
        for value in self._values(OUTPUT_TOPIC):
            answer = decode(value)
            assert answer.predictions and answer.digest in self._system.digests, answer
            number = int(answer.event_id)
            assert not self._is_bad[number]
            if not self._answers[number]:
                self._out_of_order += number < self._latest[number % PARTITIONS]
                self._latest[number % PARTITIONS] = number
            self._answers[number] += 1

    def audit(self) -> dict[str, int]:
        self.read_predictions()
        for value in self._values(f"{INPUT_TOPIC}.dead-letter"):
            number = int(_NUMBER.search(value)[0])
            assert self._is_bad[number], value[:200]
            self._answers[number] += 1
        return {
            "lost": int((self._answers == 0).sum()),
            "out of order": self._out_of_order,
            "repeated": int(np.maximum(self._answers - 1, 0).sum()),
        }

    def _values(self, topic: str) -> Iterator[bytes]:
        """librdkafka reads only committed records, by default."""
        ended = set()
        options = {"group.id": "unused", "enable.partition.eof": True, "fetch.queue.backoff.ms": 10}
        with closing(Consumer(self._system.where | options)) as consumer:
            consumer.assign([TopicPartition(topic, number, 0) for number in range(PARTITIONS)])
            while len(ended) < PARTITIONS:
                for message in consumer.consume(10_000, 0.2):
                    if not message.error():
                        yield message.value()
                    elif message.error().code() == KafkaError._PARTITION_EOF:  # noqa: SLF001
                        ended.add(message.partition())
