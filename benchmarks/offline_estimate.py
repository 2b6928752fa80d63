"""The offline estimate, against the truth that a synthetic shop knows."""

from needrate.tables.table import Table
from needrate.trainer.dataset.sources import Tables
from needrate.trainer.evaluation.off_policy import off_policy, propensities_in
from needrate.trainer.evaluation.outcomes import Outcomes
from needrate.trainer.training import train

from .changing_shop import SETTINGS, Shop
from .simulated_loop import EXPLORE, SimulatedLoop


def estimated(seed: int, days: int = 2) -> tuple[bool, float]:
    """Whether the interval holds the truth for a model of other tastes, and how wide it is."""
    loop = SimulatedLoop(shop := Shop(seed), EXPLORE)
    other = train(Shop(seed + 10**6).table().take(list(range(1500))), SETTINGS, measure=False)
    for _ in range(days):
        loop.day()
    ratings = Table.from_dicts("collected ratings", loop.collected)
    found = off_policy(Outcomes.on(other, Tables(ratings), None), propensities_in(ratings))
    assert found
    return found.low <= shop.worth(other) <= found.high, found.high - found.low
