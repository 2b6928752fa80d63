"""Judges synthetic rollouts with the monitor's verdict: python -m benchmarks.simulation"""

from collections import Counter
from dataclasses import dataclass

import click
import numpy as np
from joblib import Parallel, delayed

from needrate.rollout.counts import UNIT, Counts
from needrate.rollout.measures import Measure
from needrate.rollout.verdict import decide

_MOST_RATINGS = 5


@dataclass(frozen=True)
class Arm:
    """The share of customers who rate, and the share of ratings that are satisfied."""

    rating: float
    satisfied: float


@dataclass(frozen=True)
class Scenario:
    control: Arm
    candidate: Arm
    customers: int
    measure: Measure = "satisfaction"
    in_shadow: bool = False


USUAL = Arm(0.5, 0.7)
SCENARIOS = {
    "identical": Scenario(USUAL, USUAL, 50_000),
    "identical, 5% rate": Scenario(Arm(0.05, 0.7), Arm(0.05, 0.7), 50_000),
    "identical, by Brier": Scenario(USUAL, USUAL, 50_000, "brier"),
    "equally good, in shadow": Scenario(USUAL, USUAL, 50_000, "brier", in_shadow=True),
    "65% against 70%": Scenario(USUAL, Arm(0.5, 0.65), 10_000),
    "recommends less": Scenario(Arm(0.63, 0.75), Arm(0.0625, 0.96), 10_000),
}


def run(scenario: Scenario, seed: int, looks: int = 1000) -> str:
    """The first outcome that would end the rollout. `customers` is for each arm."""
    random, total = np.random.default_rng(seed), 2 * scenario.customers
    tried = (random.random(total) < 0.5) & (not scenario.in_shadow)
    control, candidate = scenario.control, scenario.candidate
    rates = random.random(total) < np.where(tried, candidate.rating, control.rating)
    # A customer's ratings share their temper, so they are strongly correlated.
    satisfied = np.where(tried, candidate.satisfied, control.satisfied)
    ratings = random.integers(1, _MOST_RATINGS + 1, total)
    glad = random.binomial(ratings, random.beta(satisfied, 1 - satisfied)) / ratings

    def brier() -> np.ndarray:
        chance = np.clip(random.normal(0.7, 0.1, total), 0, 1)
        return 2 * (glad * (1 - chance) ** 2 + (1 - glad) * chance**2)

    sums = {}
    groups = {"paired": ~tried} if scenario.in_shadow else {"control": ~tried, "candidate": tried}
    values = 2 * glad - 1 if scenario.measure == "satisfaction" else brier()
    values = np.rint((values - brier() * scenario.in_shadow) * rates * UNIT).astype(np.int64)
    for arm, members in groups.items():
        parts = {"customers": 1, "raters": rates, scenario.measure: values}
        for name, part in (parts | {f"{scenario.measure} squared": values**2}).items():
            sums[f"{arm}:{name}"] = np.cumsum(part * members)[total // looks - 1 :: total // looks]
    for totals in np.transpose(list(sums.values())).tolist():
        counts = Counts(dict(zip(sums, totals, strict=True)))
        outcome = decide(counts, scenario.measure, scenario.in_shadow).outcome
        if outcome in ("better", "worse", "broken"):
            return outcome
    return "undecided"


@click.command(help=__doc__)
@click.option("--runs", default=1000, show_default=True)
def main(runs: int) -> None:
    for name, scenario in SCENARIOS.items():
        outcomes = Counter(Parallel(-1)(delayed(run)(scenario, seed) for seed in range(runs)))
        shares = (f"{outcomes[end] / runs:6.1%} {end}" for end in ("better", "worse", "broken"))
        click.echo(f"{name:<24} by {scenario.customers:,} an arm: {', '.join(shares)}")


if __name__ == "__main__":
    main()
