"""A list in a table's cell is the text of a JSON array of strings."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

import msgspec

from needrate.common.values import to_text

from .table import Table

cell_items = msgspec.json.Decoder(list[str]).decode


def list_cell(items: Iterable[object]) -> str:
    """
    >>> list_cell(["Drama ", 2.0, None])
    '["Drama","2"]'
    """
    return msgspec.json.encode(list(filter(None, map(to_text, items)))).decode()


def with_lists(table: Table) -> Table:
    """Finds the columns of such text, which is also how a database writes a list into CSV."""
    for name, cells in table.columns.items():
        if next(filter(None, cells), "").startswith("["):
            with suppress(msgspec.DecodeError):
                tidy = {cell: cell and list_cell(cell_items(cell)) for cell in set(cells)}
                columns = table.columns | {name: [tidy[cell] for cell in cells]}
                table = replace(table, columns=columns, lists=table.lists | {name})
    return table
