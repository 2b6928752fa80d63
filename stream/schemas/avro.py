"""From Avro's bytes to the JSON that says the same.

The logical types of Avro, Kafka Connect and Debezium keep their meaning.
"""

import json
import struct
from collections.abc import Callable
from datetime import UTC, date, datetime, timedelta
from functools import partial
from io import BytesIO
from typing import Any
from uuid import UUID

import fastavro
import msgspec
import numpy as np
from fastavro import _read_py
from fastavro.read import LOGICAL_READERS

from .client import Schema
from .exact_decimals import VARIABLE_SCALE, from_unscaled

_PRIMITIVES = {"null", "boolean", "int", "long", "float", "double", "bytes", "string"}
_TYPES = _PRIMITIVES | {"record", "error", "enum", "array", "map", "fixed"}
_NEEDED = {"type", "name", "namespace", "size"}

Convert = Callable[[Any], object]

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_DAY_NANOS = 86_400 * 10**9
_UNITS = {"millis": 10**6, "micros": 10**3, "nanos": 1}
_CONNECT_NAMES = {
    "org.apache.kafka.connect.data.Decimal": "decimal",
    "org.apache.kafka.connect.data.Date": "date",
    "org.apache.kafka.connect.data.Time": "time-millis",
    "org.apache.kafka.connect.data.Timestamp": "timestamp-millis",
    "io.debezium.time.Date": "date",
    "io.debezium.time.Time": "time-millis",
    "io.debezium.time.MicroTime": "time-micros",
    "io.debezium.time.NanoTime": "time-nanos",
    "io.debezium.time.Timestamp": "timestamp-millis",
    "io.debezium.time.MicroTimestamp": "timestamp-micros",
    "io.debezium.time.NanoTimestamp": "timestamp-nanos",
}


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
        plain, convert = {name: kind[name] for name in _NEEDED & kind.keys()}, _converter(kind)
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


def _converter(kind: dict[str, Any]) -> Convert | None:
    """None if the plain value will do. Avro says to ignore a logical type that does not fit."""
    logical = str(kind.get("logicalType") or _CONNECT_NAMES.get(str(kind.get("connect.name"))))
    family, _, unit = logical.rpartition("-")
    match kind["type"], logical:
        case "float", _:
            # Widened to 64 bits, a price of 22.99 would be 22.9899998, and miss an expert's range.
            return lambda number: float(str(np.float32(number)))
        case "string", "json":
            return msgspec.json.decode
        case "bytes" | "fixed", "decimal":
            scale = kind.get("scale") or kind.get("connect.parameters", {}).get("scale", 0)
            return partial(from_unscaled, scale=int(scale))
        case "bytes", "big-decimal":
            return _big_decimal
        case "record", _ if _is_variable_scale(kind):
            return lambda parts: from_unscaled(parts["value"], parts["scale"])
        case "fixed", "uuid" if kind["size"] == 16:
            return lambda content: str(UUID(bytes=content))
        case "fixed", "duration" if kind["size"] == 12:
            return _duration
        case "int" | "long", "date":
            return _date
        case "int" | "long", _ if unit in _UNITS and family in _CLOCKS:
            return partial(_CLOCKS[family], _UNITS[unit])
    return None


def _is_variable_scale(kind: dict[str, Any]) -> bool:
    is_named = str(kind.get("connect.name", kind["name"])).endswith(VARIABLE_SCALE)
    return is_named and {field["name"] for field in kind["fields"]} == {"scale", "value"}


def _big_decimal(content: bytes) -> object:
    stream = BytesIO(content)
    parts: list[Any] = [fastavro.schemaless_reader(stream, kind, None) for kind in ("bytes", "int")]
    return from_unscaled(*parts)


def _duration(content: bytes) -> str:
    months, days, milliseconds = struct.unpack("<III", content)
    return f"P{months}M{days}DT{milliseconds // 1000}.{milliseconds % 1000:03}S"


def _date(days: int) -> date | int:
    try:
        return _EPOCH.date() + timedelta(days)
    except OverflowError:  # Such as Postgres's "infinity".
        return days


def _timestamp(zone: str, unit: int, count: int) -> str | int:
    micros, nanos = divmod(count * unit, 1000)
    try:
        moment = (_EPOCH + timedelta(microseconds=micros)).replace(tzinfo=None)
    except OverflowError:
        return count
    if nanos:
        return f"{moment.isoformat(timespec='microseconds')}{nanos:03}{zone}"
    return moment.isoformat() + zone


def _time(unit: int, count: int) -> str | int:
    """MySQL's times can be negative, or longer than a day."""
    is_of_day = 0 <= count * unit < _DAY_NANOS
    return str(_timestamp("", unit, count)).partition("T")[2] if is_of_day else count


_CLOCKS: dict[str, Callable[[int, int], object]] = {
    "timestamp": partial(_timestamp, "Z"),
    "local-timestamp": partial(_timestamp, ""),
    "time": _time,
}
