"""Protobuf updates, from their topic to the store."""

import json

from needrate.store.products import ProductStore, listing_of
from support import books
from support.pipeline import says
from support.store import counted, update
from support.web import serving

SCHEMA = """syntax = "proto3"; import "google/protobuf/wrappers.proto";
    message Plain { double price = 1; bool available = 2; }
    message Optional { optional double price = 1; optional bool available = 2; }
    message Wrapped { google.protobuf.BoolValue available = 2; }"""
PLAIN, OPTIONAL, WRAPPED, PRICE = "00", "0202", "0204", "09 0000000000002340"


def on_sale(pipeline, bodies, env=None, **counts):
    """Each product's price and availability, after an update that follows one in JSON."""
    pipeline.registry.publish(books.model(), force=True)
    found = json.dumps({"schemaType": "PROTOBUF", "schema": SCHEMA}).encode()
    with serving(lambda *_: (200, found)) as url:
        env = {"NEEDRATE_SCHEMA_REGISTRY": url} | (env or {})
        pipeline.start("--remember", command="monitor", wait_for="Remembering", env=env)
        for product, body in bodies.items():
            update(pipeline, pipeline.products, product, {"price": 5, "available": True})
            update(pipeline, pipeline.products, product, bytes.fromhex(f"0000000001 {body}"))
        counted(pipeline.registry, **counts)
    records = ProductStore(pipeline.registry).records(list(bodies)).values()
    return [(each.attributes["price"], listing_of(each).available) for each in records]


def test_an_update_changes_only_what_it_sets_and_can_say_sold_out(pipeline):
    bodies = {
        "b0": PLAIN + PRICE,
        "b1": OPTIONAL + PRICE,
        "b2": OPTIONAL + "1000",
        "b3": WRAPPED + "1200",
        "b4": PLAIN,
    }
    found = on_sale(pipeline, bodies, product_updates=9, rejected=1)
    assert found == [(9.5, True), (9.5, True), (5, False), (5, False), (5, True)]
    says(pipeline.workers[0], "An update leaves out Plain.")


def test_in_a_whole_row_what_is_left_out_is_zero(pipeline):
    env = {"NEEDRATE_SCHEMA_REGISTRY_WHOLE_ROWS": "true"}
    assert on_sale(pipeline, {"b0": PLAIN + PRICE}, env, product_updates=2) == [(9.5, False)]
