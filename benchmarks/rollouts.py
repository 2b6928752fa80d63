"""Rollouts of the coupon model on real servers: python -m benchmarks.rollouts DATA_FOLDER"""

import random
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import click
import orjson
from confluent_kafka import Consumer, TopicPartition

from needrate.models import Model
from needrate.registry.rollouts import Rollouts
from needrate.sandbox.processes import Child
from needrate.stream.monitor.status import status
from needrate.tables.table import Table
from needrate.trainer.settings import Settings
from needrate.trainer.training import train

from .rig import NAME, PARTITIONS, CouponRig, compare, data_folder, rate, record, rigged

BACKLOG = 300_000
_VISITS_AT_ONCE = 50


def judged(rig: CouponRig) -> None:
    """Half of the rows train both models, and the other half visit, each as a new customer."""
    chance, data = random.Random(0), rig.data
    trains = [chance.random() < 0.5 for _ in rig.profiles]
    visits = [at for at, is_trained_on in enumerate(trains) if not is_trained_on]
    chance.shuffle(visits)
    half = data.table.where(trains)
    shuffled = chance.sample(half.columns[data.rating], len(half))
    good, bad = (
        rig.registry.publish(train(table, Settings(**data.roles), measure=False), activate=False)
        for table in (half, Table("shuffled", half.columns | {data.rating: shuffled}))
    )
    click.echo("\nRollouts with --auto")
    for share, where in (None, "in shadow"), (0.5, "in a split"):
        for live, candidate, which in (good, bad, "shuffled"), (bad, good, "good"):
            rig.registry.activate(live)
            Rollouts(rig.registry).start(candidate, share, auto=True, seed="0")
            _visit_and_rate(rig, visits, only_recommended=share is not None)
            rollout = status(rig.registry).rollout
            assert rollout
            ratings = sum(arm.ratings for arm in rollout.arms.values()) // (1 if share else 2)
            click.echo(f"The {which} model {where} is {rollout.state} after {ratings:,} ratings")
    rig.registry.activate(1)


def _visit_and_rate(rig: CouponRig, visits: list[int], only_recommended: bool) -> None:
    source, target, feedback = rig.topic(), rig.topic(), rig.topic()
    with (
        rig.worker("needrate", source, target),
        rig.running(
            "monitor", NAME, "--output-topic", target, "--feedback-topic", feedback
        ) as judge,
        closing(Consumer(rig.where | {"group.id": "unused"})) as consumer,
    ):
        judge.wait_until(lambda: "Assigned partitions" in judge.output(), "the monitor", 120)
        consumer.assign([TopicPartition(target, number, 0) for number in range(PARTITIONS)])
        for start in range(0, len(visits), _VISITS_AT_ONCE):
            some, ratings = visits[start : start + _VISITS_AT_ONCE], []
            rig.fill(source, (record(at, rig.profiles[at]) for at in some))
            for message in consumer.consume(len(some), 60):
                answer = orjson.loads(message.value())
                (prediction,) = answer["predictions"]
                if prediction["decision"] == "recommend" or not only_recommended:
                    given = rig.ratings[int(answer["event_id"].removeprefix("e-"))]
                    rating = {"product": prediction["product"], "rating": given}
                    ratings.append((message.key(), orjson.dumps(rating)))
            rig.fill(feedback, ratings)
            if (deployment := rig.registry.deployment()) and not deployment.running:
                break
        judge.stop()


def cost(rig: CouponRig) -> None:
    source, rollouts = rig.topic(rig.events(BACKLOG)), Rollouts(rig.registry)
    twin = Model(rig.model.document.model_copy(update={"recommend_at": 0.51}))
    candidate = rig.registry.publish(twin, activate=False)
    rig.throughput("needrate", source, BACKLOG)  # Warms the broker.
    rates = defaultdict(list)
    for _ in range(5):
        for name, share in {"worker, shadow": None, "worker, 50% split": 0.5}.items():
            rollouts.start(candidate, share)
            rates[name].append(rig.throughput("needrate", source, BACKLOG))
            rollouts.stop("aborted")
        rates["worker"].append(rig.throughput("needrate", source, BACKLOG))
        rollouts.start(candidate, 0.5)
        rates["monitor, 50% split"].append(_monitor_rate(rig, source))
        rollouts.stop("aborted")
    click.echo("\nThroughput under a rollout")
    compare(rates, "worker")


def _monitor_rate(rig: CouponRig, source: str) -> float:
    """On one worker's output, in which every prediction enrols a new customer."""

    def counted(child: Child) -> Iterator[int]:
        while child.process.poll() is None:
            yield int(rig.registry.client.hget(rig.registry.keys.rollout.counts, "events") or 0)
            time.sleep(0.2)
        raise click.ClickException(child.output())

    target = rig.topic()
    with rig.worker("needrate", source, target) as worker:
        next(size for size in rig.sizes(target, worker) if size >= BACKLOG)
    with rig.running("monitor", NAME, "--output-topic", target, "--group", f"m-{target}") as child:
        events_a_second = rate(counted(child), BACKLOG)
    rig.delete(target)
    return events_a_second


PARTS = {part.__name__: part for part in (judged, cost)}


@click.command(help=__doc__)
@data_folder
@click.argument("parts", nargs=-1, type=click.Choice(list(PARTS)))
def main(folder: Path, parts: tuple[str, ...]) -> None:
    with rigged(folder) as rig:
        for part in parts or PARTS:
            PARTS[part](rig)


if __name__ == "__main__":
    main()
