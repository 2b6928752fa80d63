"""Decimals, as JSON that keeps every digit."""

from base64 import b64decode
from collections.abc import Callable
from decimal import Decimal
from typing import Any

import msgspec

from .client import Schema

VARIABLE_SCALE = "VariableScaleDecimal"
"""Debezium's record of `scale` and `value`, for a numeric column that declares no scale."""

_MOST_DIGITS = 20_000
_LONGEST_INTEGER = 300

_decode = msgspec.json.Decoder(float_hook=Decimal).decode
_encode = msgspec.json.Encoder(decimal_format="number").encode


def from_unscaled(unscaled: bytes, scale: int) -> int | float | str:
    """`unscaled` is in two's complement, as Java's BigInteger writes it.

    >>> from_unscaled(bytes.fromhex("fb1e"), 2), from_unscaled(bytes([5]), -2)
    (-12.5, 500)
    """
    if max(len(unscaled), abs(scale)) > _MOST_DIGITS:
        raise ValueError(f"a decimal has over {_MOST_DIGITS:,} digits")
    sign, digits, _ = Decimal(int.from_bytes(unscaled, signed=True)).as_tuple()
    return exact(Decimal((sign, digits, -scale)))


def exact(number: Decimal) -> int | float | str:
    """JSON's readers round a fraction to 64 bits, so one that would lose by that becomes text.

    >>> [exact(Decimal(text)) for text in ("7.00", "0.10", "0.1000000000000000001")]
    [7, 0.1, '0.1000000000000000001']
    """
    if abs(number.adjusted()) > _MOST_DIGITS:
        raise ValueError(f"a decimal has over {_MOST_DIGITS:,} digits")
    if number == number.to_integral_value() and number.adjusted() < _LONGEST_INTEGER:
        return int(number)
    return float(number) if Decimal(repr(float(number))) == number else format(number, "f")


def json_reader(schema: Schema) -> Callable[[bytes], bytes]:
    """Records of JSON Schema are JSON already, but for Debezium's decimals."""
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
