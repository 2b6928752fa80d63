"""The folder that keeps collected ratings, purchases and views for longer than Kafka does.

`state.json` lists the parts, and how far they reach in Kafka. A part is written before the state
that lists it, and each file is replaced atomically. So a run that is killed leaves either both, or
a part that the next run deletes and collects again.
"""

import stat
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import Literal, TypeVar

import msgspec

from needrate.common.errors import NeedrateError
from needrate.common.files import (
    owner_only,
    read_file,
    remove_drafts,
    sync_folder,
    try_lock,
    write_file,
)

from .rows import Row

T = TypeVar("T")
Sift = Callable[[list[Row]], list[Row]]

_decode_rows = msgspec.json.Decoder(Row).decode_lines


class State(msgspec.Struct):
    format: Literal[1]
    name: str
    parts: list[str] = []
    offsets: dict[str, int] = {}
    untried: int = 0
    """How many ratings have come since a model was last trained."""
    purchases: list[str] = []
    """Like `parts`, which hold the ratings. Returns and dislikes are among them."""
    browsing: list[str] = []
    """Views and carts."""
    untried_activity: int = 0
    """Like `untried`, for all but ratings."""
    exported: int = 0
    """How many rows the tables had when a model was last trained."""


class InUse(Exception):
    pass


class Folder:
    def __init__(self, path: Path, name: str) -> None:
        self._path, self._state_path = path, path / "state.json"
        self.state = State(1, name)
        if self._state_path.exists():
            self.state = self._read(self._state_path, msgspec.json.Decoder(State).decode)
        elif any(path.glob("ratings-*")) or any(
            any(path.glob(f"{kind}-[0-9]*.jsonl")) for kind in self._parts
        ):
            raise NeedrateError(f"{path} has ratings but no state.json; restore it, or move them")
        else:
            self._save()
        if self.state.name != name:
            raise NeedrateError(f'{path} holds the ratings of "{self.state.name}"; name another')
        try:
            self._tidy()
        except OSError as error:
            raise NeedrateError(f"can't use {error.filename}: {error.strerror}") from None

    def add(
        self,
        rows: Sequence[Row],
        offsets: Mapping[str, int],
        purchases: Sequence[Row] = (),
        browsing: Sequence[Row] = (),
    ) -> None:
        for kind, new in ("ratings", rows), ("purchases", purchases), ("browsing", browsing):
            if new:
                self._write(part := self._next_part(kind), new)
                self._parts[kind].append(part)
        self.state.offsets |= offsets
        self.state.untried += len(rows)
        self.state.untried_activity += len(purchases) + len(browsing)
        self._save()

    def note_trained(self, exported: int) -> None:
        self.state.exported = exported
        self.state.untried = self.state.untried_activity = 0
        self._save()

    def rows(self, sift: Sift) -> tuple[list[Row], int]:
        """The ratings that `sift` keeps, and how many it has had deleted for good."""
        return self._sifted(self.state.parts, sift)

    def purchases(self, sift: Sift) -> tuple[list[Row], int]:
        return self._sifted(self.state.purchases, sift)

    def browsing(self, sift: Sift) -> tuple[list[Row], int]:
        """`sift` gets the latest part first."""
        return self._sifted(self.state.browsing[::-1], sift)

    @property
    def _parts(self) -> dict[str, list[str]]:
        state = self.state
        return {"ratings": state.parts, "purchases": state.purchases, "browsing": state.browsing}

    def _next_part(self, kind: str) -> str:
        return f"{kind}-{len(self._parts[kind]) + 1:05}.jsonl"

    def _tidy(self) -> None:
        """Deletes what a killed run left, and closes the folder and its files to other users."""
        remove_drafts(self._path)
        for kind in self._parts:
            (self._path / self._next_part(kind)).unlink(missing_ok=True)
        names = ".lock", self._state_path.name, *chain(*self._parts.values())
        for name in names:
            if (file := self._path / name).exists() and file.stat().st_mode & 0o077:
                file.chmod(0o600)
        # A folder that users share, or a mounted volume, is not ours to close.
        if not (mode := self._path.stat().st_mode) & stat.S_ISVTX:
            with suppress(PermissionError):
                self._path.chmod(stat.S_IMODE(mode) & ~0o077)

    def _sifted(self, parts: list[str], sift: Sift) -> tuple[list[Row], int]:
        rows, deleted = list[Row](), 0
        for part in parts:
            stored = self._read(self._path / part, _decode_rows)
            if len(kept := sift(stored)) < len(stored):
                self._write(part, kept)
            rows += kept
            deleted += len(stored) - len(kept)
        return rows, deleted

    def _write(self, part: str, rows: Sequence[Row]) -> None:
        with owner_only():
            write_file(self._path / part, msgspec.json.Encoder().encode_lines(rows))

    def _save(self) -> None:
        with owner_only():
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
        if not path.is_dir():
            path.mkdir(mode=0o700, parents=True, exist_ok=True)
            sync_folder(path.resolve().parent)
        with owner_only():
            lock = (path / ".lock").open("w")
    except OSError as error:
        raise NeedrateError(f"can't use the folder {path}: {error.strerror}") from None
    with lock:
        if not try_lock(lock):
            raise InUse
        yield Folder(path, name)
