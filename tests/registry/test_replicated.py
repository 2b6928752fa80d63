"""Sentinel and Cluster, through the loss of the primary that holds a model."""

import signal
from contextlib import suppress
from dataclasses import replace
from urllib.parse import urlsplit

import pytest

from benchmarks.replicated import as_cluster, behind_sentinels, client_of
from needrate.models import NeedrateError
from needrate.registry.redis_client import PrimaryPool, RedisUnavailable
from needrate.registry.registry import Registry
from needrate.store.customers import CustomerStore
from needrate.store.roster import Share, ids_of, stored_digests
from support import paper
from support.mishaps import assert_recovers
from support.pipeline import Pipeline, ids, says, wait_for
from support.store import post


def holder(replicated, registry):
    port = registry.client.connection_pool.locate()[1]
    return next(node for node in replicated.nodes if node.port == port)


@pytest.mark.parametrize(
    ("setup", "how"), [(behind_sentinels, signal.SIGSTOP), (as_cluster, signal.SIGKILL)]
)
def test_work_goes_on_through_a_failover(servers, tmp_path, setup, how):
    def remembered(count):
        with suppress(RedisUnavailable):
            return all(one.attributes for one in store.recall(customers[:count]).values())

    with (
        setup(tmp_path) as replicated,
        Pipeline(replace(servers, redis=replicated.url), tmp_path) as pipeline,
    ):
        registry, customers = pipeline.registry, [f"c-{number}" for number in range(60)]
        store = CustomerStore(registry)
        registry.publish(paper.model())
        worker = pipeline.start("--remember")
        monitor = pipeline.start("--remember", command="monitor", wait_for="Remembering")
        updates = [b'{"customer_id": "%b", "Age": "M"}' % one.encode() for one in customers]
        pipeline.produce(updates[:30], pipeline.customers)
        wait_for(lambda: remembered(30))
        assert all(
            client_of(node).keys("*:customer:*")
            for node in replicated.nodes[: 1 + len(replicated.nodes) // 3]
        )
        assert registry.client.exists(f"needrate:1:{{{pipeline.name}}}:deployment")

        with pipeline.steady_feed():
            (lost := holder(replicated, registry)).child.process.send_signal(how)
            pipeline.produce(updates[30:], pipeline.customers)
            wait_for(lambda: holder(replicated, registry) is not lost and remembered(60))
        with stored_digests(registry, Share()) as (_, digests):
            assert sorted(ids_of(registry, list(digests))) == sorted(customers)
        assert pipeline.run("publish", f"{pipeline.name}@1", "copy").returncode == 0
        registry.publish(paper.model(1))
        says(worker, "@2 (")
        assert set(ids(pipeline.drained())) == set(range(pipeline.sent))
        wait_for(
            lambda: "Age" not in post(worker, "/predict", {"customer_id": "c-59"})[1]["unknown"]
        )
        assert_recovers(worker), assert_recovers(monitor)
        if setup is as_cluster:
            says(monitor, "customers' topics are read again")
        with pytest.raises(NeedrateError, match="copy"):
            Registry(replicated.url, "cpy").find(None)


def test_redis_py_opens_each_connection_through_the_pool(servers, monkeypatch):
    """The pool overrides a private method, which a new redis-py may stop calling."""
    primary = "127.0.0.1", urlsplit(servers.redis).port
    monkeypatch.setattr(PrimaryPool, "locate", lambda _: primary)
    client = Registry(f"redis+sentinel://127.0.0.1:{primary[1]}/shop", "shop").client
    assert client.ping()
    assert [opened.getpeername() for opened in client.connection_pool.sockets] == [primary]


@pytest.mark.parametrize(
    "url", ["redis+sentinel://:hush@host:1", "redis+clutser://host", "redis+cluster://:hush@host:x"]
)
def test_a_wrong_url_is_a_message_with_no_password(url):
    with pytest.raises(NeedrateError, match="not a valid URL") as refusal:
        Registry(url, "shop")
    assert "hush" not in str(refusal.value)


@pytest.mark.servers
def test_a_plain_url_for_a_sentinel_is_told_what_to_write(tmp_path):
    with behind_sentinels(tmp_path) as replicated:
        first = replicated.url.replace("+sentinel", "").partition(",")[0]
        with pytest.raises(NeedrateError, match=r"seems to be a sentinel; write redis\+sentinel"):
            Registry(first, "shop").find(None)
