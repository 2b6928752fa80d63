"""Streams synthetic visits through random faults, then checks every input against the outputs.

python -m benchmarks.faults [--seed N]...
"""

import random
import sys
import threading
import time
from collections import Counter, defaultdict
from contextlib import closing
from itertools import pairwise

import click
import msgspec
from confluent_kafka import Consumer, KafkaError, Producer, TopicPartition

from needrate.stream.kafka.settings import INPUT_TOPIC, OUTPUT_TOPIC

from .system import FAULTS, GROUP, PARTITIONS, System, running

_ONE_BAD_IN = 1000


def feed(system: System, events: int, rate: int) -> None:
    """Each event's number is in its key, so that a dead letter shows it too."""
    patience = {"enable.idempotence": True, "message.timeout.ms": 0, "linger.ms": 20}
    producer = Producer(system.where | patience | {"queue.buffering.max.messages": 0})
    visits, began = system.visits, time.monotonic()
    for number in range(events):
        event = {"event_id": number, "profile": visits[number % len(visits)]}
        value = msgspec.json.encode(event) if number % _ONE_BAD_IN else b"not JSON"
        producer.produce(INPUT_TOPIC, value, b"%d" % number)
        if number % 100 == 0:
            producer.poll(0)
            time.sleep(max(began + number / rate - time.monotonic(), 0))
    producer.flush()


def wait_until_drained(system: System) -> None:
    partitions = [TopicPartition(INPUT_TOPIC, number, -1) for number in range(PARTITIONS)]
    with closing(Consumer(system.where | {"group.id": GROUP})) as consumer:

        def drained() -> bool:
            system.check_workers()
            ends = [consumer.get_watermark_offsets(part, 60)[1] for part in partitions]
            return ends == [part.offset for part in consumer.committed(partitions, 60)]

        system.workers[0].wait_until(drained, "the workers to catch up", 600)


def read(system: System, topic: str) -> dict[int, list[int]]:
    """The numbers of the events in each partition."""
    numbers, ended = defaultdict(list), set()
    options = {"group.id": "unused", "enable.partition.eof": True, "fetch.queue.backoff.ms": 10}
    with closing(Consumer(system.where | options)) as consumer:
        consumer.assign([TopicPartition(topic, number, 0) for number in range(PARTITIONS)])
        while len(ended) < PARTITIONS:
            for message in consumer.consume(10_000, 0.2):
                if not message.error():
                    number = int(message.key())
                    if topic == OUTPUT_TOPIC:
                        answer = msgspec.json.decode(message.value())
                        assert answer["event_id"] == str(number) and answer["predictions"], answer
                        assert answer["digest"] in system.digests, answer
                    numbers[message.partition()].append(number)
                elif message.error().code() == KafkaError._PARTITION_EOF:  # noqa: SLF001
                    ended.add(message.partition())
    return numbers


def audit(system: System, events: int) -> dict[str, int]:
    predictions, letters = read(system, OUTPUT_TOPIC), read(system, f"{INPUT_TOPIC}.dead-letter")
    scored = Counter(number for part in predictions.values() for number in part)
    rejected = Counter(number for part in letters.values() for number in part)
    firsts = [dict.fromkeys(part) for part in predictions.values()]
    return {
        "lost": sum(n not in (scored if n % _ONE_BAD_IN else rejected) for n in range(events)),
        "out of order": sum(a > b for part in firsts for a, b in pairwise(part)),
        "repeated": scored.total() + rejected.total() - len(scored) - len(rejected),
    }


def run(seed: int, events: int, rate: int, brokers: int, workers: int) -> bool:
    chance = random.Random(seed)
    took = defaultdict(list)
    with running(brokers, workers) as system:
        feeding = threading.Thread(target=feed, args=(system, events, rate), daemon=True)
        feeding.start()
        deck: list[str] = []
        while feeding.is_alive() or len(took) < len(FAULTS):
            deck = deck or chance.sample(list(FAULTS), len(FAULTS))
            time.sleep(chance.uniform(0, 3))
            system.check_workers()
            fault = deck.pop()
            took[fault].append(FAULTS[fault](system, chance))
        wait_until_drained(system)
        counts = audit(system, events)
    outcome = ", ".join(f"{count:,} {name}" for name, count in counts.items())
    click.echo(f"Seed {seed}: of {events:,} events, {outcome}")
    for fault in FAULTS:
        click.echo(f"  {len(took[fault]):3} × {fault.format(max(took[fault]))}")
    return not counts["lost"] and not counts["out of order"]


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--seed", "seeds", type=int, multiple=True, default=(1, 2, 3))
@click.option("--events", default=1_000_000)
@click.option("--rate", default=5000, help="Events a second.")
@click.option("--brokers", default=3, help="Each topic has as many replicas.")
@click.option("--workers", type=click.IntRange(min=2), default=3)
def main(seeds: tuple[int, ...], **sizes: int) -> None:
    passed = [run(seed, **sizes) for seed in seeds]
    sys.exit(0 if all(passed) else 1)


if __name__ == "__main__":
    main()
