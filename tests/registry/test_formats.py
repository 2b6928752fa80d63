"""What an earlier needrate stored still opens."""

import json
import shutil
from pathlib import Path

import msgspec

from needrate.registry.cache import Cache
from needrate.registry.rollouts import Rollouts
from needrate.rollout.counts import Counts
from needrate.rollout.customers import Customer
from needrate.stream.monitor.count_store import CountStore
from needrate.stream.monitor.status import status

SAMPLES = Path(__file__).parent.parent / "samples"


def restore(registry, sample):
    for suffix, (kind, value) in json.loads((SAMPLES / sample).read_text()).items():
        key = f"needrate:1:{{{registry.name}}}:{suffix}"
        if kind == "hash":
            registry.client.hset(key, mapping=value)
        elif kind == "list":
            registry.client.rpush(key, *value)
        else:
            (registry.client.zadd if kind == "zset" else registry.client.set)(key, value)


def test_redis_layout_1(registry):
    restore(registry, "redis-1.json")
    assert [registry.load(version).digest for version in registry.versions()] == [
        version.digest for version in registry.versions()
    ]
    assert [change.action for change in registry.history()][-2:] == ["publish", "start"]
    current = status(registry)
    assert (current.live.figures.customers, current.live.figures.ratings) == (2, 1)
    assert (current.rollout.state, current.rollout.verdict) == ("running", "better")

    store = CountStore(registry, registry.keys.rollout)
    customers = [name.decode() for name in registry.client.hkeys(registry.keys.rollout.customers)]
    snapshot, recounted = store.read(customers), Counts()
    for record in snapshot.records.values():
        recounted.update(msgspec.json.decode(record, type=Customer).counts({"good"}, 10**9))
    assert (snapshot.scope_id, len(customers)) == (current.rollout.id, 100)
    assert recounted == Counts({name: snapshot.counts[name] for name in recounted})
    assert store.intervals()[-1].interval == current.rollout.interval
    Rollouts(registry).stop("promoted")
    assert registry.rollback() == 1


def test_cache_format_1(tmp_path):
    cache = Cache(tmp_path, "redis:6379/0", "laptops")
    shutil.copy(SAMPLES / "cache-1.json", tmp_path / "laptops-ed8c077cbdc4deda.json")
    assert cache.load().version == 7
    cache.path.write_text(cache.path.read_text().replace("0.31", "0.32"))
    assert cache.load() is None
