"""The Avro schema of a prediction event, from its type. No part of it depends on a model."""

from typing import Any

from msgspec import inspect

from .types import PredictionEvent

_PRIMITIVES = {
    inspect.BoolType: "boolean",
    inspect.IntType: "long",
    inspect.FloatType: "double",
    inspect.StrType: "string",
    # Not an enum, to which a later needrate could add no word without breaking readers.
    inspect.LiteralType: "string",
}


def avro_schema() -> dict[str, Any]:
    return {"namespace": "needrate", **_avro(inspect.type_info(PredictionEvent))}


def _avro(kind: inspect.Type) -> Any:
    if isinstance(kind, inspect.StructType):
        fields = list(map(_field, kind.fields))
        return {"type": "record", "name": kind.cls.__name__, "fields": fields}
    if isinstance(kind, inspect.UnionType):
        return ["null", *(_avro(part) for part in kind.types if type(part) is not inspect.NoneType)]
    if isinstance(kind, inspect.ListType):
        return {"type": "array", "items": _avro(kind.item_type)}
    if isinstance(kind, inspect.DictType):
        return {"type": "map", "values": _avro(kind.value_type)}
    if isinstance(kind, inspect.AnyType):
        return {"type": "string", "logicalType": "json"}
    return _PRIMITIVES[type(kind)]


def _field(field: inspect.Field) -> dict[str, Any]:
    kind = _avro(field.type)
    if field.required:
        return {"name": field.encode_name, "type": kind}
    nullable = kind if isinstance(kind, list) else ["null", kind]
    return {"name": field.encode_name, "type": nullable, "default": None}
