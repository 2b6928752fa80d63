"""One worker beside its peers: python -m benchmarks.stream DATA_FOLDER [PART]..."""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from itertools import chain, takewhile
from pathlib import Path
from types import NoneType

import click
import numpy as np
import orjson
from confluent_kafka import Consumer, Producer, TopicPartition
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

from needrate.events.decoding.decoder import ProfileDecoder
from needrate.events.decoding.mapping import FieldMapping
from needrate.models import Model
from needrate.sandbox.processes import Child
from needrate.scoring.batch import Deployed, Message
from needrate.scoring.pipeline import Pipeline

from .apicurio import Apicurio
from .rig import PARTITIONS, CouponRig, Record, compare, data_folder, record, rigged

BACKLOG = 300_000
ROUNDS = 3
FLAT = ("--field=profile=.", "--field=customer_id=user_id", "--field=event_id=id")
SEGMENT = (
    "--only=type=identify",
    "--field=profile=traits",
    "--field=customer_id=userId",
    "--field=customer_id=anonymousId",
    "--field=event_id=messageId",
)

_AVRO_TYPES = {NoneType: "null", int: "long", str: "string"}


def _identify(native: Record) -> Record:
    event = orjson.loads(native[1])
    ids = {"messageId": event["event_id"], "userId": None, "anonymousId": event["customer_id"]}
    return native[0], orjson.dumps({"type": "identify", **ids, "traits": event["profile"]})


def _flat(native: Record) -> Record:
    event = orjson.loads(native[1])
    ids = {"id": event["event_id"], "user_id": event["customer_id"]}
    return native[0], orjson.dumps(ids | event["profile"])


def throughput(rig: CouponRig) -> None:
    full, partial = rig.topic(rig.events(BACKLOG)), rig.topic(rig.events(BACKLOG, absent=0.3))
    workers = {
        "stock Faust agent": ("faust", full),
        "Quix Streams": ("quix", full),
        "hand-tuned loop": ("loop", full),
        "the last release": ("release", full),
        "needrate": ("needrate", full),
        "needrate, 30% absent": ("needrate", partial),
        "needrate, Segment": ("needrate", rig.topic(map(_identify, rig.events(BACKLOG))), *SEGMENT),
        "needrate, flat": ("needrate", rig.topic(map(_flat, rig.events(BACKLOG))), *FLAT),
    }
    rig.throughput("needrate", full, BACKLOG)  # Warms the broker.
    rates = defaultdict(list)
    for _ in range(ROUNDS):
        for name, (kind, source, *options) in workers.items():
            rates[name].append(rig.throughput(kind, source, BACKLOG, *options))
    click.echo(f"\nThroughput with {len(rig.model.document.experts)} experts")
    compare(rates, "needrate")


def decoding(rig: CouponRig, events: int = 3500) -> None:
    """The whole pipeline, with the decoder that learns types and with plain msgspec."""
    flat = {"profile": ["."], "customer_id": ["user_id"], "event_id": ["id"]}
    segment = {
        "profile": ["traits"],
        "customer_id": ["userId", "anonymousId"],
        "event_id": ["messageId"],
    }
    native = list(rig.events(events))
    shapes = {
        "needrate's own": (native, FieldMapping()),
        "flat": (list(map(_flat, native)), FieldMapping(flat)),
        "Segment": (
            list(map(_identify, native)),
            FieldMapping(segment, only={"type": frozenset({"identify"})}),
        ),
    }
    deployed = Deployed("coupon", 1, rig.model)
    click.echo("\nMicroseconds of CPU for each event: typed, then plain")
    for name, (records, mapping) in shapes.items():
        typed, plain = Pipeline(mapping=mapping), Pipeline(mapping=mapping)
        plain._decoder = ProfileDecoder(mapping, is_plain=True)  # noqa: SLF001
        seconds = defaultdict(list)
        for pipeline in (typed, plain) * 18:
            messages = [Message(value, "topic:0", 0, key) for key, value in records]
            began = time.process_time()
            list(pipeline.run(messages, deployed))
            seconds[pipeline].append(time.process_time() - began)
        costs = (np.median(runs[3:]) / events * 1e6 for runs in seconds.values())
        click.echo(f"{name:<24}" + "".join(f"{cost:8.1f}" for cost in costs))


def exactly_once(rig: CouponRig) -> None:
    workers = {
        "needrate": ("needrate",),
        "needrate, exactly once": ("needrate", "--exactly-once"),
        "Quix, exactly once": ("quix-once",),
    }
    source, rates = rig.topic(rig.events(2 * BACKLOG)), defaultdict(list)
    rig.throughput("needrate", source, 2 * BACKLOG, "--exactly-once")  # Warms the broker.
    for _ in range(ROUNDS):
        for name, (kind, *options) in workers.items():
            rates[name].append(rig.throughput(kind, source, 2 * BACKLOG, *options))
    compare(rates, "needrate")
    compare(rates, "Quix, exactly once")
    _latencies(rig, "needrate", "--exactly-once")  # Warms the broker.
    _compare_latencies(rig, workers)


def _visit_schema(profiles: list[dict[str, str | int]], all_nullable: bool) -> str:
    columns = []
    for name in dict.fromkeys(chain.from_iterable(profiles)):
        types = {type(profile.get(name)) for profile in profiles}
        if all_nullable:
            types.add(NoneType)
        kinds = [kind for python, kind in _AVRO_TYPES.items() if python in types]
        default = {"default": None} if NoneType in types else {}
        columns.append({"name": name, "type": kinds if len(kinds) > 1 else kinds[0], **default})
    fields = [{"name": name, "type": "string"} for name in ("event_id", "customer_id")]
    fields.append({"name": "profile", "type": {"type": "record", "name": "P", "fields": columns}})
    return orjson.dumps({"type": "record", "name": "Visit", "fields": fields}).decode()


def avro(rig: CouponRig) -> None:
    def framed(subject: str, all_nullable: bool) -> str:
        write = AvroSerializer(client, _visit_schema(rig.profiles, all_nullable))
        context = SerializationContext(subject, MessageField.VALUE)
        return rig.topic((k, write(orjson.loads(v), context)) for k, v in rig.events(BACKLOG))

    with Apicurio(rig.folder / "apicurio") as registry:
        rig.variables["NEEDRATE_SCHEMA_REGISTRY"] = registry.url
        client, plain = SchemaRegistryClient({"url": registry.url}), rig.topic(rig.events(BACKLOG))
        workers = {
            "JSON": (plain,),
            "Avro in": (framed("visits", all_nullable=False),),
            "Avro in, all nullable": (framed("nullable-visits", all_nullable=True),),
            "Avro out": (plain, "--output-format=avro"),
        }
        rig.throughput("needrate", plain, BACKLOG)  # Warms the broker.
        rates = defaultdict(list)
        for _ in range(ROUNDS):
            for name, (source, *options) in workers.items():
                rates[name].append(rig.throughput("needrate", source, BACKLOG, *options))
    del rig.variables["NEEDRATE_SCHEMA_REGISTRY"]
    compare(rates, "JSON")


def latency(rig: CouponRig) -> None:
    _latencies(rig, "needrate")  # Warms the broker.
    kinds = {"needrate": "needrate", "the last release": "release", "Quix Streams": "quix"}
    _compare_latencies(rig, {name: (kind,) for name, kind in kinds.items()})


def _compare_latencies(rig: CouponRig, workers: dict[str, tuple[str, ...]]) -> None:
    runs = defaultdict(list)
    for name in [*workers] * ROUNDS:
        runs[name].append(np.percentile(_latencies(rig, *workers[name]), (50, 99)))
    click.echo("\nMilliseconds from produce to consume, at 1,000 events a second")
    for name, percentiles in runs.items():
        middle, tail = np.median(percentiles, axis=0)
        click.echo(f"{name:<24} median {middle:8.2f}   99th percentile {tail:8.2f}")


def _latencies(
    rig: CouponRig, kind: str, *options: str, events: int = 10_000, warm_up: int = 2000
) -> list[float]:
    source, target = rig.topic([record(-1, rig.profiles[0])]), rig.topic()
    producer = Producer(rig.where | {"linger.ms": 0, "socket.nagle.disable": True})
    consumer = Consumer(rig.where | {"group.id": "unused", "socket.nagle.disable": True})
    with rig.worker(kind, source, target, *options) as child, closing(consumer):
        next(filter(None, rig.sizes(target, child)))
        consumer.assign([TopicPartition(target, number, 0) for number in range(PARTITIONS)])
        sent: dict[bytes, float] = {}
        took: dict[bytes, float] = {}
        waiting, began = list(rig.events(events))[::-1], time.perf_counter()
        while len(took) < events:
            if waiting and time.perf_counter() >= began + len(sent) / 1000:
                key, value = waiting.pop()
                sent[key] = time.perf_counter()
                producer.produce(source, value, key)
                producer.poll(0)
            elif (message := consumer.poll(0.001)) and message.key() in sent:
                took[message.key()] = time.perf_counter() - sent[message.key()]
    return [took[key] * 1000 for key in sent][warm_up:]


def memory(
    rig: CouponRig, events: int = 2_000_000, novel: int = 300_000, reloads: int = 200
) -> None:
    def all_new() -> Iterator[Record]:
        for number in range(novel):
            profile = {name: f"{name}-{number}" for name in rig.profiles[0]}
            yield record(number, profile | {f"extra-{number}": number})

    def drain(total: int) -> None:
        list(takewhile(lambda done: done < total, rig.sizes(target, child)))

    source, target = rig.topic(rig.events(events)), rig.topic()
    click.echo("\nPeak resident memory of one worker")
    with rig.worker("needrate", source, target) as child:
        drain(events)
        click.echo(f"after a backlog of {events:,} events: {_peak(child):.0f} MiB")
        for number in range(1, reloads + 1):
            changed = rig.model.document.model_copy(update={"recommend_at": 0.5 + number / 1e4})
            serving = f"@{rig.registry.publish(Model(changed))} ("
            child.wait_until(lambda: serving in child.output(), "a reload")  # noqa: B023
            rig.fill(source, rig.events(100))
        click.echo(f"and {reloads} reloads: {_peak(child):.0f} MiB")
        rig.fill(source, all_new())
        drain(events + 100 * reloads + novel)
        click.echo(f"and {novel:,} events in which every value is new: {_peak(child):.0f} MiB")
    rig.registry.activate(1)


def _peak(child: Child) -> float:
    status = Path(f"/proc/{child.process.pid}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) / 1024


PARTS = {
    part.__name__: part for part in (throughput, decoding, latency, memory, exactly_once, avro)
}


@click.command(help=__doc__)
@data_folder
@click.argument("parts", nargs=-1, type=click.Choice(list(PARTS)))
def main(folder: Path, parts: tuple[str, ...]) -> None:
    with rigged(folder) as rig:
        for part in parts or PARTS:
            PARTS[part](rig)


if __name__ == "__main__":
    main()
