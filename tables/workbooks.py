"""Reads the longest sheet of an Excel or OpenDocument workbook."""

import os
import pickle
import subprocess
import sys
from collections.abc import Collection
from dataclasses import replace
from datetime import timedelta
from typing import Any

from needrate.common.errors import NeedrateError
from needrate.common.values import to_text
from needrate.tables import sheet_process

from .frames import seconds_note
from .grid import table_from_grid
from .id_repair import id_columns, refuse_rounded
from .table import Table

_MIB = 2**20
_BASE_MEMORY, _MEMORY_PER_BYTE = 128 * _MIB, 500
_EXACT_NUMBERS = 10**15  # A spreadsheet keeps 15 digits.


class _Rounded(str):
    """The text of a number with more digits than a spreadsheet keeps."""


class _Seconds(str):
    """The text of a duration."""


def read_workbook(content: bytes, source: str, ids: Collection[str]) -> Table:
    sheet, sheets, rows = _longest_sheet(content, source)
    table = table_from_grid(source, ((at, list(map(_cell, row))) for at, row in rows.items()))
    notes = [f'read the sheet "{sheet}", which has the most rows'] * (sheets > 1)
    named = id_columns(table.columns, ids)
    for name, cells in table.columns.items():
        if name in named:
            refuse_rounded(table, name, {cell for cell in cells if isinstance(cell, _Rounded)})
        if _Seconds in map(type, cells):
            notes.append(seconds_note(name))
    columns = {str(name): list(map(str, cells)) for name, cells in table.columns.items()}
    return replace(table, columns=columns, notes=(*notes, *table.notes))


def _cell(value: object) -> str:
    if isinstance(value, timedelta):
        return _Seconds(to_text(value.total_seconds()))
    if isinstance(value, int | float) and abs(value) >= _EXACT_NUMBERS:
        return _Rounded(to_text(value))
    return to_text(value)


def _longest_sheet(content: bytes, source: str) -> Any:
    """Its name, the number of sheets, and its rows by their numbers."""
    limit = _BASE_MEMORY + _MEMORY_PER_BYTE * len(content)
    command = [sys.executable, "-P", sheet_process.__file__, str(limit), str(os.getpid())]
    done = subprocess.run(command, input=content, capture_output=True, check=False)
    if done.returncode == 0:
        return pickle.loads(done.stdout)
    said = done.stderr.decode(errors="replace").strip()
    if done.returncode < 0 or "MemoryError" in said:
        raise NeedrateError(
            f"{source} needs over {limit // _MIB:,} MiB, the limit for a workbook of its size, so a"
            " sheet probably has a cell far from its table; find it with Ctrl+End and delete it,"
            " or save the table as CSV"
        )
    reason = said.rpartition("\n")[2]
    raise NeedrateError(f"{source} is not a workbook ({reason}); save it again")
