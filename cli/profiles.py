"""Reads events from a table, from JSON Lines, or with -, from standard input."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from needrate.models.files import read_file
from needrate.models.spelling import Names
from needrate.scoring.events import encode
from needrate.scoring.score import RawEvent
from needrate.trainer.decimals import Mark
from needrate.trainer.reading import JSON_LINES, as_text, read_table
from needrate.trainer.table import Table

_BATCH_EVENTS = 2000
_READ_BYTES = 1 << 20
_IDS = ("event_id", "customer_id")


def read_profiles(
    path: Path, decimal: Mark | None, attributes: Sequence[str] = ()
) -> Iterable[list[RawEvent]]:
    """Batches of events. A table must have at least one of `attributes`, if any are given."""

    def from_table(table: Table) -> list[dict[str, Any]]:
        if attributes:
            table.require_any(attributes)
        names = Names(table.columns)
        ids = {field: column for field in _IDS if (column := names.find(field))}
        return [
            {"event_id": f"{path.name}:{number}"}
            | {field: row[column] for field, column in ids.items() if column in row}
            | {"profile": row}
            for number, row in enumerate(table.records(), 1)
        ]

    return _read(path, decimal, '"profile"', from_table)


def read_ratings(path: Path, decimal: Mark | None) -> Iterable[list[RawEvent]]:
    def from_table(table: Table) -> list[dict[str, Any]]:
        columns = {field: table.name_of(field) for field in ("customer_id", "rating")}
        columns["product"] = Names(table.columns).find("product") or ""
        return [
            {field: row.get(name) for field, name in columns.items()} for row in table.records()
        ]

    return _read(path, decimal, "", from_table)


def _read(
    path: Path,
    decimal: Mark | None,
    mark: str,
    from_table: Callable[[Table], list[dict[str, Any]]],
) -> Iterable[list[RawEvent]]:
    """JSON Lines with `mark` in them are events already. Without it, they are a table."""
    if str(path) == "-":
        return _from_standard_input()
    if path.suffix.lower() in JSON_LINES and mark in (text := as_text(read_file(path), str(path))):
        lines = text.encode().splitlines()
    else:
        lines = list(map(encode, from_table(read_table(path, decimal))))
    events = _from_lines(path.name, lines, first=1)
    return [events[at : at + _BATCH_EVENTS] for at in range(0, len(events), _BATCH_EVENTS)]


def _from_lines(name: str, lines: Iterable[bytes], first: int) -> list[RawEvent]:
    numbered = enumerate(lines, first)
    return [RawEvent(line, name, number) for number, line in numbered if line.strip()]


def _from_standard_input() -> Iterator[list[RawEvent]]:
    """Whatever whole lines have arrived, so that a slow pipe is answered as it goes."""
    unfinished, number = b"", 1
    while arrived := sys.stdin.buffer.read1(_READ_BYTES):  # type: ignore[union-attr]
        *lines, unfinished = (unfinished + arrived).split(b"\n")
        yield _from_lines("stdin", lines, number)
        number += len(lines)
    yield _from_lines("stdin", [unfinished], number)
