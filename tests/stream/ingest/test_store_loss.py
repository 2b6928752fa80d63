"""A Redis that is wiped, or that evicts, must not pass for a healthy store."""

import json
from dataclasses import replace

import pytest

from needrate.sandbox.servers import RedisServer
from needrate.store.customers import CustomerStore
from needrate.stream.kafka.producer import now_ms
from needrate.tables.writer import write_table
from support import books
from support.pipeline import Pipeline, fetch, metrics, says, wait_for
from support.store import counted, history, holds, on_sale, post, update

TABLES = "ratings.csv", "--customer-table=customers.csv", "--product-table=products.csv"


@pytest.fixture
def shop(servers, tmp_path):
    """With a Redis of its own."""
    for name, table in books.TABLES.items():
        write_table(tmp_path / f"{name}.csv", list(table.columns), table.to_dicts())
    with (
        RedisServer(tmp_path / "redis") as redis,
        Pipeline(replace(servers, redis=redis.url), tmp_path) as pipeline,
    ):
        pipeline.registry.publish(books.model())
        yield pipeline


def load(shop, *arguments):
    return shop.run("load", shop.name, *arguments, cwd=shop.folder)


def monitor(shop):
    return shop.start("--remember", command="monitor", wait_for="Remembering from")


def wipe(shop):
    shop.registry.client.flushall()
    shop.registry.publish(books.model())


def ask(worker):
    answer = post(worker, "/predict", {"customer_id": "c1-7", "top": 100})[1]
    return [listed["product"] for listed in answer["predictions"]], answer.get("degraded", False)


def test_after_a_wipe_nothing_is_green_and_nothing_sold_out_returns_until_all_is_loaded(shop):
    load(shop, *TABLES)
    watcher, worker = monitor(shop), shop.start("--remember")
    sold_out = ask(worker)[0][0]
    update(shop, shop.products, sold_out, {"available": False})
    wait_for(lambda: sold_out not in ask(worker)[0])
    before = ask(worker)
    watcher.stop()

    wipe(shop)
    wait_for(lambda: fetch(worker, "/readyz/stream")[0] == 503, 30)
    worker.stop()
    worker = shop.start("--remember", wait_for="has lost the store")
    wait_for(lambda: fetch(worker, "/readyz")[0] == 200)
    listed, is_degraded = ask(worker)
    assert is_degraded and sold_out not in listed
    update(shop, shop.input, "c1-7", {"event_id": "waited", "top": 100})

    elsewhere = f"--cache-dir={shop.folder / 'empty'}", "--group=another-" + shop.name
    newcomer = shop.start("--remember", *elsewhere, wait_for="has lost the store")
    assert fetch(newcomer, "/readyz")[0] == 503
    monitor(shop)
    assert "--product-table FILE" in load(shop, TABLES[2], "--partial").stderr
    assert "--customer-table FILE" in load(shop, TABLES[0], TABLES[2]).stderr
    assert "has lost the store" in shop.run("rollout", "status", shop.name).stdout
    load(shop, TABLES[1])
    for each in worker, newcomer:
        wait_for(lambda: fetch(each, "/readyz/stream")[0] == 200 and ask(each) == before)  # noqa: B023
    records = shop.read(until=lambda got: any(b'"waited"' in record.value for record in got))
    waited = json.loads(next(record.value for record in records if b'"waited"' in record.value))
    assert [listed["product"] for listed in waited["predictions"]] == before[0]


def test_after_a_wipe_an_update_that_a_dated_table_had_replaced_stays_replaced(shop):
    watcher, table = monitor(shop), "--product-table=stock.csv"
    update(shop, shop.products, "b1", {"stock": 4}, timestamp_ms=now_ms() - 60_000)
    counted(shop.registry, product_updates=1)
    rows = "".join(f"b{number},{int(number != 1)}\n" for number in range(240))
    (shop.folder / "stock.csv").write_text("book,stock\n" + rows)
    load(shop, table, "--as-of=10s")
    ledger = f"needrate.{shop.name}.ledger"
    shop.read(ledger, lambda got: b"had:products as of" in [record.key for record in got])
    watcher.stop()
    wipe(shop)
    load(shop, table)
    monitor(shop)
    counted(shop.registry, product_updates=1)
    wait_for(lambda: "lost the store" not in load(shop, table).stderr)
    assert "b1" not in on_sale(shop.registry)


def test_a_shop_may_go_on_without_what_was_lost(shop):
    load(shop, *TABLES)
    wipe(shop)
    worker = shop.start("--remember", wait_for="has lost the store")
    assert load(shop, "--accept-loss").returncode == 0
    wait_for(lambda: fetch(worker, "/readyz/stream")[0] == 200 and not ask(worker)[1])


def test_a_forgotten_customer_stays_so_through_a_wipe_a_replay_and_an_old_export(shop):
    watcher, customers = monitor(shop), CustomerStore(shop.registry)
    for customer in "c1-7", "c1-8", "stays":
        update(shop, shop.customers, customer, {"email": f"{customer}@example.com"})
        rating = {"product": "b1", "rating": 5}
        update(shop, shop.feedback, customer, rating, timestamp_ms=now_ms() + 3_000_000)
    counted(shop.registry, customer_updates=3, ratings=3)
    assert shop.run("customer", "forget", shop.name, "c1-7").returncode == 0
    assert (b"c1-7", None) in [(record.key, record.value) for record in shop.read(shop.customers)]
    update(shop, shop.customers, "c1-8", None)
    counted(shop.registry, customer_tombstones=2)
    watcher.stop()

    # As if retention had deleted the tombstones, but not yet the ratings.
    shop.admin(lambda client: client.delete_topics([shop.customers]))
    wipe(shop)
    assert "as they were forgotten: 2" in load(shop, *TABLES).stderr
    wipe(shop)
    monitor(shop)
    counted(shop.registry, ratings=3)
    assert history(customers.record("stays")) == {"b1": "5"}
    assert not customers.record("c1-7").activity and not holds(shop.registry.client, "c1-7")
    update(shop, shop.feedback, "c1-7", {"product": "b2", "rating": 4})
    wait_for(lambda: history(customers.record("c1-7")) == {"b2": "4"})


def test_forget_fails_if_it_can_leave_no_tombstone(shop):
    done = shop.run("customer", "forget", shop.name, "c1-7", env={"NEEDRATE_KAFKA": ""})
    assert done.returncode == 1 and "NEEDRATE_KAFKA is not set" in done.stderr


def test_an_evicting_redis_is_refused_and_one_that_starts_to_evict_is_reported(shop):
    load(shop, *TABLES)
    client, worker = shop.registry.client, shop.start("--remember")
    client.config_set("maxmemory-policy", "volatile-lru")
    refusal = "has maxmemory-policy volatile-lru, so it deletes customers"
    done = load(shop, *TABLES)
    assert done.returncode == 1 and refusal in done.stderr
    for command in "serve", "monitor":
        assert shop.start("--remember", command=command, wait_for=refusal).process.wait() == 1
    says(worker, refusal)
    client.config_set("maxmemory", client.info()["used_memory"] - 50_000)
    says(worker, "has evicted keys")
    assert metrics(worker)["trouble loss"] == metrics(worker)["trouble redis"] == 1

    client.config_set("maxmemory", 0, "maxmemory-policy", "allkeys-lfu")
    assert "deletes models" in shop.run("publish", f"{shop.name}@1", "other").stderr
