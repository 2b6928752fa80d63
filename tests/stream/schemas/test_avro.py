"""Bodies are written by hand, or by fastavro from each type's plain value."""

import json
from io import BytesIO
from uuid import UUID

import fastavro
import pytest

from needrate.stream.schemas import avro
from needrate.stream.schemas.client import Schema

ID = "A1B2C3D4-0000-4000-8000-00000000ABCD"
LONG = 123456789012345678901234567890123456789
VARIABLE_SCALE = {
    "type": "record",
    "name": "VariableScaleDecimal",
    "namespace": "io.debezium.data",
    "fields": [{"name": "scale", "type": "int"}, {"name": "value", "type": "bytes"}],
}


def record(name, **fields):
    listed = [{"name": field, "type": kind} for field, kind in fields.items()]
    return {"type": "record", "name": name, "fields": listed}


def written(kind, value):
    fastavro.schemaless_writer(stream := BytesIO(), kind, value)
    return stream.getvalue()


def read(kind, body, **references):
    others = {name: Schema("AVRO", json.dumps(other), {}) for name, other in references.items()}
    return json.loads(avro.reader(Schema("AVRO", json.dumps(kind), others))(body))


@pytest.mark.parametrize(
    ("kind", "default", "value"),
    [
        ("float", 0, 22.99),
        ({"type": "double"}, 1, 2.5),
        ("float", float("nan"), 1.5),
        ("string", None, "text"),
        ("long", "0", 7),
        ("boolean", "false", True),
        ({"type": "array", "items": "int"}, None, [1]),
        (["null", "string"], "", "text"),
    ],
)
def test_no_default_stops_a_schema(kind, default, value):
    field = {"name": "a", "type": kind, "default": default}
    schema = {"type": "record", "name": "Visit", "fields": [field]}
    assert read(schema, written(kind, value)) == {"a": value}


@pytest.mark.parametrize(
    ("plain", "annotations", "value", "wanted"),
    [
        ("string", {"logicalType": "uuid"}, ID, ID),
        ("string", {"logicalType": "uuid"}, ID.replace("-", ""), ID.replace("-", "")),
        ("string", {"logicalType": "uuid"}, "", ""),
        (16, {"logicalType": "uuid"}, UUID(ID).bytes, ID.lower()),
        (12, {"logicalType": "duration"}, bytes([1, 0, 0, 0] * 3), "P1M1DT0.001S"),
        ("bytes", {"logicalType": "decimal", "scale": 2}, b"\xfb\x1e", -12.5),
        (17, {"logicalType": "decimal", "precision": 9}, LONG.to_bytes(17), LONG),
        (
            "bytes",
            {"logicalType": "decimal", "precision": 39, "scale": 30},
            LONG.to_bytes(17),
            "123456789.012345678901234567890123456789",
        ),
        ("bytes", {"logicalType": "big-decimal"}, b"\x02\x7d\x02", 12.5),
        (
            "bytes",
            {
                "connect.name": "org.apache.kafka.connect.data.Decimal",
                "connect.parameters": {"scale": "1"},
            },
            b"\x7d",
            12.5,
        ),
        ("int", {"connect.name": "io.debezium.time.Date"}, 365, "1971-01-01"),
        ("int", {"logicalType": "date"}, 2**31 - 1, 2**31 - 1),
        ("int", {"logicalType": "time-millis"}, 61_000, "00:01:01"),
        ("long", {"connect.name": "io.debezium.time.MicroTime"}, -1, -1),
        ("long", {"connect.name": "io.debezium.time.Timestamp"}, 1000, "1970-01-01T00:00:01Z"),
        ("long", {"logicalType": "timestamp-micros"}, -1, "1969-12-31T23:59:59.999999Z"),
        ("long", {"logicalType": "timestamp-nanos"}, 1, "1970-01-01T00:00:00.000000001Z"),
        ("long", {"logicalType": "local-timestamp-millis"}, 0, "1970-01-01T00:00:00"),
        ("long", {"logicalType": "timestamp-millis"}, 2**63 - 1, 2**63 - 1),
        ("string", {"logicalType": "decimal", "scale": -1}, "1.50", "1.50"),
    ],
)
def test_a_logical_type_keeps_its_meaning(plain, annotations, value, wanted):
    kind = {"type": plain}
    if isinstance(plain, int):
        kind = {"type": "fixed", "name": "Fixed", "size": plain}
    assert read(record("Visit", a=kind | annotations), written(kind, value)) == {"a": wanted}


def test_debeziums_decimal_is_a_number_wherever_it_is_named():
    again = {"type": "array", "items": ["null", "io.debezium.data.VariableScaleDecimal"]}
    schema = record("Row", price=VARIABLE_SCALE, offers=again)
    value = {"price": {"scale": 2, "value": b"\x03\xe7"}, "offers": [{"scale": -1, "value": b"\2"}]}
    assert read(schema, written(schema, value)) == {"price": 9.99, "offers": [20]}


def test_a_union_of_references_and_symbols_in_any_alphabet_are_read():
    level = {"type": "enum", "name": "Level", "symbols": ["klein", "groß"], "default": "none"}
    references = {"Sale": record("Sale", paid="long"), "Visit": record("Visit", size=level)}
    assert read(["Sale", "Visit"], b"\2\2", **references) == {"size": "groß"}


def test_a_damaged_body_is_refused():
    schema = record("Visit", id="long", note=["null", "string"], city="string")
    value = {"id": -(2**63), "note": "é" * 100, "city": "short"}
    body = written(schema, value)
    assert read(schema, body) == value
    for damaged in *(body[:end] for end in range(len(body))), body + b"\0", b"\0\0\1", b"\0\4\0":
        with pytest.raises((ValueError, LookupError, EOFError)):
            read(schema, damaged)


def test_a_record_that_nests_without_end_is_refused_and_crashes_nothing():
    schema = record("shop.Visit", price="float", before=["null", "Visit"])
    value = {"price": 22.99, "before": {"price": 0.1, "before": None}}
    assert read(schema, written(schema, value)) == value
    with pytest.raises(RecursionError):
        read(schema, b"\0\0\0\0\2" * 200_000)
