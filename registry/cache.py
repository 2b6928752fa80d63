"""The last good live model, on disk, for a worker that restarts while Redis is away."""

import hashlib
import logging
from pathlib import Path
from typing import Literal

import msgspec

from needrate.common.errors import NeedrateError
from needrate.common.files import read_file, write_file
from needrate.models import Model
from needrate.scoring.batch import Deployed

log = logging.getLogger(__name__)


class _Entry(msgspec.Struct):
    format: Literal[1]
    version: int | None
    digest: str
    model: msgspec.Raw


class Cache:
    """A fault here is logged and passed over: it must not stop a worker that Redis can serve."""

    def __init__(self, folder: Path, address: str, name: str) -> None:
        self._name = name
        source = hashlib.sha256(f"{address}/{name}".encode()).hexdigest()[:16]
        self.path = folder / f"{name}-{source}.json"
        self.catalogue_path = self.path.with_suffix(".products")

    def save(self, live: Deployed) -> None:
        model = live.model
        fields = msgspec.json.encode({"format": 1, "version": live.version, "digest": model.digest})
        # Unlike an encoder, `join` lets other threads run while it copies a large model.
        content = b"".join([fields[:-1], b',"model":', model.to_json(), b"}"])
        try:
            self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            write_file(self.path, content)
        except (OSError, NeedrateError) as error:
            log.warning("No copy of the model is kept on disk (%s); set --cache-dir", error)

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
        return Deployed(self._name, entry.version, model)
