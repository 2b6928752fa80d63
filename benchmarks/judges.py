"""Judges synthetic rollouts by clicks and by conversion: python -m benchmarks.judges

Each way in which a person may behave goes once through the monitor's own record of a customer. A
rollout then draws how many people behave in each way.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import product

import click
import numpy as np

from needrate.rollout.attribution import Served
from needrate.rollout.counts import ARMS, Counts
from needrate.rollout.customer_record import Bought, Customer
from needrate.rollout.measures import Measure
from needrate.rollout.verdict import decide

_HOUR = 3_600_000
_KEENNESS = {0.5: 0.8, 3: 0.2}
"""By how many times as likely someone is to click and to order, the share of such people."""
_CLICKING, _ORDERING, _RETURNING = 0.2, 0.05, 0.08
_LOGGING_IN, _SECOND_DEVICE = 0.4, 0.15
_BOT_ORDERS = 4000


@dataclass(frozen=True)
class Scenario:
    measure: Measure
    gain: float = 0
    has_bot: bool = False
    has_logins: bool = False


def _record(arm: str, clicks: bool, orders: int = 0, returns: bool = False) -> Customer:
    customer = Customer(exact_ids=True)
    customer.serve(arm, "a", Served(_HOUR, 0, True, {}))
    if clicks:
        customer.click(arm)
    for number in range(orders + returns):
        kind = "purchase" if number < orders else "return"
        customer.buy(Bought(2 * _HOUR + number, number, 0, kind=kind))
    customer.trim()
    return customer


def _chance(happens: bool, probability: float) -> float:
    return probability if happens else 1 - probability


def _people(scenario: Scenario) -> Iterator[tuple[float, list[Customer]]]:
    """Each kind of person's share, and the records that they leave."""
    logins = {"none": 1.0}
    if scenario.has_logins:
        logins = {
            "none": 1 - _LOGGING_IN,
            "first": _LOGGING_IN - _SECOND_DEVICE,
            "second": _SECOND_DEVICE,
        }
    for arm, keenness, login, *acts in product(ARMS, _KEENNESS, logins, *[(False, True)] * 3):
        clicks, orders, returns = acts
        eagerness = {each: keenness * (1 + scenario.gain * (each == "candidate")) for each in ARMS}
        share = _KEENNESS[keenness] * logins[login] * _chance(returns, _RETURNING * orders) / 2
        share *= _chance(clicks, _CLICKING * eagerness[arm]) * _chance(
            orders, _ORDERING * eagerness[arm]
        )
        record = _record(arm, clicks and login == "none", orders, returns)
        if login != "none":  # They click as a guest, and order once they have logged in.
            record.absorb(_record(arm, clicks))
        if login != "second":
            yield share, [record]
            continue
        for other, clicks_there in product(ARMS, (False, True)):
            there = _chance(clicks_there, _CLICKING * eagerness[other]) / 2
            yield share * there, [record, _record(other, clicks_there)]


def _counts(records: list[Customer]) -> Counter[str]:
    return sum((Counter(record.counts((), _HOUR)) for record in records), Counter())


@cache
def _population(scenario: Scenario) -> tuple[list[str], np.ndarray, np.ndarray, np.ndarray]:
    """The counts' names, each kind of person's share and counts, and the counts at the start."""
    shares, people = zip(*_people(scenario), strict=True)
    bot = _counts([_record("candidate", True, _BOT_ORDERS)] * scenario.has_bot)
    counts = list(map(_counts, people))
    names = sorted({name for each in counts for name in each})
    table = np.array([[each[name] for name in names] for each in (bot, *counts)])
    return names, np.array(shares) / sum(shares), table[1:], table[0]


def run(scenario: Scenario, seed: int, people: int, looks: int = 500) -> tuple[str, int]:
    """The first verdict, and how many people an arm had by then."""
    names, shares, table, start = _population(scenario)
    arrivals = np.random.default_rng(seed).multinomial(2 * people // looks, shares, looks)
    for look, totals in enumerate((start + arrivals.cumsum(axis=0) @ table).tolist(), 1):
        outcome = decide(
            Counts(dict(zip(names, totals, strict=True))), scenario.measure, False
        ).outcome
        if outcome not in ("waiting", "undecided"):
            return outcome, look * people // looks
    return "undecided", people


@click.command(help=__doc__)
@click.option("--runs", default=1000, show_default=True)
def main(runs: int) -> None:
    kinds = {
        "identical": {},
        "identical, with a bot": {"has_bot": True},
        "identical, with logins": {"has_logins": True},
        "10% more": {"gain": 0.1},
        "10% more, with logins": {"gain": 0.1, "has_logins": True},
    }
    for measure, (name, options) in product(("clicks", "conversion"), kinds.items()):
        ends = [run(Scenario(measure, **options), seed, 100_000) for seed in range(runs)]
        wanted = {"better"} if options.get("gain") else {"better", "worse", "guarded", "broken"}
        shares = (
            f"{sum(end in wanted and size <= most for end, size in ends) / runs:6.1%} by {most:,}"
            for most in (10_000, 25_000, 50_000, 100_000)
        )
        click.echo(f"{measure:<11}{name:<24}{', '.join(shares)}")


if __name__ == "__main__":
    main()
