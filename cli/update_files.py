"""Reads updates of products or customers for `send`, each under the id that it is about."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from needrate.common.errors import NeedrateError
from needrate.events.decoding.limits import checked
from needrate.events.decoding.mapping import FieldMapping
from needrate.events.ids import customer_text
from needrate.events.types import Rejection, to_json
from needrate.registry.registry import Registry
from needrate.scoring.batch import Message
from needrate.store.completeness import Completeness
from needrate.stream.kafka.clients import Keyed
from needrate.tables.decimal_marks import Mark
from needrate.tables.lists import cell_items
from needrate.tables.reader import read_table

from .event_files import Batches, batched, from_lines, from_standard_input, lines_of_json


def id_field_of(topic: str, customer_topic: str, product_topic: str) -> str | None:
    """If the topic takes updates, by these options or by what any monitor reads."""
    fields = {customer_topic: "customer_id", product_topic: "product"}
    if topic not in fields and (url := os.environ.get("NEEDRATE_REDIS", "").strip()):
        with suppress(NeedrateError):  # Sending needs no Redis.
            for name in (registry := Registry(url, "needrate")).names():
                read = Completeness(registry.sibling(name)).read().topics
                fields |= {read.get("customers", ""): "customer_id"}
                fields |= {read.get("products", ""): "product"}
    return fields.get(topic)


def read_updates(
    path: Path, decimal: Mark | None, mapping: FieldMapping, id_field: str
) -> Iterator[Keyed]:
    """A file is checked whole before any of it is given."""
    if str(path) == "-":
        return (_keyed(batch, mapping, id_field) for batch in from_standard_input())
    if (lines := lines_of_json(path)) is None:
        lines, mapping = (
            _from_table(path, decimal, mapping.paths(id_field), id_field),
            FieldMapping(),
        )
    batches: Batches = batched(from_lines(path.name, lines, first=1))
    return iter([_keyed(batch, mapping, id_field) for batch in batches])


def _from_table(
    path: Path, decimal: Mark | None, names: Sequence[str], id_field: str
) -> list[bytes]:
    table = read_table(path, decimal, names)
    try:
        column = table.name_of(names[0])
    except NeedrateError as error:
        raise NeedrateError(f"{error} (name the ids' column: --field {id_field}=COLUMN)") from None
    rows: list[dict[str, Any]] = [
        row | {name: cell_items(row[name]) for name in table.lists & row.keys()}
        for row in table.to_dicts()
    ]
    return [to_json({id_field: row.pop(column, None), **row}) for row in rows]


def _keyed(batch: list[Message], mapping: FieldMapping, id_field: str) -> Keyed:
    keyed: Keyed = []
    for update in batch:
        message = checked(update.content, mapping.message, "")
        if isinstance(message, Rejection):
            raise NeedrateError(f"{update.origin}: {message.message}")
        if not mapping.admits(message):
            continue
        if not (name := customer_text(mapping.pick(message).get(id_field))):
            raise NeedrateError(
                f'{update.origin} has no "{id_field}", which says what it updates; add that, or'
                f" --field {id_field}=PATH"
            )
        keyed.append((update.content, name.encode()))
    return keyed
