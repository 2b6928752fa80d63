"""A table of text cells, whatever file or frame it came from."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import Any, Self

import msgspec

from needrate.common.errors import NeedrateError, suggest
from needrate.common.values import Names, to_text

EXPLORED, PROPENSITY, SHOWN_AT = PROPENSITY_COLUMNS = "explored", "propensity", "shown_at"
"""The columns in which a collected table says how each product came to be shown."""

ORIGIN = "(table)"
"""The column that says which of several stacked tables each row came from."""

KIND = "(kind)"
"""The column that says what an order's status made of each row."""

_CELLS_AT_ONCE = 10_000

cell_items = msgspec.json.Decoder(list[str]).decode
"""Undoes `list_cell`."""


@dataclass(frozen=True)
class Table:
    """Cells have no outer spaces, and a missing one is "". `notes` are for the user."""

    source: str
    columns: dict[str, list[str]]
    notes: tuple[str, ...] = ()
    lists: frozenset[str] = frozenset()
    """The columns that held lists. Each of their lists is now the text of a JSON array."""
    numbers: frozenset[str] = field(default=frozenset(), compare=False)
    """The columns that held floats or decimals, whose point is never a thousands mark."""
    nested: Mapping[str, list[list[dict[str, Any]]]] = field(default_factory=dict, compare=False)
    """Lists of objects, such as an order's lines, by row of the table as it was read."""
    aliases: Mapping[str, str] = field(default_factory=dict)
    """In a table of products: by a variant's id or another, the id of its row."""

    @classmethod
    def from_dicts(cls, source: str, rows: Sequence[Mapping[str, object]]) -> Self:
        names = dict.fromkeys(name for row in rows for name in row)
        return cls.from_columns(source, [(name, [row.get(name) for row in rows]) for name in names])

    @classmethod
    def from_columns(cls, source: str, columns: Iterable[tuple[str, Iterable[object]]]) -> Self:
        spelled: dict[str, list[str]] = {}
        for name, cells in columns:
            if name.strip() in spelled:
                raise NeedrateError(f'{source} has two columns named "{name.strip()}"; rename one')
            spelled[name.strip()] = list(map(to_text, cells))
        return cls(source, spelled)

    @classmethod
    def stack(cls, tables: Sequence[Self]) -> Self:
        """One table with the rows of all. Where a table lacks a column, its cells are empty."""
        if len(tables) == 1:
            return tables[0]
        columns: dict[str, list[str]] = {}
        notes: list[str] = []
        lists: set[str] = set()
        rows = 0
        for table in tables:
            earlier, present = Names(columns), Names(table.columns)
            for name, cells in table.columns.items():
                same = earlier.find(name)
                merged = same if same and present.find(same) == name else name
                columns.setdefault(merged, [""] * rows).extend(cells)
                if name in table.lists:
                    lists.add(merged)
            rows += len(table)
            for cells in columns.values():
                cells.extend([""] * (rows - len(cells)))
        for table in tables:
            notes += [f"{table.source}: {note}" for note in table.notes]
            present = Names(table.columns)
            if absent := [name for name in columns if not present.find(name) and name != KIND]:
                notes.append(f"{table.source}: lacks {', '.join(absent)}; those cells are unknown")
        source = " + ".join(table.source for table in tables)
        return cls(source, columns, tuple(notes), frozenset(lists))

    def __len__(self) -> int:
        return len(next(iter(self.columns.values()), ()))

    def name_of(self, given: str) -> str:
        return column_named(given, self.columns, self.source)

    def require_any(self, names: Sequence[str]) -> None:
        if not any(map(Names(names).find, self.columns)):
            raise NeedrateError(
                f"{self.source} has none of the model's columns; its header should name some of:"
                f" {', '.join(names)}"
            )

    def take(self, rows: Sequence[int]) -> Self:
        columns = {name: [cells[row] for row in rows] for name, cells in self.columns.items()}
        return replace(self, columns=columns, nested={})

    def where(self, keep: Sequence[bool]) -> Self:
        columns = {name: list(compress(cells, keep)) for name, cells in self.columns.items()}
        return replace(self, columns=columns, nested={})

    def changed(self, columns: Mapping[str, list[str]], *notes: str) -> Self:
        return replace(self, columns={**self.columns, **columns}, notes=(*self.notes, *notes))

    def with_lists(self, names: Iterable[str]) -> Self:
        return replace(self, lists=self.lists | (self.columns.keys() & set(names)))

    def without(self, names: Collection[str]) -> Self:
        return replace(self, columns={n: c for n, c in self.columns.items() if n not in names})

    def renamed(self, old: str, new: str) -> Self:
        return replace(self, columns={new if n == old else n: c for n, c in self.columns.items()})

    def rewritten(self, name: str, spellings: Mapping[str, str], what: str) -> Self:
        """With some of a column's cells spelled anew, and a note that shows the form of one."""
        example = min((cell for cell, new in spellings.items() if new != cell), default=None)
        if example is None:
            return self
        cells = [spellings.get(cell, cell) for cell in self.columns[name]]
        new = masked(spellings[example]) or "empty"
        note = f'"{name}": {what} such as {masked(example)} are read as {new}'
        return self.changed({name: cells}, note)

    def to_dicts(self) -> list[dict[str, str]]:
        """Each row by column name, without its missing values."""
        return [
            {name: cell for name, cell in zip(self.columns, row, strict=True) if cell}
            for row in zip(*self.columns.values(), strict=True)
        ]


def column_named(given: str, names: Collection[str], source: str) -> str:
    """A column's name as its table spells it."""
    if name := Names(names).find(given):
        return name
    raise NeedrateError(f'{source} has no column "{given}"; {suggest(given, names)}')


def holds_any(cells: list[str], marks: str) -> bool:
    """Whether a cell has one of these characters. It is far quicker than looking at each."""
    texts = (
        "".join(cells[at : at + _CELLS_AT_ONCE]) for at in range(0, len(cells), _CELLS_AT_ONCE)
    )
    return any(mark in text for text in texts for mark in marks)


def masked(cell: str) -> str:
    """The form of a cell that may be a customer's, for a message.

    >>> masked("Ann-0316")
    'Xxx-0999'
    """
    letters = re.sub(r"[^\W\d_]", lambda found: "X" if found[0].isupper() else "x", cell)
    return re.sub(r"(?<=\d)\d|[^\D0]", "9", letters)


def list_cell(items: Iterable[object]) -> str:
    """A list in a table's cell is the text of a JSON array of strings.

    >>> list_cell(["Drama ", 2.0, None])
    '["Drama","2"]'
    """
    return msgspec.json.encode(list(filter(None, map(to_text, items)))).decode()


def with_lists_found(table: Table) -> Table:
    """Finds the columns of such text, which is also how a database writes a list into CSV."""
    for name, cells in table.columns.items():
        if next(filter(None, cells), "").startswith("["):
            with suppress(msgspec.DecodeError):
                tidy = {cell: cell and list_cell(cell_items(cell)) for cell in set(cells)}
                table = table.changed({name: [tidy[cell] for cell in cells]}).with_lists([name])
    return table
