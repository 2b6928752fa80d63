"""What a crawler's cookies leave in Redis: python -m benchmarks.crawler MODEL

Each cookie is served a top ten and views one product. The monitor's own code counts and stores
that in a real Redis, but takes its records from memory, and not from Kafka.
"""

import time
from collections.abc import Iterable
from datetime import timedelta
from pathlib import Path
from types import SimpleNamespace
from uuid import uuid4

import click
import orjson
from aiokafka import TopicPartition

from needrate.models import Model
from needrate.registry.registry import Registry
from needrate.sandbox.processes import scratch_folder
from needrate.sandbox.servers import RedisServer
from needrate.scoring.batch import SHORT_DIGEST
from needrate.store.customers import CustomerStore
from needrate.store.facts import Fact
from needrate.stream.ingest.store_writer import StoreWriter
from needrate.stream.kafka.kafka_settings import Topics
from needrate.stream.kafka.producer import now_ms
from needrate.stream.monitor.answers import Fetched
from needrate.stream.monitor.monitor_settings import MonitorSettings, Remembering
from needrate.stream.monitor.tracking import Tracker

AT_ONCE = 2000
BUYERS = 1000
TOPICS = Topics()


class Site:
    def __init__(self, registry: Registry, model: Model) -> None:
        registry.publish(model)
        settings = MonitorSettings(TOPICS, timedelta(days=30), remembering=Remembering())
        self._tracker, self._writer = Tracker(registry, settings), StoreWriter(registry, settings)
        self._writer.follow_model()
        self._offset, self._product = 0, model.catalogue.ids[0]
        read = "product", "probabilities", "decision"
        top = [
            {name: shown[name] for name in read} for shown in model.predict([{}])[0]["predictions"]
        ]
        source = {"model": registry.name, "digest": model.digest[:SHORT_DIGEST], "arm": "live"}
        self._answer = source | {"rollout": None, "list": "for_you", "predictions": top}

    def visit(self, customers: list[str], kind: str) -> None:
        answers = (self._answer | {"customer_id": name} for name in customers)
        served = self._fetched(TOPICS.output_topic, answers)
        event = {"product": self._product, "kind": kind}
        events = (event | {"customer_id": name, "event_id": name} for name in customers)
        done = self._fetched(TOPICS.feedback_topic, events)
        self._tracker.count([served, done])
        self._writer.look({done.source: done.records}, {done.source: done.offset_field})
        self._writer.write(done.source, done.records, done.offset_field)
        self._offset += len(customers)

    def _fetched(self, topic: str, events: Iterable[object]) -> Fetched:
        now = now_ms()
        records = [
            SimpleNamespace(
                key=None, value=orjson.dumps(event), timestamp=now, offset=at, headers=[]
            )
            for at, event in enumerate(events, self._offset)
        ]
        offsets = range(self._offset, self._offset + len(records))
        return Fetched(TopicPartition(topic, 0), records, offsets, now)


def report_cost_of_a_view(store: CustomerStore) -> None:
    for purchases, views in (0, 0), (0, 200), (5000, 200):
        name, kinds = f"{purchases}:{views}", ["purchase"] * purchases + ["view"] * views
        store.add({name: [Fact(at, at, kind, f"p{at}", None, 1) for at, kind in enumerate(kinds)]})
        began = time.process_time()
        for at in range(10_000, 10_020):
            store.add({name: [Fact(at, at, "view", "p0", None, 1)]})
        written = time.process_time()
        for _ in range(20):
            store.recall([name])
        storing, recalling = 50 * (written - began), 50 * (time.process_time() - written)
        click.echo(
            f"After {purchases:,} purchases and {views} views, storing a view takes"
            f" {storing:.1f} ms of CPU time, and recalling the customer {recalling:.1f} ms"
        )


@click.command(help=__doc__)
@click.argument("model", type=click.Path(exists=True, path_type=Path))
@click.option("--cookies", default=1_000_000, show_default=True)
def main(model: Path, cookies: int) -> None:
    with scratch_folder() as folder, RedisServer(folder / "redis") as redis:
        registry = Registry(redis.url, "shop")
        site, store = Site(registry, Model.load(model)), CustomerStore(registry)
        report_cost_of_a_view(store)
        site.visit(buyers := [f"buyer-{number}" for number in range(BUYERS)], "purchase")
        before = registry.client.info("memory")["used_memory"]
        for done in range(AT_ONCE, cookies + 1, AT_ONCE):
            site.visit([str(uuid4()) for _ in range(AT_ONCE)], "view")
            if done % max(cookies // 10, AT_ONCE) == 0:
                used = registry.client.info("memory")["used_memory"] - before
                click.echo(
                    f"{done:,} cookies: {used / 2**20:.0f} MiB, {registry.client.dbsize():,} keys"
                )
        stored = sum(bool(found.activity) for found in store.recall(buyers).values())
        counted = sum(map(bool, registry.client.hmget(registry.keys.live.customers, buyers)))
        click.echo(
            f"Of {BUYERS:,} earlier buyers, the store has {stored:,} and the monitor {counted:,}"
        )


if __name__ == "__main__":
    main()
