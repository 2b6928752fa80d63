"""Which fields a Protobuf update changes.

A *plain* field is a single value that is not `optional`. Protobuf writes nothing for its zero, so
a producer that sets it to zero looks like one that leaves it alone.
"""

import logging
import time
from collections.abc import Iterator
from typing import Any

from google.protobuf.descriptor_pb2 import FileDescriptorProto

from .exact_decimals import VARIABLE_SCALE
from .protoc import messages_in

log = logging.getLogger(__name__)

_PLAIN = "_needrate_plain_"
_STANDARD_PACKAGES = ("google.", "confluent")
_DEBEZIUM_FIELDS = {"before", "after", "op"}
_SECONDS_BETWEEN_WARNINGS = 600


def give_presence(file: FileDescriptorProto) -> FileDescriptorProto:
    """Makes each plain field `optional`, so that a zero that some encoder did write counts."""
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


class UpdateFields:
    """For the messages of one schema, which has been through `give_presence`."""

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
