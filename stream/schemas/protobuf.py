"""From Protobuf's bytes, in Confluent's framing, to the JSON that says the same."""

from base64 import b64decode
from collections.abc import Callable
from contextlib import suppress
from decimal import Decimal
from functools import cache
from typing import Any

import msgspec
from google.protobuf import json_format, message_factory
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message import DecodeError, Message
from google.protobuf.unknown_fields import UnknownFieldSet

from needrate.events.decoding.paths import WHOLE_EVENT, at

from .client import OwnPaths, Schema
from .exact_decimals import VARIABLE_SCALE, exact, from_unscaled
from .message_indexes import names_at, read_indexes
from .protobuf_updates import UpdateFields, give_presence
from .protoc import compile_into, lists_map_entries, messages_in

_OWN_NAME = "registered.proto"


def _unscaled(fields: dict[str, Any]) -> object:
    return from_unscaled(b64decode(fields.get("value", "")), int(fields.get("scale", 0)))


def _time_of_day(fields: dict[str, Any]) -> str:
    clock = ":".join(f"{fields.get(name, 0):02}" for name in ("hours", "minutes", "seconds"))
    return f"{clock}.{fields['nanos']:09}" if fields.get("nanos") else clock


_SCALARS: dict[str, Callable[[dict[str, Any]], object]] = {
    "confluent.type.Decimal": _unscaled,
    "google.type.Decimal": lambda fields: exact(Decimal(fields.get("value") or 0)),
    "google.type.Date": lambda fields: "{:04}-{:02}-{:02}".format(
        *(fields.get(name, 0) for name in ("year", "month", "day"))
    ),
    "google.type.TimeOfDay": _time_of_day,
}
"""Messages that stand for one value."""


def reader(
    schema: Schema, own_paths: OwnPaths, of_updates: bool = False
) -> Callable[[bytes], bytes]:
    """In an event, a field that is not on the wire is zero. In an update, it is unchanged."""
    files: dict[str, FileDescriptorProto] = {}
    compile_into(_OWN_NAME, schema, files)
    pool = DescriptorPool()
    for file in files.values():
        pool.Add(give_presence(file) if of_updates else file)
    scalar_names = {VARIABLE_SCALE, *(name.rpartition(".")[2] for name in _SCALARS)}
    has_scalars = any(
        kind.name in scalar_names for f in files.values() for kind in messages_in(f.message_type)
    )
    root, updates = files[_OWN_NAME], UpdateFields()

    @cache
    def classes_at(indexes: tuple[int, ...]) -> list[Any]:
        names = names_at(root.message_type, indexes, lists_map_entries(schema))
        kinds = [pool.FindMessageTypeByName(f"{root.package}.{n}".lstrip(".")) for n in names]
        if not kinds:
            raise ValueError(f"its schema has no message at the indexes {list(indexes)}")
        return list(map(message_factory.GetMessageClass, kinds))

    def to_json(body: bytes) -> bytes:
        indexes, start = read_indexes(body)
        message = _first_to_fit(classes_at(indexes), body[start:])
        if of_updates:
            updates.complete(message)
        fields = json_format.MessageToDict(
            message,
            always_print_fields_with_no_presence=not of_updates,
            preserving_proto_field_name=True,
            descriptor_pool=pool,
        )
        if not of_updates:
            _drop_unset(message, fields, own_paths)
        return msgspec.json.encode(
            _with_scalars(message.DESCRIPTOR, fields) if has_scalars else fields
        )

    return to_json


def _first_to_fit(classes: list[Any], content: bytes) -> Any:
    for kind in classes if len(classes) > 1 else ():
        with suppress(DecodeError):
            if not len(UnknownFieldSet(message := kind.FromString(content))):
                return message
    return classes[0].FromString(content)


def _drop_unset(message: Any, fields: dict[str, Any], own_paths: OwnPaths) -> None:
    """A zero is no customer, product or `top`. It may be a rating, but not in a purchase."""
    unset = {path for paths in own_paths.values() for path in paths if _is_unset(message, path)}
    paid = (at(fields, path) for path in own_paths.get("value", set()) - unset)
    if all(one is None for one in paid):
        unset -= own_paths.get("rating", set())
    for path in unset - own_paths.get("value", set()):
        outer, _, name = path.rpartition(".")
        if isinstance(holder := at(fields, outer or WHOLE_EVENT), dict):
            holder.pop(name, None)


def _is_unset(message: Any, path: str) -> bool:
    """Only a field that is neither `optional` nor a message can be so, and yet be printed."""
    step, _, rest = path.partition(".")
    if not (field := message.DESCRIPTOR.fields_by_name.get(step)):
        return False
    value = getattr(message, step)
    if rest:
        return isinstance(value, Message) and _is_unset(value, rest)
    return not field.has_presence and not value


def _with_scalars(kind: Any, value: Any) -> Any:
    if kind is None or kind.file.package == "google.protobuf":
        return value
    if isinstance(value, list):
        return [_with_scalars(kind, item) for item in value]
    if convert := _SCALARS.get(kind.full_name):
        return convert(value)
    if kind.name == VARIABLE_SCALE and set(kind.fields_by_name) == {"scale", "value"}:
        return _unscaled(value)
    if kind.GetOptions().map_entry:
        of_values = kind.fields_by_name["value"].message_type
        return {name: _with_scalars(of_values, inner) for name, inner in value.items()}
    kinds = {field.name: field.message_type for field in kind.fields}
    return {name: _with_scalars(kinds.get(name), inner) for name, inner in value.items()}
