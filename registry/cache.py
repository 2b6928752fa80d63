"""The last good live model and placements, on disk, for a restart while Redis is away."""

import hashlib
import logging
from pathlib import Path
from typing import Literal

import msgspec

from needrate.common.errors import NeedrateError
from needrate.common.files import read_file, write_file
from needrate.events.placements import Placements
from needrate.models import Model
from needrate.scoring.batch import Deployed

log = logging.getLogger(__name__)


class _Entry(msgspec.Struct):
    format: Literal[1]
    version: int | None
    digest: str
    model: msgspec.Raw


class _Rules(msgspec.Struct):
    format: Literal[1]
    version: int | None
    digest: str
    text: str


class Cache:
    """A fault here is logged and passed over: it must not stop a worker that Redis can serve."""

    def __init__(self, folder: Path, address: str, name: str) -> None:
        self._name = name
        source = hashlib.sha256(f"{address}/{name}".encode()).hexdigest()[:16]
        self.path = folder / f"{name}-{source}.json"
        self.catalogue_path = self.path.with_suffix(".products")
        self._rules_path = self.path.with_suffix(".rules")

    def save(self, live: Deployed) -> None:
        model = live.model
        fields = msgspec.json.encode({"format": 1, "version": live.version, "digest": model.digest})
        # Unlike an encoder, `join` lets other threads run while it copies a large model.
        content = b"".join([fields[:-1], b',"model":', model.to_json(), b"}"])
        _write(self.path, content, "model")

    def save_placements(self, placements: Placements) -> None:
        entry = _Rules(1, placements.version, placements.digest, placements.text)
        _write(self._rules_path, msgspec.json.encode(entry), "placements")

    def load_placements(self) -> Placements:
        try:
            if self._rules_path.exists():
                entry = msgspec.json.decode(read_file(self._rules_path), type=_Rules)
                placements = Placements.parse(entry.text, "its text", entry.version)
                if placements.digest != entry.digest:
                    raise NeedrateError("its text has been changed")
                return placements
        except (OSError, ValueError) as error:
            log.warning("The copy in %s is not used: %s", self._rules_path, error)
        return Placements()

    def load(self) -> Deployed | None:
        try:
            if not self.path.exists():
                return None
            entry = msgspec.json.decode(read_file(self.path), type=_Entry)
            model = Model.from_json(bytes(entry.model), "its model")
            if model.digest != entry.digest:
                raise NeedrateError("its model has been changed")
        except (OSError, ValueError) as error:
            log.warning("The copy in %s is not used: %s", self.path, error)
            return None
        return Deployed(self._name, entry.version, model.prepared())


def _write(path: Path, content: bytes, what: str) -> None:
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_file(path, content)
    except (OSError, NeedrateError) as error:
        log.warning("No copy of the %s is kept on disk (%s); set --cache-dir", what, error)
