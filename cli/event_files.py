"""Reads events or updates from a table, from JSON, or with -, from standard input."""

import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from needrate.common.errors import NeedrateError
from needrate.common.files import ending, read_unpacked
from needrate.common.kinds import OTHER_NAMES_FOR_KIND, meaning_of
from needrate.common.values import Names
from needrate.events.decoding.limits import checked
from needrate.events.decoding.mapping import Column, FieldMapping, with_columns
from needrate.events.decoding.mapping_check import PROFILE_FIELDS
from needrate.events.ids import customer_text
from needrate.events.types import Rejection, to_json
from needrate.scoring.batch import Message
from needrate.stream.kafka.clients import Keyed
from needrate.tables.decimal_marks import Mark
from needrate.tables.json_files import JSON_ENDINGS, json_lines
from needrate.tables.reader import read_table
from needrate.tables.table import Table, cell_items

_BATCH_EVENTS = 2000
_READ_BYTES = 1 << 20
_PROFILE_KEY = re.compile(
    rb'"profile"\s*:|"(where|exclude|history)"\s*:\s*[{[]|"(activity|anchors)"\s*:\s*\['
    rb'|"placement"\s*:\s*"'
)
_VISIT_FIELDS = ("event_id", "customer_id")
_FEEDBACK_FIELDS = (
    "customer_id",
    "product",
    "rating",
    "value",
    "event_id",
    "kind",
    "order",
    "list_id",
)
_ID_FIELDS = ("event_id", "customer_id", "product")
_NOT_IN_TABLES = PROFILE_FIELDS - {"profile", *_ID_FIELDS}

Batches = Iterable[list[Message]]


def read_events(
    path: Path,
    decimal: Mark | None,
    mapping: FieldMapping,
    attributes: Sequence[str] = (),
    ratings: bool = False,
    ids: Sequence[str] = (),
) -> tuple[Batches, FieldMapping]:
    """Profiles or else ratings, and the mapping that they then have.

    A table must have at least one of `attributes`, if any are given. `ids` names its columns
    of ids, besides those that give an event's own.
    """
    if str(path) == "-":
        return _from_standard_input(), mapping
    lines = _lines_of_json(path)
    # JSON objects are a table, unless they are known to be events.
    is_mapped = "profile" in mapping.fields or mapping.columns or mapping.unwrap
    if lines is None or not (ratings or is_mapped or any(map(_PROFILE_KEY.search, lines))):
        fields = (*_ID_FIELDS, "order", "list_id") if ratings else _ID_FIELDS
        event_ids = [column for field in fields for column in mapping.paths(field)]
        table = read_table(path, decimal, [*ids, *event_ids])
        if attributes:
            table.require_any(attributes)
        lines = list(map(to_json, _from_table(path.name, table, mapping, ratings)))
        mapping = FieldMapping(copy=mapping.copy)
    return _batched(path.name, lines), mapping


def read_updates(
    path: Path, decimal: Mark | None, mapping: FieldMapping, id_field: str
) -> Iterable[Keyed]:
    """Each under the id that it is about. A file is checked whole before any of it is given."""
    if str(path) == "-":
        return (_keyed(batch, mapping, id_field) for batch in _from_standard_input())
    if (lines := _lines_of_json(path)) is None:
        table = read_table(path, decimal, names := mapping.paths(id_field))
        lines, mapping = _updates_in(table, names[0], id_field), FieldMapping()
    return [_keyed(batch, mapping, id_field) for batch in _batched(path.name, lines)]


def _lines_of_json(path: Path) -> list[bytes] | None:
    """None for another kind of file."""
    is_json = ending(path) in JSON_ENDINGS and not path.is_dir()
    return json_lines(read_unpacked(path), str(path)) if is_json else None


def _batched(name: str, lines: list[bytes]) -> Batches:
    events = _from_lines(name, lines, first=1)
    return [events[at : at + _BATCH_EVENTS] for at in range(0, len(events), _BATCH_EVENTS)]


def _from_table(
    source: str, table: Table, mapping: FieldMapping, ratings: bool
) -> Iterator[object]:
    """Events of needrate's own shape. The mapping's paths name columns."""
    if listed := mapping.fields.keys() & _NOT_IN_TABLES:
        raise NeedrateError(f"a table can't give --field {min(listed)}; use JSON Lines events")
    find = Names(table.columns).find
    fields = _FEEDBACK_FIELDS if ratings else _VISIT_FIELDS
    columns = {field: [field] for field in fields if find(field)}
    words = set(table.columns[table.name_of("kind")]) if "kind" in columns else ()
    if "value" in columns and not any(map(meaning_of, words)):  # It may be the kind of product.
        columns.pop("kind", None)
    for field in (*fields, "product"):
        named = mapping.fields.get(field, ())
        if paths := [path for path in named if path not in mapping.key_paths or find(path)]:
            columns[field] = paths  # A row has no key.
    if ratings and columns.keys() & {"kind", "order"}:
        columns |= {field: [field] for field in ("price", "quantity") if find(field)}
    if ratings and columns.keys().isdisjoint(["rating", "value", "kind"]):
        for name in filter(None, map(find, OTHER_NAMES_FOR_KIND)):
            if set(map(meaning_of, set(table.columns[name]))) - {None, "purchase"}:
                raise NeedrateError(
                    f'{table.source}: "{name}" says what customers did; add --field kind={name}'
                )
    for needed in (["customer_id"], ["rating", "value", "kind", "order"]) if ratings else ():
        if columns.keys().isdisjoint(needed):
            field = needed[0]
            raise NeedrateError(
                f'{table.source} has no column "{field}"; name one with --field {field}=COLUMN'
            )
    rows = _rows(table)

    def cells(name: str) -> Column:
        return [cell or None for cell in table.columns[table.name_of(name)]]

    picked = {path: cells(path) for path in mapping.copy}
    picked |= {name: mapping.values(name, cells, paths=columns[name]) or [] for name in columns}
    attributes, skipped = mapping.column_values(cells), set(mapping.skipped(cells, len(rows)))
    for at, row in enumerate(rows):
        if at not in skipped:
            given = {name: column[at] for name, column in picked.items() if column[at]}
            if attributes:
                row = with_columns(row, {name: column[at] for name, column in attributes.items()})
            yield given if ratings else {"event_id": f"{source}:{at + 1}", **given, "profile": row}


def _rows(table: Table) -> list[dict[str, Any]]:
    return [
        row | {name: cell_items(row[name]) for name in table.lists & row.keys()}
        for row in table.to_dicts()
    ]


def _updates_in(table: Table, id_column: str, id_field: str) -> list[bytes]:
    try:
        column = table.name_of(id_column)
    except NeedrateError as error:
        raise NeedrateError(f"{error} (name the ids' column: --field {id_field}=COLUMN)") from None
    return [to_json({id_field: row.pop(column, None), **row}) for row in _rows(table)]


def _keyed(batch: list[Message], mapping: FieldMapping, id_field: str) -> Keyed:
    keyed: Keyed = []
    for update in batch:
        message = checked(update.content, mapping.message, "")
        if isinstance(message, Rejection):
            raise NeedrateError(f"{update.origin}: {message.message}")
        if not mapping.admits(message):
            continue
        if not (name := customer_text(mapping.pick(message, [id_field]).get(id_field))):
            raise NeedrateError(
                f'{update.origin} has no "{id_field}", which says what it updates; add that, or'
                f" --field {id_field}=PATH"
            )
        keyed.append((update.content, name.encode()))
    return keyed


def _from_lines(name: str, lines: Iterable[bytes], first: int) -> list[Message]:
    numbered = enumerate(lines, first)
    return [Message(line, name, number) for number, line in numbered if line.strip()]


def _from_standard_input() -> Iterator[list[Message]]:
    """Whatever whole lines have arrived, so that a slow pipe is answered as it goes."""
    unfinished, number = b"", 1
    while arrived := sys.stdin.buffer.read1(_READ_BYTES):  # type: ignore[union-attr]
        *lines, unfinished = (unfinished + arrived).split(b"\n")
        yield _from_lines("stdin", lines, number)
        number += len(lines)
    yield _from_lines("stdin", [unfinished], number)
