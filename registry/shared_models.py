"""One copy of each prepared model's arrays, for all the processes of `serve --workers`.

The first that needs a model builds it, and pickles it with the large arrays in a file of their
own. Every process then maps that file. Ids and texts are Python objects, so each has its own.
"""

import fcntl
import logging
import mmap
import pickle
import shutil
from collections.abc import Callable
from pathlib import Path

from needrate.models import Model

log = logging.getLogger(__name__)

_LEAST_BYTES = 1 << 16
_ALIGNMENT = 64
_KEPT = 3
"""Versions. Those who have mapped an older one keep it."""


class SharedModels:
    def __init__(self, folder: Path) -> None:
        """Only this user may be able to write in the folder, since a pickle can run code."""
        self._folder = folder

    def get(self, digest: str, load: Callable[[], Model]) -> Model:
        place, model = self._folder / f"model-{digest.encode().hex()[:64]}", None
        try:
            with (self._folder / "models.lock").open("a") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                if not place.exists():
                    self._store(model := load(), place)
                    model = None
                return _mapped(place)
        except OSError as error:
            log.warning("This process has its own copy of the model (%s); check TMPDIR", error)
            return model or load()

    def _store(self, model: Model, place: Path) -> None:
        draft = self._folder / "draft"
        newest_last = sorted(self._folder.glob("model-*"), key=lambda path: path.stat().st_mtime)
        for old in draft, *newest_last[: 1 - _KEPT]:
            shutil.rmtree(old, ignore_errors=True)
        draft.mkdir()
        spans: list[slice] = []
        with (draft / "arrays").open("wb") as arrays, (draft / "objects").open("wb") as objects:

            def stays(buffer: pickle.PickleBuffer) -> bool:
                if (size := buffer.raw().nbytes) >= _LEAST_BYTES:
                    spans.append(slice(arrays.tell(), arrays.tell() + size))
                    arrays.write(buffer.raw())
                    arrays.write(bytes(-size % _ALIGNMENT))
                return size < _LEAST_BYTES

            pickle.dump(model.parts(), objects, protocol=5, buffer_callback=stays)
        (draft / "spans").write_bytes(pickle.dumps(spans))
        draft.rename(place)


def _mapped(place: Path) -> Model:
    spans, whole = pickle.loads((place / "spans").read_bytes()), memoryview(b"")
    with (place / "arrays").open("rb") as arrays, (place / "objects").open("rb") as objects:
        if spans:  # Kernels take only arrays that could be written. None is.
            whole = memoryview(mmap.mmap(arrays.fileno(), 0, access=mmap.ACCESS_COPY))
        return Model.of_parts(pickle.load(objects, buffers=map(whole.__getitem__, spans)))
