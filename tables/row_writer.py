"""Writes a table that need not fit in memory, a chunk of rows at a time."""

import csv
import io
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO

import msgspec

from needrate.common.errors import NeedrateError

from .writer import escaped

Row = Sequence[str | int]

_ENDINGS = ".csv", ".jsonl", ".parquet"
_ROW_GROUP_BYTES = 4 << 20


@dataclass(frozen=True)
class RowWriter:
    """Encoding is apart from writing, so that several processes can share it."""

    ending: str
    columns: Mapping[str, type]

    def __post_init__(self) -> None:
        if self.ending not in _ENDINGS:
            raise NeedrateError(
                f'can\'t write a file that ends in "{self.ending}"; use .csv, .jsonl or .parquet'
            )
        if self.ending == ".parquet":
            import_module("polars")  # A missing extra must show before the work.

    def encode(self, rows: Iterable[Row]) -> bytes:
        r"""
        >>> RowWriter(".csv", {"title": str, "rank": int}).encode([("=1+1", 1)])
        b"'=1+1,1\r\n"
        """
        if self.ending != ".csv":
            objects = [dict(zip(self.columns, row, strict=True)) for row in rows]
            return msgspec.json.Encoder().encode_lines(objects)
        csv.writer(text := io.StringIO()).writerows(map(escaped, map(str, row)) for row in rows)
        return text.getvalue().encode()

    def write(self, file: BinaryIO, chunks: Iterable[bytes]) -> None:
        """Each chunk is from `encode`."""
        if self.ending == ".parquet":
            self._write_parquet(file, chunks)
            return
        if self.ending == ".csv":
            file.write(self.encode([list(self.columns)]))
        file.writelines(chunks)

    def _write_parquet(self, file: BinaryIO, chunks: Iterable[bytes]) -> None:
        """Polars can't append to a file, but it joins files without holding them."""
        import polars

        schema = polars.Schema(self.columns)
        with TemporaryDirectory() as folder:
            parts: list[Path] = []
            for lines in _joined(chunks):
                parts.append(Path(folder, str(len(parts))))
                polars.read_ndjson(lines, schema=schema).write_parquet(parts[-1])
            whole = polars.scan_parquet(parts) if parts else polars.LazyFrame(schema=schema)
            whole.sink_parquet(file)


def _joined(chunks: Iterable[bytes]) -> Iterable[bytes]:
    held = bytearray()
    for chunk in chunks:
        held += chunk
        if len(held) >= _ROW_GROUP_BYTES:
            yield bytes(held)
            held.clear()
    if held:
        yield bytes(held)
