"""Keeps a model's catalogue, and what is selling now, as the store has them."""

import logging
import time
from collections.abc import Callable, Collection
from dataclasses import replace
from pathlib import Path
from typing import Literal

import msgspec

from needrate.common.errors import NeedrateError
from needrate.common.files import read_file, write_file
from needrate.common.troubles import Troubles
from needrate.models import Model
from needrate.recommend.catalogue import Listing
from needrate.registry.registry import Registry
from needrate.scoring.batch import Deployed

from .completeness import Completeness, Part, Parts, State, StoreLost, Witness, highest
from .products import ProductStore, listing_of
from .records import Record, decode, settled
from .spellings import are_two
from .trends import Trends

log = logging.getLogger(__name__)

_SECONDS_BETWEEN_COPIES = 5
_SECONDS_BETWEEN_TRENDS = 2
_STALE_SECONDS = 5
_PRODUCTS_COPIED_A_SECOND = 10_000


class _Copy(msgspec.Struct):
    format: Literal[1]
    products: dict[str, bytes]
    seen: dict[Part, int] = {}


class CatalogueFollower:
    """While the store is lost, the catalogue stays as it last was.

    `path` keeps a copy, for a worker that restarts then, or while Redis is away.
    """

    def __init__(
        self,
        registry: Registry,
        path: Path | None = None,
        troubles: Troubles | None = None,
        read_ledger: Callable[[], Parts] | None = None,
    ) -> None:
        self._read_ledger = read_ledger
        self._store, self._completeness = ProductStore(registry), Completeness(registry)
        self._path, self.witness = path, Witness(registry.name)
        troubles = troubles or Troubles()
        self.lost = troubles.new("store", "The store is whole again")
        self._empty = troubles.new("model")
        self._name = registry.name
        self._records: dict[str, bytes] = {}
        self.is_known = False
        """Whether it has a whole catalogue, from Redis or from the copy."""
        self._last_number: int | None = None
        """None if the records are not those of the store as it is now."""
        self._changed: set[str] | None = set()
        """Since the last call of `current`. None is all."""
        self._spellings: dict[str, dict[str, set[str]]] = {}
        """By digest and product, the other spellings that it is stored under."""
        self._trends, self._trends_read = Trends(registry), -float("inf")
        self._shares: dict[str, float] = {}
        self._is_copied, self._copied = True, -float("inf")
        self.asked_at = self._last_asked = self._served_at = -float("inf")
        """When the served one was asked for, when the latest was, and since when it is served."""
        self._load()

    @property
    def is_stale(self) -> bool:
        return time.monotonic() > self._served_at + _STALE_SECONDS

    def refresh(self) -> None:
        began = time.monotonic()
        try:
            self._follow()
        except StoreLost as error:
            self._last_number = None
            self.lost.begin(str(error))
            return
        self._last_asked = began
        self.lost.end()
        if began >= self._trends_read + _SECONDS_BETWEEN_TRENDS:
            self._shares, self._trends_read = self._trends.shares(time.time_ns() // 10**6), began
        rest = _SECONDS_BETWEEN_COPIES + len(self._records) / _PRODUCTS_COPIED_A_SECOND
        if time.monotonic() >= self._copied + rest:
            self.save()

    def _follow(self) -> None:
        seen = self.witness.seen
        self._ask_the_ledger(state := self._completeness.read())
        self.witness.check(state)
        number, changed = self._last_number or 0, dict[str, bytes]()
        for last, records in self._store.changes(number):
            changed.update(records)
            number = last
        if changed:
            self.witness.check(self._completeness.read())
        if self._last_number is None:
            self._records, self._changed = changed, None
        else:
            self._records |= changed
            self._changed = None if self._changed is None else self._changed | changed.keys()
        self._last_number, self.is_known = number, True
        self._is_copied &= not changed and seen == self.witness.seen
        if state.has or state.topics:
            self._empty.end()
        else:
            self._empty.begin(
                f"The store is empty, so every customer is new; run `needrate load {self._name}`,"
                f" or `needrate monitor {self._name} --remember`"
            )

    def _ask_the_ledger(self, state: State) -> None:
        """Once, unless a monitor has. While Kafka is away, only an empty store is in doubt."""
        if self._read_ledger and not state.topics:
            try:
                self.witness.seen = highest(self.witness.seen, self._read_ledger())
            except NeedrateError:
                if not (state.has or self.is_known):
                    raise
        self._read_ledger = None

    def current(self, deployed: Deployed) -> Deployed:
        """Each of its models is either as it was published, or from the last call."""
        changed, self._changed = self._changed, set()
        spellings, self._spellings = self._spellings, {}

        def updated(served: Deployed) -> Deployed:
            model, digest = served.model, served.model.digest
            if changed is None or not model.trained:
                self._spellings[digest] = {}
                model = self._updated(model.trained or model, self._records)
            else:
                self._spellings[digest] = spellings.get(digest, {})
                model = self._updated(model, changed)
            return replace(served, model=model.selling(self._shares))

        if rollout := (deployed := updated(deployed)).rollout:
            is_live = rollout.candidate.model.digest == deployed.model.digest
            tried = (
                replace(rollout.candidate, model=deployed.model)
                if is_live
                else updated(rollout.candidate)
            )
            deployed = replace(deployed, rollout=replace(rollout, candidate=tried))
        if self.asked_at != self._last_asked:
            self.asked_at, self._served_at = self._last_asked, time.monotonic()
        return deployed

    def _updated(self, model: Model, names: Collection[str]) -> Model:
        if not names or not model.catalogue:
            return model
        trained = (model.trained or model).catalogue
        spellings, products = self._spellings[model.digest], dict[str, None]()
        for name in names:
            product = name if name in trained.lookup else self._meant(name, trained.spelling(name))
            products[product] = None
            if product != name:
                spellings.setdefault(product, set()).add(name)
        listings: dict[str, Listing] = {}
        for product in products:
            record = self._record(product)
            for name in sorted(spellings.get(product, ())):
                record, _ = settled(
                    [*record.changes(), *self._record(name).changes()], revives=True
                )
            listings[product] = listing_of(record)
        return model.updated(listings)

    def _meant(self, name: str, spelling: str) -> str:
        """A model may spell a product otherwise than the store does."""
        is_other = name != spelling and are_two(self._record(name), self._record(spelling))
        return name if is_other else spelling

    def _record(self, product: str) -> Record:
        try:
            return decode(self._records.get(product))
        except ValueError as error:
            log.error('The stored product "%.100s" is damaged, and not used: %s', product, error)
            return Record()

    def save(self) -> None:
        """If anything has changed."""
        if self._is_copied or not self._path:
            return
        self._is_copied, self._copied = True, time.monotonic()
        try:
            self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            copy = _Copy(1, dict(self._records), self.witness.seen)
            write_file(self._path, msgspec.msgpack.encode(copy))
        except (OSError, NeedrateError) as error:
            log.warning("No copy of the catalogue is kept on disk (%s); set --cache-dir", error)
            self._path = None

    def _load(self) -> None:
        try:
            if self._path and self._path.exists():
                copy = msgspec.msgpack.decode(read_file(self._path), type=_Copy)
                self._records, self.witness.seen, self.is_known = copy.products, copy.seen, True
        except (OSError, ValueError) as error:
            log.warning("The copy in %s is not used: %s", self._path, error)


def with_stored_products(registry: Registry, deployed: Deployed) -> Deployed:
    """For a command that ends."""
    follower = CatalogueFollower(registry)
    follower.refresh()
    if follower.lost.message:
        raise StoreLost(follower.lost.message)
    return follower.current(deployed)
