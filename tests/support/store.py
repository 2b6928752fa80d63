"""Looks into the store, and feeds it through Kafka."""

import json

from needrate.scoring.batch import Deployed
from needrate.store.catalogue_follower import with_stored_products
from needrate.store.progress import Progress
from needrate.store.records import Record, activity_in
from needrate.tables.reader import read_table
from support import books
from support.pipeline import fetch, wait_for

_READERS = {b"string": "GET", b"hash": "HGETALL", b"set": "SMEMBERS"}


def everything(client, pattern="*"):
    def value(key):
        kind = client.type(key)
        if kind in (b"list", b"zset"):
            return client.lrange(key, 0, -1) if kind == b"list" else client.zrange(key, 0, -1)
        return kind in _READERS and client.execute_command(_READERS[kind], key)

    return {key: value(key) for key in client.scan_iter(pattern, 10_000)}


def holds(client, text):
    """Whether any key, field or value has it."""
    return text in repr(everything(client))


def stored(registry):
    """Every record, without the model's name."""
    prefix = registry.keys.customer_prefix
    customers = everything(registry.client, prefix + "*")
    return (
        {key[len(prefix) :]: record for key, record in customers.items()},
        registry.client.hgetall(registry.keys.products),
        registry.client.hgetall(registry.keys.forgotten),
    )


def on_sale(registry):
    """Of the bookshop, as a worker would see it."""
    model = with_stored_products(registry, Deployed("shop", 1, books.model())).model
    catalogue = model.catalogue
    return {name for at, name in enumerate(catalogue.ids) if catalogue.available[at]}


def post(worker, path, body, **options):
    status, text = fetch(worker, path, json.dumps(body).encode(), **options)
    return status, json.loads(text)


def update(pipeline, topic, key, body, **record):
    value = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
    pipeline.produce([value], topic, key=key and key.encode(), **record)


def counted(registry, **wanted):
    """Waits until the monitor has read this much."""
    wait_for(lambda: all(Progress(registry).counts()[name] == n for name, n in wanted.items()))


def collected(path, without=("customer_id", "rated_at")):
    """The rows that `collect` wrote. Each must have the columns that are left out here."""
    rows = read_table(path).to_dicts()
    assert all(row.pop(name) for row in rows for name in without)
    return rows


def history(stored):
    """Of a record or a remembered customer: by product, its rating or None."""
    activity = activity_in(stored) if isinstance(stored, Record) else stored.activity
    rated = {
        name: rating
        for name, rating in zip(activity.products, activity.ratings, strict=True)
        if rating
    }
    return dict.fromkeys(activity.products) | rated
