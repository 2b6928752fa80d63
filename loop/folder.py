"""The folder that keeps collected ratings for longer than Kafka does.

`state.json` lists the parts, and how far they reach in Kafka. A part is written before the state
that lists it, and each file is replaced atomically. So a run that is killed leaves either both, or
a part that the next run overwrites.
"""

import fcntl
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Literal, TypeVar

import msgspec

from needrate.models import NeedrateError
from needrate.models.files import read_file, write_file

T = TypeVar("T")
Row = dict[str, str]

_decode_rows = msgspec.json.Decoder(Row).decode_lines


class State(msgspec.Struct):
    format: Literal[1]
    name: str
    parts: list[str] = []
    offsets: dict[str, int] = {}
    untried: int = 0
    """How many ratings have come since a model was last trained."""


class InUse(Exception):
    pass


class Folder:
    def __init__(self, path: Path, name: str) -> None:
        self._path, self._state_path = path, path / "state.json"
        self.state = State(1, name)
        if self._state_path.exists():
            self.state = self._read(self._state_path, msgspec.json.Decoder(State).decode)
        elif any(path.glob("ratings-*")):
            raise NeedrateError(f"{path} has ratings but no state.json; restore it, or move them")
        else:
            self._save()
        if self.state.name != name:
            raise NeedrateError(f'{path} holds the ratings of "{self.state.name}"; name another')

    def add(self, rows: Sequence[Row], offsets: Mapping[str, int]) -> None:
        if rows:
            self.state.parts.append(part := f"ratings-{len(self.state.parts) + 1:05}.jsonl")
            self._write(part, rows)
        self.state.offsets |= offsets
        self.state.untried += len(rows)
        self._save()

    def note_trained(self) -> None:
        self.state.untried = 0
        self._save()

    def rows(self, sift: Callable[[list[Row]], list[Row]]) -> tuple[list[Row], int]:
        """Those that `sift` keeps, and how many it has had deleted for good."""
        rows, deleted = list[Row](), 0
        for part in self.state.parts:
            stored = self._read(self._path / part, _decode_rows)
            if len(kept := sift(stored)) < len(stored):
                self._write(part, kept)
            rows, deleted = rows + kept, deleted + len(stored) - len(kept)
        return rows, deleted

    def _write(self, part: str, rows: Sequence[Row]) -> None:
        write_file(self._path / part, msgspec.json.Encoder().encode_lines(rows))

    def _save(self) -> None:
        write_file(self._state_path, msgspec.json.format(msgspec.json.encode(self.state)))

    def _read(self, path: Path, decode: Callable[[bytes], T]) -> T:
        try:
            return decode(read_file(path))
        except msgspec.DecodeError as error:
            raise NeedrateError(f"{path} is damaged or too new ({error}); restore it") from None


@contextmanager
def locked(path: Path, name: str) -> Iterator[Folder]:
    """Raises InUse if another run has it. The lock ends with its process, however that ends."""
    try:
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock = (path / ".lock").open("w")
    except OSError as error:
        raise NeedrateError(f"can't use the folder {path}: {error.strerror}") from None
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InUse from None
        yield Folder(path, name)
