"""Makes a table from typed values: a frame, a Parquet file or JSON objects."""

from collections.abc import Collection
from datetime import timedelta
from decimal import Decimal
from typing import Any

import numpy as np

from needrate.common.errors import NeedrateError
from needrate.common.values import to_text

from .frame_values import MAX_FIELDS, plain, plain_values, typed_columns
from .id_repair import id_columns, refuse_rounded, with_exact_ids
from .lists import list_cell, with_lists
from .table import Table


def table_from_frame(source: str, frame: Any, ids: Collection[str] = ()) -> Table:
    """`frame` is a pandas frame, a Polars DataFrame or LazyFrame, or a list of dicts."""
    try:
        typed = typed_columns(frame, source)
        table = _as_text(source, typed)
    except RecursionError:
        raise NeedrateError(f"{source} is nested too deeply; flatten its objects") from None
    for name in sorted(id_columns(table.columns, ids)):
        refuse_rounded(table, name, {to_text(plain(one)) for one in typed[name] if _rounded(one)})
    return with_lists(with_exact_ids(table, ids))


def seconds_note(name: str) -> str:
    return f'"{name}": durations are read as seconds'


def _as_text(source: str, typed: dict[str, list[Any]]) -> Table:
    columns, notes, numbers = {}, [], set()
    for name, given in typed.items():
        values = plain_values(given)
        kinds = set(map(type, values))
        if reason := _unreadable(values, kinds):
            notes.append(f'"{name}" is left out: it holds {reason}')
            continue
        columns[name] = list(map(_as_list if list in kinds else to_text, values))
        if kinds & {float, Decimal} and str not in kinds:
            numbers.add(name)
        if any(issubclass(kind, timedelta | np.timedelta64) for kind in set(map(type, given))):
            notes.append(seconds_note(name))
    return Table(source, columns, tuple(notes), numbers=frozenset(numbers))


def _unreadable(values: list[object], kinds: set[type]) -> str | None:
    if dict in kinds:
        return f"objects with over {MAX_FIELDS:,} different names"
    lists = [value for value in values if isinstance(value, list)] if list in kinds else []
    inner = {type(item) for items in lists for item in items}
    if bytes in kinds | inner:
        return "binary data that is neither UTF-8 text nor UUIDs"
    if inner & {dict, list}:
        return f"lists of {'objects' if dict in inner else 'lists'}, not of plain values"
    return None


def _as_list(value: object) -> str:
    """Among lists, a lone value is a list of one."""
    return list_cell(value) if isinstance(value, list) else to_text(value) and list_cell([value])


def _rounded(value: Any) -> bool:
    """Whether a float is so large that the next one is more than 1 away."""
    return isinstance(value, float | np.floating) and bool(abs(np.spacing(value)) > 1)
