"""From Protobuf's bytes, in Confluent's framing, to the JSON that says the same."""

import re
import subprocess
import sys
import tempfile
from base64 import b64decode, b64encode
from collections.abc import Callable
from decimal import Decimal
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

import msgspec
from google.protobuf import json_format, message_factory
from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message import Message

from needrate.scoring.decoding.paths import WHOLE_EVENT, at

from .client import OwnPaths, Schema, UnusableSchema

_OWN_NAME = "registered.proto"
_COMPILE_SECONDS = 30
# A registry knows these without being told, so no schema lists them among its references.
_BUILT_IN = {
    "confluent/type/decimal.proto": """syntax = "proto3"; package confluent.type;
        message Decimal { bytes value = 1; uint32 precision = 2; int32 scale = 3; }""",
    "confluent/meta.proto": """syntax = "proto3"; package confluent;
        import "google/protobuf/descriptor.proto";
        message Meta { string doc = 1; map<string, string> params = 2; repeated string tags = 3; }
    """
    + "".join(
        f"extend google.protobuf.{kind.title().replace('_', '')}Options"
        f" {{ Meta {kind}_meta = 1088; }}"
        for kind in ("file", "message", "field", "enum", "enum_value")
    ),
}
_DECIMALS = ("confluent.type.Decimal", "google.type.Decimal")

_to_json = msgspec.json.Encoder(decimal_format="number").encode


def reader(schema: Schema, own_paths: OwnPaths) -> Callable[[bytes], bytes]:
    files: dict[str, FileDescriptorProto] = {}
    _compile(_OWN_NAME, schema, files)
    pool = DescriptorPool()
    for file in files.values():
        pool.Add(file)
    has_decimals = any(name.endswith("/decimal.proto") for name in files)

    @cache
    def class_at(indexes: tuple[int, ...]) -> Any:
        kinds, name = files[_OWN_NAME].message_type, files[_OWN_NAME].package
        for index in indexes:
            kinds, name = kinds[index].nested_type, f"{name}.{kinds[index].name}"
        return message_factory.GetMessageClass(pool.FindMessageTypeByName(name.lstrip(".")))

    def to_json(body: bytes) -> bytes:
        indexes, start = _message_indexes(body)
        message = class_at(indexes).FromString(body[start:])
        # Protobuf leaves a zero or a false unwritten, but it is a value all the same.
        fields = json_format.MessageToDict(
            message,
            always_print_fields_with_no_presence=True,
            preserving_proto_field_name=True,
            descriptor_pool=pool,
        )
        _drop_unset(message, fields, own_paths)
        return _to_json(_with_decimals(message.DESCRIPTOR, fields) if has_decimals else fields)

    return to_json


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


def _message_indexes(body: bytes) -> tuple[tuple[int, ...], int]:
    """Which of the schema's messages it is, and where it starts. They are zigzag varints."""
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


def _with_decimals(kind: Any, value: Any) -> Any:
    if isinstance(value, list):
        return [_with_decimals(kind, one) for one in value]
    if kind is None or not isinstance(value, dict):
        return value
    if kind.full_name in _DECIMALS:
        if "scale" not in value:
            return Decimal(value["value"] or 0)
        return Decimal(
            f"{int.from_bytes(b64decode(value['value']), signed=True)}e{-value['scale']}"
        )
    if kind.GetOptions().map_entry:
        inner = kind.fields_by_name["value"].message_type
        return {name: _with_decimals(inner, one) for name, one in value.items()}
    kinds = {field.name: field.message_type for field in kind.fields}
    return {name: _with_decimals(kinds.get(name), one) for name, one in value.items()}


def _compile(name: str, schema: Schema, files: dict[str, FileDescriptorProto]) -> None:
    """Adds it to `files`, after all that it imports."""
    is_source = bool(re.search(r"[;{]", schema.text))
    file = None if is_source else FileDescriptorProto.FromString(b64decode(schema.text))
    imports = re.findall(
        r"""^(?:[^/\n]*;)?\s*import\s+(?:\w+\s+)?["']([^"']+)""", schema.text, re.M
    )
    for needed in dict.fromkeys([*schema.references, *(file.dependency if file else imports)]):
        if needed not in files:
            _compile(needed, schema.references.get(needed) or _built_in(needed), files)
    files[name] = file or _from_source(schema.text, files)
    files[name].name = name


def _built_in(name: str) -> Schema:
    if name in _BUILT_IN:
        return Schema("PROTOBUF", _BUILT_IN[name], {})
    if not re.fullmatch(r"google/(protobuf|type)/[a-z_]+\.proto", name):
        raise UnusableSchema(f'it imports "{name}", which is not among its references')
    module = import_module(name.removesuffix(".proto").replace("/", ".") + "_pb2")
    return Schema("PROTOBUF", b64encode(module.DESCRIPTOR.serialized_pb).decode(), {})


def _from_source(text: str, imported: dict[str, FileDescriptorProto]) -> FileDescriptorProto:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "source.proto").write_text(text, encoding="utf-8")
        (folder / "in").write_bytes(FileDescriptorSet(file=imported.values()).SerializeToString())
        options = "-I.", "--descriptor_set_in=in", "--descriptor_set_out=out", "source.proto"
        run = "import sys, grpc_tools.protoc as p; sys.exit(p.main(sys.argv))"
        done = subprocess.run(
            [sys.executable, "-c", run, *options],
            cwd=folder,
            capture_output=True,
            text=True,
            timeout=_COMPILE_SECONDS,
            check=False,
        )
        if done.returncode:
            raise UnusableSchema(f"protoc refuses it: {done.stderr[-300:]}")
        file: FileDescriptorProto = FileDescriptorSet.FromString(
            (folder / "out").read_bytes()
        ).file[0]
    return file
