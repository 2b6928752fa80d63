"""All that keeps the status from saying that all is well. Each kind gives the gravest first."""

import math
from collections.abc import Iterator, Sequence
from typing import get_args

from needrate.common.troubles import Kind
from needrate.registry.documents import Version
from needrate.registry.redis_client import translated_errors
from needrate.registry.registry import Registry
from needrate.rollout.counts import Counts
from needrate.rollout.measures import FEWEST_IN_AN_ARM
from needrate.stream.health.heartbeats import Process, write_refusal

from .earnings import ListTotals, ShopTotals, read_earnings
from .standings import HoldoutStatus, RolloutStatus, has_satisfaction
from .tally import Tally

_LATE_SECONDS = 120
_SLOWEST_RATE = 5
"""An idle process has no rate, and would otherwise be late with its first event."""
_FAR_BELOW = 0.2
_FAR_WORSE_BRIER = 0.2
_STANDARD_ERRORS = 3
_FEWEST_UNJOINED = 500


def expect_monitor(registry: Registry) -> bool:
    """From now on it is a trouble if none runs. False if Redis takes no writes."""
    if write_refusal(registry):
        return False
    with translated_errors(registry.client):
        return bool(registry.client.set(registry.keys.monitored, 1))


def of_processes(
    registry: Registry, processes: Sequence[Process], needs_monitor: bool
) -> Iterator[str]:
    roles = {process.role for process in processes}
    yield from filter(None, [write_refusal(registry)])
    if "worker" not in roles:
        yield f"No worker is running; start `needrate serve {registry.name}`"
    for kind in get_args(Kind):
        troubled = (process for process in processes if kind in process.troubles)
        yield from (f"A {process.role} says: {process.troubles[kind]}" for process in troubled)
    for process in processes:
        if (seconds := process.lag / max(process.rate, _SLOWEST_RATE)) >= _LATE_SECONDS:
            pace = f", or about {seconds / 60:,.0f} minutes at its pace" * (process.rate >= 1)
            yield (
                f"A {process.role} is {process.lag:,} events behind{pace}; if that lasts, start"
                f" more {process.role}s"
            )
    with translated_errors(registry.client):
        if "monitor" not in roles and (
            needs_monitor or registry.client.get(registry.keys.monitored)
        ):
            yield f"No monitor is running; start `needrate monitor {registry.name}`"


def of_tests(name: str, rollout: RolloutStatus | None, held: HoldoutStatus | None) -> Iterator[str]:
    if rollout and rollout.state == "paused":
        yield (
            f"The rollout of version {rollout.versions['candidate']} is paused. {rollout.cause}"
            f" Once that is mended, run `needrate rollout resume {name}`"
        )
    elif rollout and rollout.state == "running":
        tried = f"version {rollout.versions['candidate']}"
        tried = f"rules version {rollout.rules}" if rollout.rules else tried
        is_shown = rollout.share is not None
        if rollout.verdict in ("failing", "broken"):
            yield f"Rollout {rollout.id}: {rollout.explanation}"
        elif is_shown and (rollout.lost_earnings or rollout.verdict == "worse"):
            harm = rollout.lost_earnings.partition(":")[0] or "it is worse"
            yield (
                f"Some customers still get {tried}, though it is proven that {harm}; end that with"
                f" `needrate rollout abort {name}`"
            )
    if held and not held.ended and held.is_uneven:
        yield "The holdout's two groups differ in size, so it proves nothing; look for dead letters"
    elif held and not held.ended and held.lost_earnings:
        yield f"The holdout proves that needrate sells less than the {held.baseline} list does"


def of_results(registry: Registry, live: Version) -> Iterator[str]:
    deployment = registry.deployment()
    rollout = deployment and deployment.running
    keys, arm = (registry.keys.rollout, "control") if rollout else (registry.keys.live, "live")
    if live.has_ratings and not (rollout and rollout.baseline):
        for shortfall in _below_training(Tally(registry, keys).read().counts, arm, live):
            yield (
                f"Version {live.version} does far worse than in training: {shortfall}. Check that"
                " ratings mean what they did, and retrain"
            )
            break
    earnings = read_earnings(registry, days=2)
    lists, shop = ListTotals.of(earnings.rows), ShopTotals.of(earnings.shop)
    if min(lists.lists, shop.unjoined) >= _FEWEST_UNJOINED and not lists.clicks:
        yield (
            "Since yesterday no view or order has followed any list; check that the lists are"
            " shown, and that visits and feedback have the same customer and product ids"
        )


def _below_training(counts: Counts, arm: str, live: Version) -> Iterator[str]:
    """By customers' own means, so that no one of them can raise it."""
    if counts[f"{arm}:raters"] < FEWEST_IN_AN_ARM:
        return
    if has_satisfaction(live):
        net = counts.satisfaction_of_raters(arm)
        glad, error = (1 + net.mean) / 2, math.sqrt(net.variance_of_mean) / 2
        usual = float(live.ratings.satisfying() @ live.ratings.base_rates)
        if usual - glad > max(min(_FAR_BELOW, usual / 2), _STANDARD_ERRORS * error):
            yield f"{glad:.0%} of its ratings are good, against {usual:.0%}"
    if live.held_back:
        brier = counts.brier(arm)
        error = math.sqrt(brier.variance_of_mean)
        if brier.mean - live.held_back.brier > max(_FAR_WORSE_BRIER, _STANDARD_ERRORS * error):
            yield f"its Brier score is {brier.mean:.2f}, against {live.held_back.brier:.2f}"
