"""From Avro's bytes to the JSON that says the same."""

import json
from collections.abc import Callable
from io import BytesIO
from typing import Any

import fastavro
import msgspec
from fastavro import _read_py
from fastavro.read import LOGICAL_READERS

from .client import Schema
from .logical_types import converter

_PRIMITIVES = {"null", "boolean", "int", "long", "float", "double", "bytes", "string"}
_TYPES = _PRIMITIVES | {"record", "error", "enum", "array", "map", "fixed"}
_NEEDED = {"type", "name", "namespace", "size"}


def _converted(value: Any, kind: Any, _: Any) -> Any:
    return kind["convert"](value)


LOGICAL_READERS.update({f"{name}-needrate": _converted for name in _TYPES})


def reader(schema: Schema) -> Callable[[bytes], bytes]:
    parser = _Parser()
    # Only in a record does fastavro keep the named types that other schemas define.
    field = {"name": "value", "type": parser.prepare(schema)}
    holder = {"type": "record", "name": "_NeedrateHolder", "fields": [field]}
    parsed = fastavro.parse_schema(holder, parser.named)
    # The compiled reader has no limit on depth, so one record could overflow the stack.
    read: Any = _read_py.schemaless_reader if parser.is_recursive else fastavro.schemaless_reader

    def to_json(body: bytes) -> bytes:
        held: Any = read(stream := BytesIO(body), parsed, None)
        if stream.tell() < len(body):
            raise ValueError("bytes are left over")
        return msgspec.json.encode(held["value"])

    return to_json


class _Parser:
    """Keeps only what decides how bytes are read.

    Defaults play no part in that, and fastavro refuses many that Java accepts.
    """

    def __init__(self) -> None:
        self.named: dict[str, Any] = {}
        self.is_recursive = False

    def prepare(self, schema: Schema) -> Any:
        for name, reference in schema.references.items():
            if name not in self.named:
                fastavro.parse_schema(self.prepare(reference), self.named)
        return self._plain(json.loads(schema.text), ())

    def _plain(self, kind: Any, enclosing: tuple[str, ...]) -> Any:
        if isinstance(kind, list):
            return [self._plain(branch, enclosing) for branch in kind]
        if isinstance(kind, str):
            if kind in _PRIMITIVES:
                return self._plain({"type": kind}, enclosing)
            self.is_recursive |= kind.rpartition(".")[2] in enclosing
            return kind
        if not isinstance(kind["type"], str) or kind["type"] not in _TYPES:
            return self._plain(kind["type"], enclosing)
        plain, convert = {name: kind[name] for name in _NEEDED & kind.keys()}, converter(kind)
        match kind["type"]:
            case "record" | "error":
                enclosing += (kind["name"].rpartition(".")[2],)
                plain["fields"] = [
                    {"name": field["name"], "type": self._plain(field["type"], enclosing)}
                    for field in kind["fields"]
                ]
            case "array" | "map":
                inner = "items" if kind["type"] == "array" else "values"
                plain[inner] = self._plain(kind[inner], enclosing)
            case "enum":  # Java allows the letters of any alphabet, and fastavro only ASCII.
                symbols = {f"_{number}": name for number, name in enumerate(kind["symbols"])}
                plain["symbols"], convert = list(symbols), symbols.__getitem__
        if convert:
            return plain | {"logicalType": "needrate", "convert": convert}
        return kind["type"] if kind["type"] in _PRIMITIVES else plain
