"""A program that takes a workbook on standard input, and pickles its longest sheet.

calamine allocates every cell between a sheet's corners, and aborts if it can't. Only a process of
its own can give it a limit. This imports nothing of needrate, so that it starts quickly.
"""

import ctypes
import io
import os
import pickle
import resource
import signal
import sys
from contextlib import suppress
from typing import Any

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook

_PR_SET_PDEATHSIG = 1


def main() -> None:
    limit, parent = map(int, sys.argv[1:])
    if sys.platform == "linux":  # No thread could watch the parent while calamine holds the GIL.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() != parent:
        return
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(ValueError):  # The limit is already lower, or the system has none.
        resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(sys.stdin.buffer.read()))
        sheets = ((name, _filled_rows(book.get_sheet_by_name(name))) for name in book.sheet_names)
        name, rows = max(sheets, key=lambda sheet: len(sheet[1]), default=("", {}))
    except CalamineError as error:
        sys.exit(str(error))
    pickle.dump((name, len(book.sheet_names), rows), sys.stdout.buffer)


def _filled_rows(sheet: CalamineSheet) -> dict[int, list[Any]]:
    """By their numbers, and from column A on."""
    if sheet.start is None:
        return {}
    margin = [""] * sheet.start[1]
    rows = enumerate(sheet.iter_rows(), 1)
    return {number: margin + row for number, row in rows if row.count("") < len(row)}


if __name__ == "__main__":
    main()
