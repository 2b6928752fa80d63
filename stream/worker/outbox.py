"""Files of records that Kafka has yet to take. They outlast the worker, even after kill -9.

Workers may share the folder. Each file is locked by whoever writes or sends it, and any worker
sends one that is not locked. A file is a series of entries: a size in four bytes, and MessagePack.
"""

import asyncio
import fcntl
import os
import secrets
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, suppress
from io import FileIO
from pathlib import Path

from needrate.common.files import try_lock

MOST_BYTES = 1 << 30

_SIZE_BYTES = 4
_FILE_BYTES = 4 << 20
_PATTERN = "*.records-1"


class Outbox:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._file: FileIO | None = None

    def append(self, entries: bytes, is_last: bool = False) -> None:
        """All of them, or else it raises OSError. The last may go past the limit."""
        if not self._file and not is_last and size_of(self.folder) >= MOST_BYTES:
            raise OSError(f"it holds {MOST_BYTES >> 20:,} MiB already")
        file = self._file = self._file or self._new_file()
        start = file.tell()
        try:
            if file.write(entries) < len(entries):
                raise OSError("its disk is full")
        except OSError:
            self._file = None
            with file:
                file.truncate(start)
            if not start:
                Path(file.name).unlink()
            raise
        if file.tell() > _FILE_BYTES:
            self.seal()

    def seal(self) -> None:
        """Lets what has been appended be sent."""
        file, self._file = self._file, None
        if file:
            file.close()

    @asynccontextmanager
    async def oldest(self) -> AsyncIterator[tuple[Path, bytes] | None]:
        """A file that nobody else holds, and its content. It is deleted if the block succeeds."""
        for path, file in self._free_files():
            try:
                yield path, file.readall()
                path.unlink(missing_ok=True)
            finally:  # Closing a deleted file can wait a tenth of a second for the disk.
                await asyncio.to_thread(file.close)
            return
        yield None

    def close(self) -> int:
        """Makes the files safe from a loss of power. Gives how many bytes wait for a worker."""
        self.seal()
        size = 0
        for _, file in self._free_files():
            with file:
                os.fsync(file.fileno())
                size += os.fstat(file.fileno()).st_size
        return size

    def _new_file(self) -> FileIO:
        self.folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.folder.mkdir(mode=0o700, exist_ok=True)
        name = _PATTERN.replace("*", f"{time.time_ns()}-{secrets.token_hex(4)}")
        file = FileIO(str(self.folder / name), "x", opener=_privately)
        try:
            fcntl.flock(file, fcntl.LOCK_EX)
        except OSError:
            file.close()
            Path(file.name).unlink()
            raise
        return file

    def _free_files(self) -> Iterator[tuple[Path, FileIO]]:
        """Each is locked, until it is closed."""
        for path in sorted(self.folder.glob(_PATTERN)):
            with suppress(FileNotFoundError):
                if not path.stat().st_size:  # Its writer may not have locked it yet.
                    continue
                file = FileIO(path, "r+")
                if try_lock(file) and path.exists():  # Whoever held it last may have sent it.
                    yield path, file
                file.close()


def size_of(folder: Path) -> int:
    size = 0
    for path in folder.glob(_PATTERN):
        with suppress(FileNotFoundError):
            size += path.stat().st_size
    return size


def entry(content: bytes) -> bytes:
    return len(content).to_bytes(_SIZE_BYTES) + content


def contents(entries: bytes) -> Iterator[bytes]:
    start = 0
    while start < len(entries):
        size, start = int.from_bytes(entries[start : start + _SIZE_BYTES]), start + _SIZE_BYTES
        yield entries[start : start + size]
        start += size


def _privately(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)
