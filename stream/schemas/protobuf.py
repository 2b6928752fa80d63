"""From Protobuf's bytes, in Confluent's framing, to the JSON that says the same."""

import logging
import time
from base64 import b64decode
from collections.abc import Callable, Iterator, Sequence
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
from .protoc import compile_into, lists_map_entries, messages_in

log = logging.getLogger(__name__)

_ROOT_FILE = "registered.proto"


_PLAIN = "_needrate_plain_"
_STANDARD_PACKAGES = ("google.", "confluent")
_DEBEZIUM_FIELDS = {"before", "after", "op"}
_SECONDS_BETWEEN_WARNINGS = 600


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
    compile_into(_ROOT_FILE, schema, files)
    pool = DescriptorPool()
    for file in files.values():
        pool.Add(_give_presence(file) if of_updates else file)
    scalar_names = {VARIABLE_SCALE, *(name.rpartition(".")[2] for name in _SCALARS)}
    has_scalars = any(
        kind.name in scalar_names for f in files.values() for kind in messages_in(f.message_type)
    )
    root, updates = files[_ROOT_FILE], _UpdateFields()

    @cache
    def classes_at(indexes: tuple[int, ...]) -> list[Any]:
        names = _names_at(root.message_type, indexes, lists_map_entries(schema))
        kinds = [pool.FindMessageTypeByName(f"{root.package}.{n}".lstrip(".")) for n in names]
        if not kinds:
            raise ValueError(f"its schema has no message at the indexes {list(indexes)}")
        return list(map(message_factory.GetMessageClass, kinds))

    def to_json(body: bytes) -> bytes:
        indexes, start = _read_indexes(body)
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
    """A zero is no customer, product or `top`. It is a rating only with no value or kind."""
    unset = {path for paths in own_paths.values() for path in paths if _is_unset(message, path)}
    others = own_paths.get("value", set()) | own_paths.get("kind", set())
    if all(at(fields, path) is None for path in others - unset):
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


def _read_indexes(body: bytes) -> tuple[tuple[int, ...], int]:
    """They are zigzag varints. Also gives where the message starts."""
    numbers: list[int] = []
    end = 0
    while not numbers or len(numbers) <= numbers[0]:
        number = shift = 0
        while True:
            number, shift, end = number | (body[end] & 0x7F) << shift, shift + 7, end + 1
            if body[end - 1] < 0x80:
                break
            if shift > 28:
                raise ValueError("its message index has no end")
        numbers.append(number >> 1)
    return tuple(numbers[1:]) or (0,), end


def _names_at(kinds: Sequence[Any], indexes: Sequence[int], counts_entries: bool) -> Iterator[str]:
    """The messages that may be meant, starting with the one that Confluent's readers would take.

    Protobuf makes a nested message for each map. Confluent's Python serializer counts those, and
    its Java one may not. A registry's text also moves them, so an index can mean several messages.
    """
    index, *inner = indexes
    declared = [kind for kind in kinds if not kind.options.map_entry]
    lowest = max(index - (len(kinds) - len(declared)), 0)
    counted = kinds[index : index + 1] if counts_entries else []
    meant = {kind.name: kind for kind in (*counted, *reversed(declared[lowest : index + 1]))}
    for name, kind in meant.items():
        if inner:
            yield from (f"{name}.{n}" for n in _names_at(kind.nested_type, inner, counts_entries))
        elif not kind.options.map_entry:
            yield name


def _give_presence(file: FileDescriptorProto) -> FileDescriptorProto:
    """Makes each plain field `optional`, so that a zero that some encoder did write counts.

    A plain field is a single value that is not `optional`. Protobuf writes nothing for its zero, so
    a producer that sets it to zero looks like one that leaves it alone.
    """
    if file.syntax == "proto3" and not file.package.startswith(_STANDARD_PACKAGES):
        for kind in messages_in(file.message_type):
            if kind.options.map_entry or kind.name == VARIABLE_SCALE:
                continue
            for field in kind.field:
                is_single = field.label != field.LABEL_REPEATED and field.type != field.TYPE_MESSAGE
                if is_single and not field.HasField("oneof_index"):
                    field.proto3_optional, field.oneof_index = True, len(kind.oneof_decl)
                    kind.oneof_decl.add(name=_PLAIN + field.name)
    return file


class _UpdateFields:
    """For the messages of one schema, which has been through `_give_presence`."""

    def __init__(self) -> None:
        self._quiet_until: dict[str, float] = {}

    def complete(self, update: Any) -> None:
        """Sets the zeros that are sure, and warns of those that may have been meant."""
        # In Debezium's whole rows, a field that had a value and now lacks it has become zero.
        if set(update.DESCRIPTOR.fields_by_name) >= _DEBEZIUM_FIELDS and _is_set(update, "after"):
            before, update = update.before, update.after
            for row, field in _unset(update) if type(before) is type(update) else ():
                if row is update and before.HasField(field.name):
                    setattr(row, field.name, field.default_value)
        now = time.monotonic()
        names = [field.full_name for _, field in _unset(update)]
        if names := [name for name in names if self._quiet_until.get(name, 0) <= now]:
            self._quiet_until |= dict.fromkeys(names, now + _SECONDS_BETWEEN_WARNINGS)
            log.warning(
                "An update leaves out %s, so the stored values stay. Protobuf also leaves out a"
                " false, a 0 or an empty string; to send one, as for a sell-out, make the field"
                " `optional`",
                ", ".join(names),
            )


def _is_set(message: Any, name: str) -> bool:
    field = message.DESCRIPTOR.fields_by_name[name]
    return bool(field.message_type and field.has_presence and message.HasField(name))


def _unset(message: Any) -> Iterator[tuple[Any, Any]]:
    """Each plain field that is not on the wire, after the message that has it."""
    for field in message.DESCRIPTOR.fields:
        oneof = field.containing_oneof
        if _is_set(message, field.name):
            yield from _unset(getattr(message, field.name))
        elif oneof and oneof.name.startswith(_PLAIN) and not message.HasField(field.name):
            yield message, field
