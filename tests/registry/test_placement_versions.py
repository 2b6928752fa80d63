import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest

from needrate.common.errors import NeedrateError
from needrate.common.troubles import Troubles
from needrate.events.placements import Placements
from needrate.models import Model
from needrate.registry.cache import Cache
from needrate.registry.gate import Gated
from needrate.registry.placement_follower import PlacementFollower
from needrate.registry.rollouts import Rollouts
from needrate.registry.watcher import Watcher
from support import grocer
from support.pipeline import wait_for


def with_top(top):
    return Placements.parse(f"home = {{list = 'bestsellers', top = {top}}}", "rules.toml")


def test_changes_are_versioned_one_after_the_other(registry):
    stored = registry.placements
    with ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(stored.store, map(with_top, range(1, 9)))) == list(range(1, 9))
    assert stored.store(stored.live()) == 8
    assert [stored.rollback(), stored.rollback(), stored.store(with_top(9))] == [7, 6, 9]
    assert stored.rollback() == stored.live().version == 6
    for top in range(1, 101):
        stored.store(with_top(top) if top > 9 else with_top(top + 50))
    assert [version.version for version in stored.versions()] == list(range(10, 110))
    assert [stored.rollback() for _ in range(99)][-1] == 10
    with pytest.raises(NeedrateError, match="no earlier rules"):
        stored.rollback()


def test_a_model_that_breaks_a_placement_is_stopped_or_reported(registry, tmp_path):
    registry.publish(model := grocer.model())
    registry.placements.store(Placements.parse("home.where.sku = {not = 'tea1'}", ""))
    products = model.document.products.model_copy(update={"column": "item"})
    with pytest.raises(Gated, match=r"a placement does not fit it \(`home.where.sku` is no column"):
        registry.publish(Model(model.document.model_copy(update={"products": products})))
    with pytest.raises(NeedrateError, match="can't be tried, because a placement does not fit"):
        Rollouts(registry).start(2, None)
    registry.activate(2)
    troubles, cache = Troubles(), Cache(tmp_path, registry.address, registry.name)
    watcher = Watcher(registry, cache, lambda: None, troubles=troubles)

    def changes():
        assert "Version 2 rejects" in wait_for(troubles.current)["model"]
        registry.placements.store(with_top(2))
        wait_for(lambda: not troubles.current())
        registry.client.delete(registry.keys.rules, registry.keys.rules_versions)
        assert "still serving rules version 2" in wait_for(troubles.current)["model"]
        assert watcher.deployed.placements.by_name["home"].top == 2

    async def follow():
        watching = asyncio.create_task(watcher.run())
        await asyncio.to_thread(changes)
        watching.cancel()

    asyncio.run(follow())
    assert PlacementFollower(registry, cache, Troubles()).current == watcher.deployed.placements
