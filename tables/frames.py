"""Reads typed values: a pandas or Polars frame, or a list of dicts. It imports neither library."""

import math
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from typing import Any
from uuid import UUID

import numpy as np

from needrate.common.errors import NeedrateError
from needrate.common.values import to_text

from .id_repair import id_columns, refuse_rounded, with_exact_ids
from .table import Table, list_cell, with_lists_found

_MAX_FIELDS = 1000
"""Objects with more names than this between them are keyed by data, and make no columns."""

_OBJECTS = "lists of objects"

Column = tuple[str, list[Any]]

_AS_THEY_ARE = {str, int, bool, type(None)}
_CONTROL = re.compile(r"[\0-\x08\x0e-\x1f]")
# As Polars, NumPy and Arrow name them.
_NARROW_FLOATS: dict[str, Any] = {
    **dict.fromkeys(("Float32", "float32", "float"), np.float32),
    **dict.fromkeys(("Float16", "float16", "halffloat"), np.float16),
}


def table_from_frame(source: str, frame: Any, ids: Collection[str] = ()) -> Table:
    """`frame` is a pandas frame, a Polars DataFrame or LazyFrame, or a list of dicts."""
    try:
        typed = _typed_columns(frame, source)
        table = _as_text(source, typed)
    except RecursionError:
        raise NeedrateError(f"{source} is nested too deeply; flatten its objects") from None
    for name in sorted(id_columns(table.columns, ids)):
        refuse_rounded(table, name, set(map(to_text, map(plain, filter(_rounded, typed[name])))))
    return with_lists_found(with_exact_ids(table, ids))


def plain_columns(frame: Any) -> dict[str, list[object]]:
    """Every gap is None, a list stays a list, and a struct's fields are dotted columns.

    >>> plain_columns([{"size": np.float32(0.7), "plan": {"trial": timedelta(hours=1)}}, {}])
    {'size': [0.7, None], 'plan.trial': [3600.0, None]}
    """
    return {name: _plain_values(values) for name, values in _typed_columns(frame).items()}


def seconds_note(name: str) -> str:
    return f'"{name}": durations are read as seconds'


def _as_text(source: str, typed: dict[str, list[Any]]) -> Table:
    columns, notes, numbers, nested = {}, [], set(), {}
    for name, given in typed.items():
        values = _plain_values(given)
        kinds = set(map(type, values))
        if reason := _unreadable(values, kinds):
            notes.append(f'"{name}" is left out: it holds {reason}')
            if reason.startswith(_OBJECTS):
                nested[name] = list(map(_objects_in, values))
            continue
        columns[name] = list(map(_as_list if list in kinds else to_text, values))
        if kinds & {float, Decimal} and str not in kinds:
            numbers.add(name)
        if any(issubclass(kind, timedelta | np.timedelta64) for kind in set(map(type, given))):
            notes.append(seconds_note(name))
    return Table(source, columns, tuple(notes), numbers=frozenset(numbers), nested=nested)


def _objects_in(value: object) -> list[dict[str, Any]]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def _unreadable(values: list[object], kinds: set[type]) -> str | None:
    if dict in kinds:
        return f"objects with over {_MAX_FIELDS:,} different names"
    lists = [value for value in values if isinstance(value, list)] if list in kinds else []
    inner = {type(item) for items in lists for item in items}
    if bytes in kinds | inner:
        return "binary data that is neither UTF-8 text nor UUIDs"
    if inner & {dict, list}:
        return f"{_OBJECTS if dict in inner else 'lists of lists'}, not of plain values"
    return None


def _as_list(value: object) -> str:
    """Among lists, a lone value is a list of one."""
    return list_cell(value) if isinstance(value, list) else to_text(value) and list_cell([value])


def _rounded(value: Any) -> bool:
    """Whether a float is so large that the next one is more than 1 away."""
    return isinstance(value, float | np.floating) and bool(abs(np.spacing(value)) > 1)


def _typed_columns(frame: Any, source: str = "the frame") -> dict[str, list[Any]]:
    """With values of the types that the frame holds."""
    columns: dict[str, list[Any]] = {}
    for name, values in _flattened(_columns(frame, source)):
        if name in columns:  # Some rows may nest a field that others write with a dot.
            pairs = list(zip(columns[name], values, strict=True))
            if any(first is not None and second is not None for first, second in pairs):
                raise NeedrateError(f'{source} has two columns named "{name}"; rename one')
            values = [second if first is None else first for first, second in pairs]
        columns[name] = values
    return columns


def _plain_values(values: list[Any]) -> list[object]:
    kinds = set(map(type, values))
    if kinds <= _AS_THEY_ARE:
        return values
    if bytes in kinds:
        return [value if isinstance(value, bytes) else plain(value) for value in _decoded(values)]
    return list(map(plain, values))


def plain(value: Any) -> object:
    """Dates and times become ISO text, and durations seconds."""
    if type(value) in _AS_THEY_ARE:
        return value
    if isinstance(value, float | np.floating):
        # A float32's own text is its shortest: 0.7, where float() alone gives 0.699999988.
        number = float(value if isinstance(value, float) else str(value))
        return number if math.isfinite(number) else None
    if type(value).__name__ in ("NAType", "NaTType"):
        return None
    if isinstance(value, np.datetime64 | np.timedelta64):
        return plain(value.astype(value.dtype.str.replace("[ns]", "[us]")).item())
    if isinstance(value, np.generic):
        return plain(value.item())
    if isinstance(value, Decimal):
        return value if value.is_finite() else None
    if isinstance(value, Enum):
        return plain(value.value)
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, date | time | UUID):
        return str(value)
    if isinstance(value, bytes):
        return _decoded([value])[0]
    if isinstance(value, Mapping):
        return {name: plain(inner) for name, inner in value.items()}
    if isinstance(value, set | frozenset):
        return _plain_values(sorted(value, key=str))
    return _plain_values(list(value)) if isinstance(value, list | tuple | np.ndarray) else value


def is_frame(given: object) -> bool:
    # Asks the type, since a LazyFrame does work to list its columns.
    return hasattr(type(given), "columns")


def _columns(frame: Any, source: str) -> Iterator[Column]:
    if not is_frame(frame):
        rows = list(frame)
        if not all(isinstance(row, Mapping) for row in rows):
            raise NeedrateError(f"{source} must be a list of dicts, or a pandas or Polars frame")
        yield from _fields(rows, _names(rows))
        return
    frame = frame.collect() if hasattr(type(frame), "collect") else frame
    for name, series in frame.items() if hasattr(frame, "items") else frame.to_dict().items():
        yield str(name).strip(), _narrowed(series.to_list(), series.dtype)


def _narrowed(values: list[Any], dtype: Any) -> list[Any]:
    """Gives floats their own width back, which `to_list` took from them."""
    dtype = getattr(getattr(dtype, "categories", None), "dtype", dtype)
    dtype = getattr(dtype, "pyarrow_dtype", dtype)
    if kind := _NARROW_FLOATS.get(str(dtype)):
        return [kind(value) if isinstance(value, float) else value for value in values]
    if "float" not in str(dtype).lower():
        return values
    if inner := getattr(dtype, "inner", None) or getattr(dtype, "value_type", None):
        return [_narrowed(items, inner) if isinstance(items, list) else items for items in values]
    if inner := getattr(dtype, "value", None):  # A Polars map.
        return [
            entries and dict(zip(entries, _narrowed(list(entries.values()), inner), strict=True))
            for entries in values
        ]
    for field in getattr(dtype, "fields", None) or ():
        structs = [value for value in values if isinstance(value, dict)]
        inner = getattr(field, "dtype", None) or field.type
        narrowed = _narrowed([struct[field.name] for struct in structs], inner)
        for struct, value in zip(structs, narrowed, strict=True):
            struct[field.name] = value
    return values


def _flattened(columns: Iterable[Column]) -> Iterator[Column]:
    for name, values in columns:
        if not any(issubclass(kind, Mapping) for kind in set(map(type, values))):
            yield name, values
            continue
        objects = [value if isinstance(value, Mapping) else {} for value in values]
        if len(names := _names(objects)) > _MAX_FIELDS:
            yield name, values
            continue
        others = [None if isinstance(value, Mapping) else plain(value) for value in values]
        if not names or any(value is not None for value in others):
            yield name, others
        yield from _flattened(_fields(objects, names, f"{name}."))


def _names(objects: list[Mapping[Any, Any]]) -> list[Any]:
    return list(dict.fromkeys(name for row in objects for name in row))


def _fields(objects: list[Mapping[Any, Any]], names: list[Any], above: str = "") -> list[Column]:
    return [(above + str(name).strip(), [row.get(name) for row in objects]) for name in names]


def _decoded(values: list[Any]) -> list[Any]:
    """Binary values as text if all are UTF-8, or else as UUIDs if all have 16 bytes."""
    binary = {value for value in values if isinstance(value, bytes)}
    texts: dict[bytes, str] = {}
    with suppress(UnicodeDecodeError):
        texts = {value: value.decode() for value in binary}
    if not texts or any(map(_CONTROL.search, texts.values())):
        if any(len(value) != 16 for value in binary):
            return values
        texts = {value: str(UUID(bytes=value)) for value in binary}
    return [texts[value] if isinstance(value, bytes) else value for value in values]
