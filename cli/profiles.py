"""Reads the PROFILES argument: a table, JSON Lines events, or - for events on standard input."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from needrate.models.files import read_file
from needrate.models.spelling import Names
from needrate.scoring.events import encode
from needrate.scoring.score import RawEvent
from needrate.trainer.decimals import Mark
from needrate.trainer.reading import JSON_LINES, as_text, read_table
from needrate.trainer.table import Table

_BATCH_EVENTS = 2000
_READ_BYTES = 1 << 20


def read_profiles(
    path: Path, decimal: Mark | None, attributes: Sequence[str] = ()
) -> Iterable[list[RawEvent]]:
    """Batches of events. A table must have at least one of `attributes`, if any are given."""
    if str(path) == "-":
        return _from_standard_input()
    if path.suffix.lower() in JSON_LINES and '"profile"' in (
        text := as_text(read_file(path), str(path))
    ):
        events = _from_lines(path.name, text.encode().splitlines(), first=1)
    else:
        table = read_table(path, decimal)
        if attributes:
            table.require_any(attributes)
        events = _from_table(path.name, table)
    return [events[at : at + _BATCH_EVENTS] for at in range(0, len(events), _BATCH_EVENTS)]


def _from_table(name: str, table: Table) -> list[RawEvent]:
    """Each row is a profile. Columns named like an event's ids give those too."""
    names = Names(table.columns)
    ids = {field: column for field in ("event_id", "customer_id") if (column := names.find(field))}
    events = []
    for number, row in enumerate(table.records(), 1):
        origin = f"{name}:{number}"
        given = {field: row[column] for field, column in ids.items() if column in row}
        events.append(RawEvent(encode({"event_id": origin, **given, "profile": row}), origin))
    return events


def _from_lines(name: str, lines: Iterable[bytes], first: int) -> list[RawEvent]:
    numbered = enumerate(lines, first)
    return [RawEvent(line, f"{name}:{number}") for number, line in numbered if line.strip()]


def _from_standard_input() -> Iterator[list[RawEvent]]:
    """Whatever whole lines have arrived, so that a slow pipe is answered as it goes."""
    unfinished, number = b"", 1
    while arrived := sys.stdin.buffer.read1(_READ_BYTES):  # type: ignore[union-attr]
        *lines, unfinished = (unfinished + arrived).split(b"\n")
        yield _from_lines("stdin", lines, number)
        number += len(lines)
    yield _from_lines("stdin", [unfinished], number)
