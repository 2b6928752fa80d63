"""From Avro's bytes to the JSON that says the same."""

from collections.abc import Callable
from typing import Any

import fastavro
import msgspec
import numpy as np
from fastavro.read import LOGICAL_READERS

from .avro_values import read_for
from .client import Schema

_to_json = msgspec.json.Encoder(decimal_format="number").encode

# Widened to 64 bits, a price of 22.99 would be 22.9899998, and miss an expert's range.
LOGICAL_READERS["float-shortest"] = lambda value, *_: float(str(np.float32(value)))
LOGICAL_READERS["string-json"] = lambda text, *_: msgspec.json.decode(text)


def reader(schema: Schema) -> Callable[[bytes], bytes]:
    named: dict[str, Any] = {}
    read = read_for(_parsed(schema, named), named)

    def to_json(body: bytes) -> bytes:
        value, end = read(body, 0)
        if end != len(body):
            raise ValueError("bytes are left over" if end < len(body) else "it is cut short")
        return _to_json(value)

    return to_json


def _parsed(schema: Schema, named: dict[str, Any]) -> Any:
    for name, reference in schema.references.items():
        if name not in named:
            _parsed(reference, named)
    return fastavro.parse_schema(_with_short_floats(msgspec.json.decode(schema.text)), named)


def _with_short_floats(kind: Any) -> Any:
    if isinstance(kind, list):
        return list(map(_with_short_floats, kind))
    if kind == "float":
        return {"type": "float", "logicalType": "shortest"}
    if not isinstance(kind, dict):
        return kind
    if kind.get("type") == "float" and "name" not in kind:
        return kind | {"logicalType": "shortest"}
    inner = kind.keys() & {"type", "items", "values", "fields"}
    return kind | {name: _with_short_floats(kind[name]) for name in inner}
