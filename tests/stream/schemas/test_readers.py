"""Protobuf schemas as text, which is how Confluent's own registry gives them."""

import json

import pytest

from needrate.scoring.decoding.mapping import FIELDS, FieldMapping
from needrate.stream.schemas import protobuf
from needrate.stream.schemas.client import Schema, UnusableSchema

PRICE = """syntax = "proto3"; import "confluent/type/decimal.proto";
    message Price { confluent.type.Decimal amount = 1; }"""
ORDER = """syntax = "proto3"; import "../price.proto";
    import "confluent/meta.proto";
    import "google/type/decimal.proto";
    message Order { map<string, Price> prices = 1;
                    bool paid = 2 [(confluent.field_meta) = {doc: "a"}];
                    google.type.Decimal tax = 3; }"""


def test_references_built_in_types_and_decimals_are_read():
    schema = Schema(
        "PROTOBUF", ORDER.replace("../", ""), {"price.proto": Schema("PROTOBUF", PRICE, {})}
    )
    amount = bytes.fromhex("0a02 fb1e 1802")  # -1250, with a scale of 2.
    entry = b"\x0a\x01a\x12\x08\x0a\x06" + amount
    body = b"\0\x0a\x0d" + entry + b"\x1a\x05\x0a\x030.2"
    wanted = {"prices": {"a": {"amount": -12.5}}, "paid": False, "tax": 0.2}
    assert json.loads(protobuf.reader(schema, {})(body)) == wanted


def test_an_import_that_is_no_reference_is_named():
    with pytest.raises(UnusableSchema, match=r"imports .\.\./price.proto., which is not among"):
        protobuf.reader(Schema("PROTOBUF", ORDER, {}), {})


@pytest.mark.parametrize(
    ("body", "wanted"),
    [
        ("", {"stars": 0, "value": 0}),
        ("2005", {"value": 5}),
        ("0807 1003 2800", {"customer_id": 7, "stars": 3, "value": 0, "product": 0}),
    ],
    ids=["nothing", "a purchase", "a rating"],
)
def test_an_unset_field_is_zero_but_no_id_top_or_rating_of_a_purchase(body, wanted):
    text = """syntax = "proto3"; message Event { int32 customer_id = 1; int32 stars = 2;
        int32 top = 3; int32 value = 4; optional int32 product = 5; repeated string products = 6;
        int32 age = 7; }"""
    mapping = FieldMapping({"rating": ["stars"]})
    paths = {name: mapping.whole_paths(name) for name in FIELDS}
    read = protobuf.reader(Schema("PROTOBUF", text, {}), paths)
    assert json.loads(read(bytes.fromhex("00" + body))) == wanted | {"age": 0}
