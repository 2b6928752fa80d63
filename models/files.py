"""Reading and writing whole files, with errors that a user can act on."""

import secrets
from pathlib import Path

from .errors import NeedrateError, suggest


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
    """Write by rename, so that a failure leaves the old file and no reader sees half of one."""
    try:
        if path.exists() and not path.is_file():  # Such as /dev/stdout, which a rename would break.
            path.write_bytes(content)
            return
        target = path.resolve()
        draft = target.with_name(f".{secrets.token_hex(8)}.draft")
        try:
            draft.write_bytes(content)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise NeedrateError(f"can't write {path}: {error.strerror}") from None
