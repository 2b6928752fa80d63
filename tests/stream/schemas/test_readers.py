"""Protobuf schemas as text, which is how Confluent's own registry gives them."""

import json

import pytest

from needrate.events.decoding.mapping import FIELDS, FieldMapping
from needrate.stream.schemas import protobuf
from needrate.stream.schemas.client import Schema, UnusableSchema
from needrate.stream.schemas.exact_decimals import json_reader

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


def source(messages, *imports):
    lines = "".join(f'import "{name}.proto";\n' for name in imports)
    return Schema("PROTOBUF", f'syntax = "proto3";\n{lines}{messages}', {})


def read(schema, body, *options):
    return json.loads(protobuf.reader(schema, {}, *options)(bytes.fromhex(body)))


def test_connects_and_debeziums_messages_are_single_values():
    schema = source(
        """message Row { VariableScaleDecimal price = 1; google.type.Date day = 2;
            confluent.type.Decimal whole = 3; google.type.TimeOfDay at = 4;
            message VariableScaleDecimal { int32 scale = 1; bytes value = 2; } }""",
        *("google/type/date", "google/type/timeofday", "confluent/types/decimal"),
    )
    body = "00 0a06 0802 120203e7  1207 08ef0f 1003 1801  1a03 0a0107  2202 0809"
    wanted = {"price": 9.99, "day": "2031-03-01", "whole": 7, "at": "09:00:00"}
    assert read(schema, body) == read(schema, body, True) == wanted


def test_debeziums_decimal_is_a_number_in_json_schema_too():
    schema = Schema("JSON", '{"title": "io.debezium.data.VariableScaleDecimal"}', {})
    body = b'{"after":{"price":{"scale":2,"value":"A+c="},"weight":0.10000000000000000001}}'
    wanted = b'{"after":{"price":9.99,"weight":0.10000000000000000001}}'
    assert json_reader(schema)(body) == wanted


NESTED = "message A { int32 a = 1; } message B { int32 b = 1; } message C { int32 c = 2; }"
SPELT_OUT = """repeated TagsEntry tags = 1;
    message TagsEntry { option map_entry = true; string key = 1; string value = 2; }"""


@pytest.mark.parametrize(
    ("tags", "body", "wanted"),
    [
        ("map<string, string> tags = 1;", "04 0000 0807", {"a": 7}),
        ("map<string, string> tags = 1;", "04 0002 0807", {"b": 7}),
        ("map<string, string> tags = 1;", "04 0004 0807", {"b": 7}),
        ("map<string, string> tags = 1;", "04 0006 1007", {"c": 7}),
        (SPELT_OUT, "04 0002 0807", {"a": 7}),
        (SPELT_OUT, "00 0a06 0a016b 120176", {"tags": {"k": "v"}}),
    ],
    ids=["Java's A", "Java's B", "Python's B", "Python's C", "older Java's A", "older Java's map"],
)
def test_a_map_does_not_shift_the_messages_after_it(tags, body, wanted):
    assert read(source(f"message Outer {{ {tags} {NESTED} }}"), body) == wanted


PRODUCT = source(
    """message Product { int32 price = 1; bool available = 2; optional int32 stock = 3;
        google.protobuf.BoolValue listed = 4; repeated string genres = 5; Size size = 6;
        message Size { int32 pages = 1; string cover = 2; } }
    message Change { Product before = 1; Product after = 2; string op = 3; int64 ts_ms = 4; }""",
    "google/protobuf/wrappers",
)


@pytest.mark.parametrize(
    ("body", "wanted"),
    [
        ("0809", {"price": 9}),
        ("3202 0864", {"size": {"pages": 100}}),
        ("1800", {"stock": 0}),
        ("2200", {"listed": False}),
        ("1000", {"available": False}),
    ],
    ids=["a price", "a nested field", "an optional 0", "a wrapped false", "a written false"],
)
def test_an_update_has_only_what_is_on_the_wire(body, wanted, caplog):
    assert read(PRODUCT, "00" + body, True) == wanted
    (warning,) = caplog.messages
    assert "`optional`" in warning and "stock" not in warning
    assert ("Product.available" in warning) == ("available" not in wanted)


def test_a_value_that_debeziums_row_had_before_has_become_zero(caplog):
    change = read(PRODUCT, "0202 0a04 0809 1001 1202 0809", True)
    assert change["after"] == {"price": 9, "available": False} and not caplog.messages
