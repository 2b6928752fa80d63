"""Keeps a model's catalogue as the store has it."""

import logging
import time
from dataclasses import replace
from pathlib import Path
from typing import Literal

import msgspec

from needrate.models import Model, NeedrateError
from needrate.models.files import read_file, write_file
from needrate.models.listings import Listing
from needrate.registry.store import Registry
from needrate.scoring.deployed import Deployed
from needrate.scoring.encoding.predictions import writer_for

from .products import ProductStore, listing_of
from .records import decode

log = logging.getLogger(__name__)

_SECONDS_BETWEEN_COPIES = 5
_PRODUCTS_COPIED_A_SECOND = 10_000


class _Copy(msgspec.Struct):
    format: Literal[1]
    products: dict[str, bytes]


class CatalogueFollower:
    """`path` keeps a copy of the products, for a worker that restarts while Redis is away."""

    def __init__(self, registry: Registry, path: Path | None = None) -> None:
        self._store, self._path = ProductStore(registry), path
        self._records: dict[str, bytes] = {}
        self._has_all = False
        self._last_number = 0
        self._changed: dict[str, bytes] = {}
        """Since the last call of `current`."""
        self._copy_at: float | None = None
        self._copied = -float("inf")

    def refresh(self) -> None:
        for number, records in self._store.changes(self._last_number):
            self._last_number = number
            self._changed |= records
            self._records |= records
        self._has_all = True
        if self._changed and self._copy_at is None:
            rest = _SECONDS_BETWEEN_COPIES + len(self._records) / _PRODUCTS_COPIED_A_SECOND
            self._copy_at = self._copied + rest
        if self._copy_at is not None and time.monotonic() >= self._copy_at:
            self._copy_at, self._copied = None, time.monotonic()
            self._save()

    def current(self, deployed: Deployed) -> Deployed:
        """Each of its models is either as it was published, or from the last call."""
        changed, self._changed = self._changed, {}

        def updated(one: Deployed) -> Deployed:
            records = changed if one.model.trained else self._all()
            return replace(one, model=self._updated(one.model, records))

        rollout = deployed.rollout
        return replace(
            updated(deployed),
            rollout=rollout and replace(rollout, candidate=updated(rollout.candidate)),
        )

    def _updated(self, model: Model, records: dict[str, bytes]) -> Model:
        if not records or not model.predictor.catalogue:
            return model
        listings: dict[str, Listing] = {}
        for name, stored in records.items():
            try:
                listings[name] = listing_of(decode(stored))
            except ValueError as error:
                log.error('The stored product "%.100s" is damaged, and not used: %s', name, error)
        writer_for(model := model.updated(listings))  # So that its first batch need not wait.
        return model

    def _all(self) -> dict[str, bytes]:
        return self._records if self._has_all else self._load() | self._records

    def _save(self) -> None:
        try:
            if self._path and self._records:
                self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                write_file(self._path, msgspec.msgpack.encode(_Copy(1, self._records)))
        except (OSError, NeedrateError) as error:
            log.warning("No copy of the catalogue is kept on disk (%s); set --cache-dir", error)
            self._path = None

    def _load(self) -> dict[str, bytes]:
        try:
            if self._path and self._path.exists():
                return msgspec.msgpack.decode(read_file(self._path), type=_Copy).products
        except (OSError, ValueError) as error:
            log.warning("The copy in %s is not used: %s", self._path, error)
        return {}


def with_stored_products(registry: Registry, deployed: Deployed) -> Deployed:
    """For a command that ends."""
    follower = CatalogueFollower(registry)
    follower.refresh()
    return follower.current(deployed)
