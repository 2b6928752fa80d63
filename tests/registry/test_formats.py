"""What an earlier needrate stored still opens."""

import json
import shutil
from pathlib import Path

import msgspec

from needrate.registry.cache import Cache
from needrate.registry.rollouts import Rollouts
from needrate.rollout.counts import Counts
from needrate.rollout.customer_record import Customer
from needrate.scoring.batch import Deployed
from needrate.store.catalogue_follower import CatalogueFollower
from needrate.store.customers import CustomerStore
from needrate.store.facts import Fact
from needrate.store.products import ProductStore
from needrate.stream.monitor.status import status
from needrate.stream.monitor.tally import Tally
from support import shop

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

    store = Tally(registry, registry.keys.rollout)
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


def restore_records(registry, sample):
    for key, value in json.loads((SAMPLES / sample).read_text()).items():
        key = key.replace("NAME", registry.name)
        if isinstance(value, str):
            registry.client.set(key, bytes.fromhex(value))
        else:
            registry.client.hset(key, mapping={n: bytes.fromhex(one) for n, one in value.items()})


def test_the_stores_records_with_activity(registry):
    restore_records(registry, "redis-1-activity.json")
    assert CustomerStore(registry).facts("c-42") == [
        Fact(1000, 1, "attribute", "age", 34, 9),
        Fact(2000, 0, "purchase", "b2", None, 0, key=77),
        Fact(4000, 4, "purchase", "b2", None, 7, "o-1"),
        Fact(5000, 5, "rating", "b2", "5", 7),
        Fact(6000, 6, "return", "b2", None, 7, "o-1"),
        Fact(8000, 8, "dislike", "b4", None, 7),
        Fact(3000, 3, "cart", "b2", None, 7),
        Fact(7000, 7, "view", "b3", None, 7, key=12),
    ]


def test_the_stores_records_in_layout_1(registry):
    restore_records(registry, "redis-1-store.json")
    customers = CustomerStore(registry)
    assert list(customers.record("c-42").facts()) == [
        Fact(1000, 1, "attribute", "age", 34),
        Fact(3000, 3, "purchase", "b2"),
        Fact(2000, 2, "rating", "b1", "5"),
    ]
    assert customers.forgotten(["c-42", "gone"]) == {"gone": 4000}
    assert ProductStore(registry).records(["p1"])["p1"].attributes == {"price": 999}


def test_the_cached_catalogue_of_format_1(registry):
    follower = CatalogueFollower(registry, SAMPLES / "cache-1.products")
    catalogue = follower.current(Deployed("shop", 1, shop.model(3))).model.catalogue
    assert list(catalogue.columns["price"]) == ["0", "999", "2"]
