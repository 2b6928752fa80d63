"""Unpacks a file whose name ends in .gz."""

import gzip
import io
import zlib
from pathlib import Path

from needrate.common.errors import NeedrateError
from needrate.common.files import read_file

_MIB = 2**20
_MOST_GROWTH = 200
_ALWAYS_ALLOWED, _NEVER_ALLOWED = 64 * _MIB, 2048 * _MIB


def ending(path: Path) -> str:
    """
    >>> ending(Path("ratings.CSV.gz"))
    '.csv'
    """
    return Path(path.name.lower().removesuffix(".gz")).suffix


def read_unpacked(path: Path) -> bytes:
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
