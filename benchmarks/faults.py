"""Streams synthetic visits through random faults, then checks every input against the outputs.

python -m benchmarks.faults [--seed N]... [--mishaps] [--exactly-once]
"""

import random
import sys
import threading
import time
from collections import defaultdict
from typing import Any

import click

from needrate.stream.monitor.status import describe_outcomes, rating_outcomes

from .mishaps import MISHAPS
from .system import FAULTS, running
from .traffic import Traffic


def run(
    seed: int, events: int, rate: int, brokers: int, workers: int, mishaps: bool, exactly_once: bool
) -> bool:
    chance, took = random.Random(seed), defaultdict(list)
    kinds = [*FAULTS, *(MISHAPS if mishaps else ())]
    with running(brokers, workers, ("--exactly-once",) * exactly_once) as system:
        if mishaps:
            system.start_monitor()
            system.monitor.wait_until(lambda: "Assigned" in system.monitor.output(), "the monitor")
        traffic = Traffic(system, events, rate)
        (feeding := threading.Thread(target=traffic.feed, daemon=True)).start()
        deck: list[str] = []
        while feeding.is_alive() or not took.keys() >= FAULTS.keys():
            deck = deck or chance.sample(kinds, len(kinds))
            time.sleep(chance.uniform(0, 3))
            system.check_workers()
            if (kind := deck.pop()) in FAULTS:
                took[kind].append(FAULTS[kind](system, chance))
            elif traffic.sent < events - 40 * rate:  # Most show only while events flow.
                system.wait_until_shared()
                took[kind].append(MISHAPS[kind](system, traffic, chance))
            click.echo(f"{traffic.sent:,} sent; {kind.partition(',')[0]}", err=True)
        with traffic.settled():
            counts, outcomes = traffic.audit(), rating_outcomes(system.registry)
    outcome = ", ".join(f"{count:,} {name}" for name, count in counts.items())
    click.echo(f"Seed {seed}: of {events:,} events, {outcome}")
    if mishaps:
        click.echo(f"  of {traffic.ratings:,} ratings, {describe_outcomes(outcomes)}")
    for kind in filter(took.get, kinds):
        click.echo(f"  {len(took[kind]):3} × {kind.format(max(took[kind]))}")
    counted = sum(outcomes.values()) - outcomes["lost"], outcomes["malformed"]
    failures = counts["lost"] + counts["out of order"] + counts["repeated"] * exactly_once
    return not failures and counted == (traffic.ratings, traffic.bad_ratings)


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--seed", "seeds", type=int, multiple=True, default=(1, 2, 3))
@click.option("--events", default=1_000_000)
@click.option("--rate", default=5000, help="Events a second.")
@click.option("--brokers", default=3, help="Each topic has as many replicas.")
@click.option("--workers", type=click.IntRange(min=2), default=3)
@click.option("--mishaps", is_flag=True, help="Add a monitor, ratings and an operator's mishaps.")
@click.option("--exactly-once", is_flag=True)
def main(seeds: tuple[int, ...], **chosen: Any) -> None:
    passed = [run(seed, **chosen) for seed in seeds]
    sys.exit(0 if all(passed) else 1)


if __name__ == "__main__":
    main()
