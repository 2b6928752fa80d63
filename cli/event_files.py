"""Reads events from a table, from JSON, or with -, from standard input."""

import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from needrate.common.errors import NeedrateError
from needrate.common.values import Names
from needrate.events.decoding.mapping import FieldMapping, with_columns
from needrate.events.ids import customer_text
from needrate.events.types import to_json
from needrate.scoring.batch import Message
from needrate.tables.decimal_marks import Mark
from needrate.tables.gzipped import ending, read_unpacked
from needrate.tables.json_files import JSON_ENDINGS, json_lines
from needrate.tables.lists import cell_items
from needrate.tables.reader import read_table
from needrate.tables.table import Table

_BATCH_EVENTS = 2000
_READ_BYTES = 1 << 20
_PROFILE_KEY = re.compile(rb'"profile"\s*:|"(where|exclude|history)"\s*:\s*[{[]')
_PROFILE_FIELDS = ("event_id", "customer_id")
_RATING_FIELDS = ("customer_id", "product", "rating", "value", "event_id")
_ID_FIELDS = ("event_id", "customer_id", "product")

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
        return from_standard_input(), mapping
    lines = lines_of_json(path)
    # JSON objects are a table, unless they are known to be events.
    is_mapped = "profile" in mapping.fields or mapping.columns or mapping.unwrap
    if lines is None or not (ratings or is_mapped or any(map(_PROFILE_KEY.search, lines))):
        own_ids = [column for field in _ID_FIELDS for column in mapping.paths(field)]
        table = read_table(path, decimal, [*ids, *own_ids])
        if attributes:
            table.require_any(attributes)
        lines = list(map(to_json, _from_table(path.name, table, mapping, ratings)))
        mapping = FieldMapping(copy=mapping.copy)
    return batched(from_lines(path.name, lines, first=1)), mapping


def lines_of_json(path: Path) -> list[bytes] | None:
    """None for another kind of file."""
    is_json = ending(path) in JSON_ENDINGS and not path.is_dir()
    return json_lines(read_unpacked(path), str(path)) if is_json else None


def batched(events: list[Message]) -> Batches:
    return [events[at : at + _BATCH_EVENTS] for at in range(0, len(events), _BATCH_EVENTS)]


def _from_table(
    source: str, table: Table, mapping: FieldMapping, ratings: bool
) -> Iterator[object]:
    """Events of needrate's own shape. The mapping's paths name columns."""
    if listed := mapping.fields.keys() & {"products", "top", "history", "exclude", "where"}:
        raise NeedrateError(f"a table can't give --field {min(listed)}; use JSON Lines events")
    find = Names(table.columns).find
    fields = _RATING_FIELDS if ratings else _PROFILE_FIELDS
    columns = {field: [column] for field in fields if (column := find(field))}
    for field in (*fields, "product"):
        # A row has no key.
        if paths := [
            p for p in mapping.fields.get(field, ()) if p not in mapping.key_paths or find(p)
        ]:
            columns[field] = list(map(table.name_of, paths))
    for needed in (["customer_id"], ["rating", "value"]) if ratings else ():
        if columns.keys().isdisjoint(needed):
            field = needed[0]
            raise NeedrateError(
                f'{table.source} has no column "{field}"; name one with --field {field}=COLUMN'
            )
    columns = {path: [table.name_of(path)] for path in mapping.copy} | columns
    conditions = {path: table.name_of(path) for path in mapping.only}
    fed = {name: list(map(table.name_of, paths)) for name, paths in mapping.columns.items()}
    for number, row in enumerate(table.to_dicts(), 1):
        if mapping.admits({path: row.get(column) for path, column in conditions.items()}):
            given = {
                field: cell
                for field, names in columns.items()
                if (cell := _first_cell(row, names, field))
            }
            profile = row | {name: cell_items(row[name]) for name in table.lists & row.keys()}
            if fed:
                profile = with_columns(profile, {name: _first_cell(row, fed[name]) for name in fed})
            event = {"event_id": f"{source}:{number}", **given, "profile": profile}
            yield given if ratings else event


def _first_cell(row: Mapping[str, object], names: Sequence[str], field: str = "") -> object:
    return next(
        filter(customer_text if field == "customer_id" else None, map(row.get, names)), None
    )


def from_lines(name: str, lines: Iterable[bytes], first: int) -> list[Message]:
    numbered = enumerate(lines, first)
    return [Message(line, name, number) for number, line in numbered if line.strip()]


def from_standard_input() -> Iterator[list[Message]]:
    """Whatever whole lines have arrived, so that a slow pipe is answered as it goes."""
    unfinished, number = b"", 1
    while arrived := sys.stdin.buffer.read1(_READ_BYTES):  # type: ignore[union-attr]
        *lines, unfinished = (unfinished + arrived).split(b"\n")
        yield from_lines("stdin", lines, number)
        number += len(lines)
    yield from_lines("stdin", [unfinished], number)
