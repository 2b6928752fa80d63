"""Gives a row to each line of an order, and to each variant, where an export has one for all."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import msgspec

from needrate.common.values import bare
from needrate.tables.decimal_marks import Mark, with_decimal_points
from needrate.tables.frames import table_from_frame
from needrate.tables.id_repair import exact_columns
from needrate.tables.table import Table

Parts = Sequence[Sequence[Mapping[str, Any]]]
"""By row, the objects that it holds."""

_LINES = re.compile("(properties|ecommerce|order|line)?(items|lines|products)")
_NUMBERED = re.compile(r"(?P<line>(line|product|order)?[ _]?item)[ _]?(?P<at>\d+)(?P<field>\D.*)?")
_NEXT_FIELD = re.compile(r"\|(?=[^|:]+:)")
_NEXT_LINE = re.compile(r";(?=(?:id|name):)")


def with_lines(table: Table, ids: Collection[str], decimal: Mark | None) -> Table:
    """Lines may be nested objects, numbered columns, or packed into one cell."""
    for find in _nested, _numbered, _packed:
        if found := find(table):
            name, parts, used = found
            return _spread(table.without(used), name, parts, ids, decimal, "line")
    return table


def with_variants(table: Table, ids: Collection[str], decimal: Mark | None) -> Table:
    if "variants" not in table.nested:
        return table
    parts = [variants or [{}] for variants in table.nested["variants"]]
    return _spread(table, "variants", parts, ids, decimal, "variant")


def _nested(table: Table) -> tuple[str, Parts, list[str]] | None:
    name = next((name for name in table.nested if _LINES.fullmatch(bare(name))), None)
    return (name, table.nested[name], []) if name else None


def _numbered(table: Table) -> tuple[str, Parts, list[str]] | None:
    """WooCommerce's `Product Item 1 SKU`, or its `line_item_1` with all of a line's fields."""
    found = {name: fit for name in table.columns if (fit := _NUMBERED.fullmatch(name.lower()))}
    apart = {name: fit for name, fit in found.items() if fit["field"]}
    by_number = defaultdict[int, dict[str, list[str]]](dict)
    for name, fit in (apart or found).items():
        by_number[int(fit["at"])][name[fit.end("at") :].strip(" _")] = table.columns[name]
    lines = [
        [{field: cells[row] for field, cells in line.items()} for line in by_number.values()]
        for row in range(len(table) if found else 0)
    ]
    parts = [
        [line if apart else _fields(line[""]) for line in row if any(line.values())]
        for row in lines
    ]
    return ("line_items", parts, list(found)) if _any(parts, any) else None


def _packed(table: Table) -> tuple[str, Parts, list[str]] | None:
    """As JSON, or as `name:Mug|sku:M-1|quantity:2;name:Cup|…`."""
    for name, cells in table.columns.items():
        if _LINES.fullmatch(bare(name)):
            parts = list(map(_lines_in, cells))
            if _any(parts, lambda line: len(line) > 1):
                return name, parts, [name]
    return None


def _any(parts: Parts, fits: Callable[[Mapping[str, Any]], bool]) -> bool:
    return any(fits(line) for lines in parts for line in lines)


def _lines_in(cell: str) -> list[dict[str, Any]]:
    with suppress(msgspec.DecodeError):
        return msgspec.json.decode(cell, type=list[dict[str, Any]])
    return list(filter(None, map(_fields, _NEXT_LINE.split(cell))))


def _fields(text: str) -> dict[str, Any]:
    """
    >>> _fields("name:Mug | Blue|sku:M-1|quantity:2")
    {'name': 'Mug | Blue', 'sku': 'M-1', 'quantity': '2'}
    """
    pairs = (field.partition(":") for field in _NEXT_FIELD.split(text))
    return {name: value for name, colon, value in pairs if colon}


def _spread(
    table: Table, name: str, parts: Parts, ids: Collection[str], decimal: Mark | None, what: str
) -> Table:
    inner = table_from_frame(table.source, [{name: one} for some in parts for one in some], ids)
    inner = with_decimal_points(inner, decimal, exact_columns(inner.columns, ids))
    owners = [row for row, some in enumerate(parts) for _ in some]
    outer = table.take(owners)
    note = f'each {what} in "{name}" is a row: {len(owners):,}'
    if empty := sum(not some for some in parts):
        note += f"; rows with no {what} are left out: {empty:,}"
    notes = [text for text in outer.notes if not text.startswith(f'"{name}" is left out')]
    return replace(
        outer,
        columns=outer.columns | inner.columns,
        notes=(*notes, note),
        lists=outer.lists | inner.lists,
    )
