"""What Debezium puts into a changed row, besides its values."""

from base64 import b64decode, b64encode
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from needrate.common.values import FLAGS, canonical
from needrate.stream.schemas.exact_decimals import from_unscaled

_PLACEHOLDER = "__debezium_unavailable_value"
"""For a large value that has not changed, and that the database's log therefore lacks."""
_PLACEHOLDERS = _PLACEHOLDER, b64encode(_PLACEHOLDER.encode()).decode()
_IN_LISTS = [_PLACEHOLDER], list(map(str, _PLACEHOLDER.encode()))


def is_deletion(message: Mapping[str, Any]) -> bool:
    """
    >>> is_deletion({"__deleted": "true"}), is_deletion({"op": "d", "before": {}, "after": None})
    (True, True)
    """
    if isinstance(payload := message.get("payload"), dict) and "schema" in message:
        return is_deletion(payload)
    if "before" in message and message.get("op") == "d":
        return True
    return FLAGS.get(canonical(message.get("__deleted")), False) or message.get("__op") == "d"


def path_of_row(message: Mapping[str, Any]) -> str:
    """Empty, unless this is Debezium's or Kafka Connect's envelope."""
    if isinstance(payload := message.get("payload"), dict) and "schema" in message:
        return f"payload.{path_of_row(payload)}".rstrip(".")
    return "after" if {"op", "after"} <= message.keys() else ""


def with_numbers(row: Mapping[str, Any]) -> dict[str, Any]:
    """
    >>> with_numbers({"price": {"scale": 2, "value": "A+c="}})
    {'price': 9.99}
    """
    return {name: _number(value) if type(value) is dict else value for name, value in row.items()}


def _number(value: dict[str, Any]) -> object:
    if value.keys() == {"scale", "value"} and type(value["scale"]) is int:
        with suppress(ValueError, TypeError):
            return from_unscaled(b64decode(value["value"], validate=True), value["scale"])
    return value


def changed_columns(row: Mapping[str, object]) -> dict[str, object]:
    return {
        name: value
        for name, value in row.items()
        if value not in _PLACEHOLDERS and value not in _IN_LISTS and _PLACEHOLDER not in name
    }
