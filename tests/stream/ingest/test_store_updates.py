"""What updates from real producers do to the store, on real servers."""

import json

from needrate.store.customers import CustomerStore
from needrate.store.products import ProductStore
from needrate.stream.kafka.producer import now_ms
from support import books
from support.pipeline import wait_for
from support.store import counted, history, on_sale, update

MINUTE = 60_000


def monitor(pipeline, *options):
    pipeline.registry.publish(books.model())
    return pipeline.start("--remember", *options, command="monitor", wait_for="Remembering from")


def test_order_beats_clocks_and_any_spelling_or_word_for_stock_sells_out(pipeline):
    monitor(pipeline)
    registry, now = pipeline.registry, now_ms()
    updates = [
        ("b1", {"available": True}, now + 50 * MINUTE),
        ("b1", {"available": False}, now),
        ("b2", {"price": 5}, now + 50 * MINUTE),
        ("b2", None, now),
        ("b3", {"available": True}, now),
        ("b3", {"available": False}, now - 5000),
        ("b4", None, now),
        ("b4", {"price": 5}, now - 5000),
        ("b5", {"stock": 0}, now),
        ("b5", {"stock": None, "price": {"scale": 10**18, "value": "AQ=="}}, now),
        ("B13", {"available": False}, now),
        ("b900", {"title": "New"}, now),
        ("b901", {"title": "Newer"}, now),
        ("B901", {"stock": 0}, now + 1),
    ]
    for product, body, time in updates:
        update(pipeline, pipeline.products, product, body, timestamp_ms=time)
        if product == "b901":
            counted(registry, product_updates=11)
    for product, stars, time in ("b7", 5, now + 50 * MINUTE), ("B7", 1, now), ("Z1", 2, now):
        rating = {"customer_id": "c", "product": product, "rating": stars}
        update(pipeline, pipeline.feedback, "c", rating, timestamp_ms=time)
    update(pipeline, pipeline.feedback, "c", {"product": "z1", "rating": 4})
    counted(registry, product_updates=12, product_tombstones=2, ratings=4)

    trained = {row["book"] for row in books.TABLES["products"].to_dicts()}
    assert on_sale(registry) == trained - {"b1", "b2", "b3", "b5", "b13"} | {"b900"}
    record = CustomerStore(registry).record("c")
    assert history(record) == {"b7": "1", "Z1": "4"} and max(record.times) <= now_ms()
    counted(registry, future=3, respelled=2, new_products=5)


def test_debeziums_marks_are_no_attributes(pipeline):
    watcher, registry = monitor(pipeline), pipeline.registry
    kept = {"__deleted": "false", "__op": "u"}
    for body in (
        {"title": "Long", "price": 3},
        {"title": "__debezium_unavailable_value", "price": 4},
    ):
        update(pipeline, pipeline.products, "b1", body | kept)
    update(pipeline, pipeline.products, "b2", {"price": 3, "__deleted": "true"})
    update(pipeline, pipeline.products, "b3", {"op": "d", "before": {"price": 3}, "after": None})
    update(pipeline, pipeline.products, "b4", {"op": "u", "before": None, "after": {"stock": 0}})
    for deleted in "false", "true":
        update(pipeline, pipeline.customers, "c", {"age": 30, "__deleted": deleted})
    wait_for(lambda: CustomerStore(registry).forgotten(["c"]))
    counted(registry, product_updates=2, product_tombstones=2, rejected=1)
    assert ProductStore(registry).records(["b1"])["b1"].attributes == {"title": "Long", "price": 4}
    assert {"b1", "b2", "b3"} & on_sale(registry) == {"b1"}
    assert not CustomerStore(registry).record("c").attributes
    assert "add --product-field attributes=after" in watcher.output()


def test_send_keys_updates_from_a_pipe_a_file_or_a_table(pipeline):
    monitor(pipeline)

    def countdown(first):
        stocks = [
            (f"{'bB'[left % 2]}{n}", left)
            for left in range(5, -1, -1)
            for n in range(first, first + 40)
        ]
        return [{"product": product, "stock": left} for product, left in stocks]

    lines = ["".join(json.dumps(row) + "\n" for row in countdown(first)) for first in (0, 40)]
    (pipeline.folder / "stock.jsonl").write_text(lines[1])
    table = "".join(f"{row['product']};{row['stock']}\n" for row in countdown(80))
    (pipeline.folder / "stock.csv").write_text("SKU;stock\n" + table)
    topic, unset = f"--input-topic={pipeline.products}", {"NEEDRATE_PRODUCT_TOPIC": ""}
    for done in (
        pipeline.run("send", "-", topic, stdin=lines[0]),
        pipeline.run("send", "stock.jsonl", topic, cwd=pipeline.folder, env=unset),
        pipeline.run("send", "stock.csv", "--products", "--field=product=sku", cwd=pipeline.folder),
    ):
        assert done.returncode == 0, done.stderr
    keys = [record.key for record in pipeline.read(pipeline.products)]
    assert {key.lower() for key in keys} == {b"b%d" % number for number in range(120)}
    counted(pipeline.registry, product_updates=720)
    assert on_sale(pipeline.registry) == {f"b{number}" for number in range(120, 240)}

    done = pipeline.run("send", "-", topic, stdin='{"sku": "b1", "stock": 0}')
    assert done.returncode == 1 and 'stdin:1 has no "product"' in done.stderr


def test_a_deleted_product_leaves_redis_unless_a_version_lists_it(pipeline):
    monitor(pipeline, "--expire-after=1s")
    client, keys = pipeline.registry.client, pipeline.registry.keys
    for product in "b1", "gone", "stays":
        update(pipeline, pipeline.products, product, {"price": 5})
    for product in "b1", "gone":
        update(pipeline, pipeline.products, product, None)
    counted(pipeline.registry, product_updates=3, product_tombstones=2)
    wait_for(lambda: not client.hexists(keys.products, "gone"), 30)
    assert {*client.hkeys(keys.products)} == {*client.zrange(keys.product_changes, 0, -1)}
    assert {*client.hkeys(keys.products)} == {b"b1", b"stays"}
    assert "b1" not in on_sale(pipeline.registry)
