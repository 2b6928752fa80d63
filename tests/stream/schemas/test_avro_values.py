"""fastavro is the reference."""

import json
import random
from io import BytesIO

import fastavro
import pytest
from fastavro.utils import generate_many

from needrate.stream.schemas import avro
from needrate.stream.schemas.avro_values import read_for
from needrate.stream.schemas.client import Schema


def record(name, **fields):
    listed = [{"name": field, "type": kind} for field, kind in fields.items()]
    return {"type": "record", "name": name, "fields": listed}


EVERY_KIND = record(
    "shop.Visit",
    text="string",
    java={"type": "string", "avro.java.string": "String"},
    numbers=record("Numbers", small="int", large="long", ratio="double", flag="boolean"),
    again=["null", "Numbers"],
    listed={"type": "array", "items": "shop.Numbers"},
    level={"type": "enum", "name": "Level", "symbols": ["A", "G"]},
    mixed=["long", "null", "Level", {"type": "map", "values": "bytes"}],
    wide=[{"type": "fixed", "name": f"F{size}", "size": size} for size in range(1, 80)],
    day={"type": "int", "logicalType": "date"},
    before=["null", "Visit"],
)
WITH_NO_NAMESPACE = json.loads(json.dumps(EVERY_KIND).replace("shop.", ""))


def written(schema, value):
    fastavro.schemaless_writer(stream := BytesIO(), schema, value)
    return stream.getvalue()


@pytest.mark.parametrize(
    "schema", [EVERY_KIND, WITH_NO_NAMESPACE, "string", ["null", "long"], "double"]
)
def test_values_are_fastavros(schema):
    random.seed(0)
    parsed = fastavro.parse_schema(schema, named := {})
    read = read_for(parsed, named)
    for value in generate_many(parsed, 200):
        body = written(parsed, value)
        assert read(body, 0) == (fastavro.schemaless_reader(BytesIO(body), parsed), len(body))


def test_a_body_that_is_cut_or_has_a_negative_length_is_refused():
    schema = record("Visit", id="long", note=["null", "string"], city="string")
    value = {"id": -(2**63), "note": "é" * 100, "city": "short"}
    read, body = avro.reader(Schema("AVRO", json.dumps(schema), {})), written(schema, value)
    assert json.loads(read(body)) == value
    for damaged in *(body[:end] for end in range(len(body))), b"\0\0\1", b"\0\1\0", b"\xff" * 20:
        with pytest.raises((ValueError, LookupError)):
            read(damaged)
