"""What the status says of tests and processes, from counts that are put in Redis."""

import pytest

from needrate.common.errors import NeedrateError
from needrate.events.placements import Placements
from needrate.registry.rollouts import Rollouts
from needrate.rollout.verdict import Step
from needrate.stream.monitor.plain_words import finding
from needrate.stream.monitor.standings import rollouts
from needrate.stream.monitor.status import status
from needrate.stream.monitor.troubles import expect_monitor
from support import arms, grocer, paper
from support.arms import arm
from support.heartbeats import beat


@pytest.fixture
def shop(registry):
    registry.publish(grocer.model())
    registry.publish(grocer.model(seed=1), activate=False)
    beat(registry, "worker"), beat(registry, "monitor")
    return Rollouts(registry)


@pytest.mark.parametrize(
    ("candidate", "headline", "is_trouble"),
    [
        (arm(converted=1500, spending=21.3), "Version 2 earns 29% less a customer (2", True),
        (arm(converted=1250, spending=34), "Version 2 gets 17% fewer customers to order", True),
        (arm(converted=2000), "Version 2 earns 33% more a customer (", False),
        (arm(converted=1510), "It is too early to tell whether version 2 earns more than", False),
        (arm(customers=5000), "The test of version 2 against version 1 is broken", True),
    ],
)
def test_the_headline_is_about_money_whatever_judges(
    shop, registry, candidate, headline, is_trouble
):
    shop.start(2, 0.5, "clicks")
    arms.store(registry, registry.keys.rollout, arm(converted=1500), candidate | {"clickers": 900})
    current = status(registry)
    assert finding(current.rollout).headline.startswith(headline)
    assert bool(current.troubles) == is_trouble


def test_orders_without_values_are_told_as_orders(shop, registry):
    shop.hold_out(0.05, "bestsellers")
    arms.store(registry, registry.keys.holdout, *(arm(converted=n, spending=0) for n in (800, 400)))
    current = status(registry)
    assert finding(current.holdout).headline.startswith(
        "needrate gets 50% fewer customers to order"
    )
    assert current.troubles == [
        "The holdout proves that needrate sells less than the bestsellers list does"
    ]
    with pytest.raises(NeedrateError, match="has a holdout"):
        shop.hold_out(0.1, "trending")
    shop.end_holdout()
    assert status(registry).holdout.arms["control"].converted == 800
    assert not status(registry).troubles


def test_a_pause_a_late_worker_and_a_dead_monitor_are_troubles(shop, registry):
    def troubles():
        return " ".join(status(registry).troubles)

    assert shop.take(shop.start(2, 0.5).id, Step("paused", "Why.")) and "is paused" in troubles()
    shop.stop("aborted")
    beat(registry, "worker", lag=50_000, rate=1000)
    assert not troubles()
    beat(registry, "worker", lag=300_000, rate=1000)
    assert "300,000 events behind, or about 5 minutes" in troubles()
    registry.client.hdel(registry.keys.processes, "monitor")
    assert "No monitor" not in troubles()
    assert expect_monitor(registry) and "No monitor" in troubles()


def test_each_rollout_is_told_by_how_it_ended(registry):
    for variant in range(3):
        registry.publish(paper.model(variant), activate=not variant)
    shop = Rollouts(registry)
    shop.start(2, None), shop.ramp(0.1), shop.stop("promoted")
    shop.start(3, 0.1), shop.stop("promoted"), registry.rollback()
    assert [each.ending for each in rollouts(registry)] == ["rolled back", "promoted", "passed"]
    with pytest.raises(NeedrateError, match="does not know what sells"):
        shop.start(2, 0.1, baseline="bestsellers")


def test_placements_are_tested_and_promoted_like_a_version(shop, registry):
    def placements(top, name="home"):
        return Placements.parse(f"[{name}]\ntop = {top}", "test")

    versions = registry.placements
    assert [versions.store(placements(n), activate=n == 1) for n in (1, 2)] == [1, 2]
    with pytest.raises(NeedrateError, match='lacks the placement "home"'):
        shop.start(1, 0.5, rules=versions.store(placements(1, "other"), activate=False))
    shop.start(1, 0.5, rules=2)
    with pytest.raises(NeedrateError, match="is being tested"):
        versions.store(placements(9))
    assert versions.live().version == 1
    shop.stop("promoted")
    assert (versions.live().version, registry.find(None).version) == (2, 1)
    assert (versions.rollback(), versions.store(placements(9))) == (1, 4)
