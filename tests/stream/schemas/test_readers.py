"""Protobuf schemas as text, which is how Confluent's own registry gives them."""

import json

import pytest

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
    assert json.loads(protobuf.reader(schema)(body)) == wanted


def test_an_import_that_is_no_reference_is_named():
    with pytest.raises(UnusableSchema, match=r"imports .\.\./price.proto., which is not among"):
        protobuf.reader(Schema("PROTOBUF", ORDER, {}))
