"""Judges synthetic rollouts by heavy-tailed order values: python -m benchmarks.value"""

from collections import Counter
from dataclasses import dataclass

import click
import numpy as np
from joblib import Parallel, delayed

from needrate.rollout.counts import Counts, buyer_counts
from needrate.rollout.verdict import decide

_BUYING_SHARE = 0.05
_ORDERS = {
    "log-normal": lambda random, count: random.lognormal(3.5, 1.2, count),
    "Pareto": lambda random, count: 20 * (1 + random.pareto(1.3, count)),
}
"""The second has no finite variance."""


@dataclass(frozen=True)
class Scenario:
    orders: str
    more_buyers: float = 0
    larger_orders: float = 0


def run(scenario: Scenario, seed: int, customers: int, looks: int = 200) -> tuple[str, int]:
    """The first outcome that would end the rollout, and how many customers an arm had by then."""
    random, counts = np.random.default_rng(seed), Counts()
    gains = {"control": (0, 0), "candidate": (scenario.more_buyers, scenario.larger_orders)}
    for _ in range(looks):
        for arm, (more, larger) in gains.items():
            counts[f"{arm}:customers"] += (new := customers // looks)
            buyers = random.binomial(new, _BUYING_SHARE * (1 + more))
            for total in (_ORDERS[scenario.orders](random, buyers) * (1 + larger)).tolist():
                counts.update({f"{arm}:{name}": n for name, n in buyer_counts(total).items()})
        if (outcome := decide(counts, "value", in_shadow=False).outcome) in ("better", "worse"):
            return outcome, counts["control:customers"]
    return "undecided", customers


@click.command(help=__doc__)
@click.option("--runs", default=300, show_default=True)
def main(runs: int) -> None:
    for orders in _ORDERS:
        for scenario in Scenario(orders), Scenario(orders, 0.1), Scenario(orders, 0, 0.1):
            ends = Parallel(-1)(delayed(run)(scenario, seed, 400_000) for seed in range(runs))
            click.echo(scenario)
            for size in 100_000, 200_000, 400_000:
                ended = Counter(outcome for outcome, customers in ends if customers <= size)
                shares = (f"{ended[end] / runs:6.1%} {end}" for end in ("better", "worse"))
                click.echo(f"  by {size:,} an arm: {', '.join(shares)}")


if __name__ == "__main__":
    main()
