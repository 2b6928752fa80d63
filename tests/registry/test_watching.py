import asyncio

from needrate.registry.cache import Cache
from needrate.registry.watcher import Watcher
from support import paper
from support.pipeline import wait_for


def test_a_watcher_follows_a_change_that_no_message_announced(registry, tmp_path):
    registry.publish(paper.model(0))
    first = registry.client.get(registry.keys.deployment)
    registry.publish(paper.model(1))
    watcher = Watcher(registry, Cache(tmp_path, registry.address, registry.name), lambda: None)

    async def follow():
        watching = asyncio.create_task(watcher.run())
        await asyncio.to_thread(wait_for, lambda: watcher.deployed)
        assert watcher.deployed.version == 2
        registry.client.set(registry.keys.deployment, first)
        await asyncio.to_thread(wait_for, lambda: watcher.deployed.version == 1)
        watching.cancel()

    asyncio.run(follow())
