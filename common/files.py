"""Reading and writing whole files, with errors that a user can act on."""

import fcntl
import glob
import gzip
import io
import os
import secrets
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, BinaryIO

from .errors import NeedrateError, suggest

_NAME_IN_DRAFT = 40

_MIB = 2**20
_MOST_GROWTH = 200
_ALWAYS_ALLOWED, _NEVER_ALLOWED = 64 * _MIB, 2048 * _MIB


def read_file(path: Path, most_bytes: int = -1) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(most_bytes)
    except FileNotFoundError:
        alike = sorted(other.name for other in path.parent.glob("*") if other.suffix == path.suffix)
        hint = suggest(path.name, alike) if alike else "check the path"
        raise NeedrateError(f"there is no file {path}; {hint}") from None
    except OSError as error:
        raise NeedrateError(f"can't read {path}: {error.strerror}") from None


def write_file(path: Path, content: bytes) -> None:
    with whole_file(path) as file:
        file.write(content)


@contextmanager
def whole_file(path: Path) -> Iterator[BinaryIO]:
    """Write by rename, so that neither a reader nor a power cut finds half a file."""
    try:
        if path.exists() and not path.is_file():  # Such as /dev/stdout, which a rename would break.
            with path.open("wb") as file:
                yield file
            return
        target = path.resolve()
        draft = target.with_name(f".{target.name[:_NAME_IN_DRAFT]}.{secrets.token_hex(8)}.draft")
        try:
            with draft.open("xb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
        sync_folder(target.parent)
    except OSError as error:
        raise NeedrateError(f"can't write {path}: {error.strerror}") from None


def sync_folder(path: Path) -> None:
    """A file's name is part of its folder, and reaches the disk only with that."""
    folder = os.open(path, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)


def remove_drafts(folder: Path, name: str = "") -> None:
    """What killed writers have left of the file with this name, or else of any."""
    start = f".{glob.escape(name[:_NAME_IN_DRAFT])}" if name else "*"
    for draft in folder.glob(f"{start}.{'[0-9a-f]' * 16}.draft"):
        try:
            draft.unlink(missing_ok=True)
        except OSError as error:
            raise NeedrateError(f"can't delete {draft}: {error.strerror}") from None


def try_lock(file: IO[Any]) -> bool:
    """False if another has it. The lock ends when the file is closed, or its process ends."""
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


@contextmanager
def owner_only() -> Iterator[None]:
    """Nobody else can read the files that this process makes meanwhile. For customers' data."""
    before = os.umask(0o077)
    try:
        yield
    finally:
        os.umask(before)


def ending(path: Path) -> str:
    """
    >>> ending(Path("ratings.CSV.gz"))
    '.csv'
    """
    return Path(path.name.lower().removesuffix(".gz")).suffix


def read_unpacked(path: Path) -> bytes:
    """Unpacks a file whose name ends in .gz."""
    content = read_file(path)
    if path.suffix.lower() != ".gz":
        return content
    limit = min(max(_ALWAYS_ALLOWED, _MOST_GROWTH * len(content)), _NEVER_ALLOWED)
    try:
        with gzip.open(io.BytesIO(content)) as file:
            # Seeking keeps nothing, so a bomb is refused in little memory.
            if file.seek(limit + 1) > limit:
                raise NeedrateError(
                    f"{path} unpacks to over {limit // _MIB:,} MiB, the limit for a gzip file of"
                    " its size; if you trust it, unpack it with gunzip first"
                )
        return gzip.decompress(content)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise NeedrateError(
            f"{path} is not a whole gzip file ({error}); copy it again, or take .gz off its name"
            " if it is already unpacked"
        ) from None
