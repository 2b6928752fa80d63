"""Reads the few Avro types that make up most of an event, and leaves all others to fastavro.

fastavro works out each field's type anew for every record, which takes as long as scoring it.
"""

import struct
from collections.abc import Callable
from io import BytesIO
from typing import Any

import fastavro

Read = Callable[[bytes, int], tuple[Any, int]]
"""Gives the value at a position, and the position after it. In a cut body, that is past the end."""


def read_for(kind: Any, named: dict[str, Any]) -> Read:
    """`kind` and `named` are as fastavro has parsed them."""
    reads = dict(_PRIMITIVES)

    def build(kind: Any) -> Read:
        if isinstance(kind, list):
            return _Union(enumerate(map(build, kind)))
        if isinstance(kind, str):
            return reads.get(kind) or (build if kind in named else other)(named.get(kind, kind))
        if kind["type"] == "record":
            reads[kind["name"]] = other(kind["name"])  # For its own fields that refer to it.
            reads[kind["name"]] = _record([(f["name"], build(f["type"])) for f in kind["fields"]])
            return reads[kind["name"]]
        if kind["type"] == "enum":
            return _Union(enumerate(map(_constant, kind["symbols"])))
        # Java's generator writes {"type": "string", "avro.java.string": "String"}.
        is_plain = kind["type"] in reads and "logicalType" not in kind
        return reads[kind["type"]] if is_plain else other(kind)

    def other(kind: Any) -> Read:
        holder = {
            "type": "record",
            "name": "NeedrateValue",
            "fields": [{"name": "v", "type": kind}],
        }
        return _by_fastavro(fastavro.parse_schema(holder, dict(named)))

    return build(kind)


def _long(body: bytes, at: int) -> tuple[int, int]:
    """A zigzag varint."""
    number = shift = 0
    while (byte := body[at]) > 0x7F:
        number, shift, at = number | (byte & 0x7F) << shift, shift + 7, at + 1
        if shift > 63:
            raise ValueError("a number has no end")
    number |= byte << shift
    return (number >> 1) ^ -(number & 1), at + 1


def _string(body: bytes, at: int) -> tuple[str, int]:
    size, at = _long(body, at)
    if size < 0:
        raise ValueError("a length is negative")
    return body[at : at + size].decode(), at + size


def _double(body: bytes, at: int) -> tuple[float, int]:
    return struct.unpack_from("<d", body, at)[0], at + 8


def _constant(value: object) -> Read:
    return lambda _, at: (value, at)


class _Union(dict[int, Read]):
    """Its branches, by number."""

    def __call__(self, body: bytes, at: int) -> tuple[Any, int]:
        number, at = _long(body, at)
        return self[number](body, at)


def _record(fields: list[tuple[str, Read]]) -> Read:
    """A call costs more than a short string or a small number, so those are read in place."""
    steps = [(name, one, one if isinstance(one, _Union) else None) for name, one in fields]

    def read(body: bytes, at: int) -> tuple[Any, int]:
        value: dict[str, Any] = {}
        for name, read_field, branches in steps:
            if branches and body[at] < 0x80:
                read_field = branches[_SMALL[body[at]]]
                at += 1
            if read_field is _string and (size := _SIZES[body[at]]):
                start = at + 1
                at += size
                value[name] = body[start:at].decode()
            elif read_field is _long and body[at] < 0x80:
                value[name] = _SMALL[body[at]]
                at += 1
            else:
                value[name], at = read_field(body, at)
        return value, at

    return read


def _by_fastavro(holder: Any) -> Read:
    def read(body: bytes, at: int) -> tuple[Any, int]:
        (stream := BytesIO(body)).seek(at)
        held: Any = fastavro.schemaless_reader(stream, holder, None)
        return held["v"], stream.tell()

    return read


_SMALL = [_long(bytes([byte]), 0)[0] for byte in range(0x80)]
_SIZES = [max(length + 1, 0) for length in _SMALL] + [0] * 0x80
"""By a string's first byte, how many it takes in all, or 0 if that byte does not say."""
_PRIMITIVES: dict[str, Read] = {
    "null": _constant(None),
    "boolean": lambda body, at: (bool(body[at]), at + 1),
    "int": _long,
    "long": _long,
    "double": _double,
    "string": _string,
}
