"""Compiles a registry's Protobuf schemas, which are source text or descriptors in base64."""

import re
import subprocess
import sys
import tempfile
from base64 import b64decode, b64encode
from collections.abc import Iterable, Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet

from .client import Schema, UnusableSchema

# Confluent's older registries spell out each map's entry, with an option that protoc refuses.
_MAP_ENTRY = re.compile(r"option\s+map_entry\s*=\s*true")
_STAND_IN = "option no_standard_descriptor_accessor = true"
_COMPILE_SECONDS = 30
_DECIMAL = """syntax = "proto3"; package confluent.type;
    message Decimal { bytes value = 1; uint32 precision = 2; int32 scale = 3; }"""
# A registry knows these without being told, so no schema lists them among its references.
_BUILT_IN = {
    "confluent/type/decimal.proto": _DECIMAL,
    "confluent/types/decimal.proto": _DECIMAL,  # Its name in Confluent's Python client.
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


def lists_map_entries(schema: Schema) -> bool:
    """Whether it shows the message that Protobuf makes for each map."""
    return not _is_source(schema) or bool(_MAP_ENTRY.search(schema.text))


def messages_in(kinds: Iterable[Any]) -> Iterator[Any]:
    for kind in kinds:
        yield kind
        yield from messages_in(kind.nested_type)


def _is_source(schema: Schema) -> bool:
    return bool(re.search(r"[;{]", schema.text))


def compile_into(name: str, schema: Schema, files: dict[str, FileDescriptorProto]) -> None:
    """Adds it to `files`, after all that it imports."""
    file = None if _is_source(schema) else FileDescriptorProto.FromString(b64decode(schema.text))
    imports = re.findall(
        r"""^(?:[^/\n]*;)?\s*import\s+(?:\w+\s+)?["']([^"']+)""", schema.text, re.M
    )
    for needed in dict.fromkeys([*schema.references, *(file.dependency if file else imports)]):
        if needed not in files:
            compile_into(needed, schema.references.get(needed) or _built_in(needed), files)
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
        (folder / "source.proto").write_text(_MAP_ENTRY.sub(_STAND_IN, text), encoding="utf-8")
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
    for kind in messages_in(file.message_type):
        if kind.options.no_standard_descriptor_accessor and _MAP_ENTRY.search(text):
            kind.options.map_entry = True
    return file
