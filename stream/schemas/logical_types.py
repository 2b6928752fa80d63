"""What the logical types of Avro, Kafka Connect and Debezium mean, as JSON values."""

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

from .exact_decimals import VARIABLE_SCALE, from_unscaled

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


def converter(kind: dict[str, Any]) -> Convert | None:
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
