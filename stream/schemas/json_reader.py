"""Records of JSON Schema, which are JSON already but for Debezium's decimals."""

from base64 import b64decode
from collections.abc import Callable
from decimal import Decimal
from typing import Any

import msgspec

from .client import Schema
from .exact_decimals import VARIABLE_SCALE, from_unscaled

_decode = msgspec.json.Decoder(float_hook=Decimal).decode
_encode = msgspec.json.Encoder(decimal_format="number").encode


def reader(schema: Schema) -> Callable[[bytes], bytes]:
    if VARIABLE_SCALE not in schema.text:
        return bytes
    return lambda body: _encode(_with_decimals(_decode(body)))


def _with_decimals(value: Any) -> Any:
    match value:
        case {"scale": int(scale), "value": str(unscaled)} if len(value) == 2:
            return from_unscaled(b64decode(unscaled, validate=True), scale)
        case dict():
            return {name: _with_decimals(inner) for name, inner in value.items()}
        case list():
            return list(map(_with_decimals, value))
    return value
