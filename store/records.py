"""A customer's or a product's record: the fact that stands about each of its parts.

Reading a topic again, or several topics in another order, leaves the same record.
"""

import logging
import math
from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain
from operator import itemgetter
from time import time_ns
from typing import Any

import msgspec
import numpy as np

from needrate.common.kinds import KINDS
from needrate.common.values import fold
from needrate.recommend.activity import Activity
from needrate.registry.redis_client import translated_errors
from needrate.registry.registry import Registry

from .facts import UNDATED, Fact, FactKind, Tombstone, agree, distinct, replaces, standing
from .packed_activity import PackedActivity

MOST: dict[FactKind, int] = {
    "attribute": 200,
    "view": 200,
    "cart": 200,
    "purchase": 5000,
    "return": 1000,
    "dislike": 1000,
    "rating": 5000,
}
"""Past its kind's count, the oldest goes."""

Change = Fact | Tombstone

log = logging.getLogger(__name__)

Changes = Mapping[str, Sequence[Change]]
"""By the id of a customer or a product."""
Write = tuple[str, bytes, bytes]
"""An id, its record as it was read (empty for none), and its new record."""
Respell = Callable[[list[Change]], list[Change]]
"""Gives each product in one customer's facts a single spelling."""

_HOUR_MS = 3_600_000
_REPLACING = "attribute", "rating"
"""The kinds of which a name has only one."""
_in_time = itemgetter(0, 1, 2, 3, 6, 7)


class Record(msgspec.Struct, array_like=True, omit_defaults=True, gc=False):
    attributes: dict[str, Any] = {}
    activity: PackedActivity = msgspec.field(default_factory=lambda: PackedActivity("", ""))
    times: list[int] = []
    offsets: list[int] = []
    """These two follow the attributes, and then the activity."""
    tombstone: Tombstone | None = None
    sources: list[int | None] = []
    source_positions: list[int] = []
    """Each fact's, among `sources`."""
    keys: list[int] = []
    """Of the activity. Empty if no entry has one."""
    customer_id: str = ""
    """Since its key has only a hash. Empty if it holds no fact: they may have been forgotten."""

    def facts(self) -> Iterator[Fact]:
        products, codes, orders, ratings = self.activity.columns()
        kinds = [
            "rating" if rating else KINDS[at] for at, rating in zip(codes, ratings, strict=True)
        ]
        before = len(self.attributes)
        columns = (
            self.times,
            self.offsets,
            ["attribute"] * before + kinds,
            [*self.attributes, *products],
            [*self.attributes.values(), *(rating or None for rating in ratings)],
            [self.sources[at] for at in self.source_positions] or [None] * len(self.times),
            [""] * before + orders,
            [0] * before + (self.keys or [0] * len(kinds)),
        )
        return map(Fact._make, zip(*columns, strict=True))

    def columns(self) -> tuple[list[str], list[int], list[float], list[str], list[str]]:
        """Those of an `Activity`, in the stored order."""
        products, kinds, orders, ratings = self.activity.columns()
        seconds = [time / 1000 or math.nan for time in self.times[len(self.attributes) :]]
        if len(seconds) != len(products):
            raise ValueError("its products and times differ in number")
        return products, kinds, seconds, orders, ratings

    def changes(self) -> list[Change]:
        return [*self.facts(), *filter(None, [self.tombstone])]


encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(Record).decode


def decode(stored: bytes | None) -> Record:
    return _decode(stored) if stored else Record()


def activity_in(*records: Record) -> Activity:
    """Of one customer, the oldest first. Raises ValueError for a damaged record."""
    filled = [record for record in records if record.activity.ratings]
    if len(filled) == 1 and filled[0].activity.kinds:
        return Activity(*filled[0].columns())
    columns: list[Any] = [
        list(chain(*parts)) for parts in zip(*map(Record.columns, filled), strict=True)
    ]
    if columns and len(columns[0]) > 1:
        times, offsets = (
            [number for each in filled for number in getattr(each, name)[len(each.attributes) :]]
            for name in ("times", "offsets")
        )
        in_order = itemgetter(*np.lexsort((offsets, times)).tolist())
        columns = [list(in_order(column)) for column in columns]
    return Activity(*columns)


def settled(changes: Iterable[Change], revives: bool = False) -> tuple[Record, int]:
    """The record, and how many facts were too many for it. What was stored comes first.

    With `revives`, an update after a tombstone lets undated tables count again.

    >>> price = [Fact(2, 0, "attribute", "price", 9), Fact(1, 0, "attribute", "Price", 12)]
    >>> settled(price)[0].attributes
    {'price': 9}
    """
    facts, tombstone = list[Fact](), None
    for change in changes:
        if isinstance(change, Fact):
            facts.append(change)
        else:
            tombstone = change.joined(tombstone)
    by_kind: dict[FactKind, list[Fact]] = defaultdict(list)
    for fact in facts:
        by_kind[fact.kind].append(fact)
    kept, excess = dict[FactKind, list[Fact]](), 0
    for kind, given in by_kind.items():
        if kind in _REPLACING:
            alive = _standing(given, tombstone, revives)
        else:
            alive = distinct(fact for fact in given if not (tombstone and tombstone.voids(fact)))
        alive = sorted(_in_one_case(alive) if kind == "attribute" else alive, key=_in_time)
        kept[kind] = alive[-MOST[kind] :]
        excess += len(alive) - len(kept[kind])
    attributes = kept.pop("attribute", [])
    activity = sorted((fact for some in kept.values() for fact in some), key=_in_time)
    facts, keys = attributes + activity, [fact.key for fact in activity]
    sources = {source: at for at, source in enumerate(dict.fromkeys(f.source for f in facts))}
    record = Record(
        {fact.name: fact.value for fact in attributes},
        PackedActivity.of(activity),
        [fact.time for fact in facts],
        [fact.offset for fact in facts],
        tombstone,
        list(sources),
        [sources[fact.source] for fact in facts],
        keys if any(keys) else [],
    )
    return record, excess


def _standing(facts: list[Fact], tombstone: Tombstone | None, revives: bool) -> list[Fact]:
    """Of one kind, one for each name."""
    named: dict[str, Fact] = {}
    for fact in facts:
        if not (tombstone and tombstone.is_past(fact)):
            named[fact.name] = standing(named[fact.name], fact) if fact.name in named else fact
    alive = [fact for fact in named.values() if not (tombstone and tombstone.outdates(fact))]
    if revives and any(not fact.is_loaded for fact in alive):
        alive += [fact for fact in named.values() if fact.source == UNDATED and fact not in alive]
    return alive


def _in_one_case(attributes: list[Fact]) -> list[Fact]:
    """A name in another letter case replaces an earlier one, unless one update gave both."""
    newest: dict[str, Fact] = {}
    for fact in attributes:
        if (held := newest.setdefault(fold(fact.name), fact)) is not fact and replaces(fact, held):
            newest[fold(fact.name)] = fact
    return [fact for fact in attributes if fact[:2] == newest[fold(fact.name)][:2]]


class RecordStore(ABC):
    """Adds facts to records in Redis, by compare-and-set, so that writers can share them."""

    _revives = False

    def __init__(self, registry: Registry) -> None:
        self._client, self._keys = registry.client, registry.keys

    def add(self, changes: Changes, respell: Respell = list) -> Counter[str]:
        """Counts the records that `changed`, and those whose tombstone `voided` a new fact; the
        facts `over_the_cap`; and the values `left_alone` by a table that says otherwise.
        """
        return sum(self.add_each(changes, respell).values(), Counter())

    def add_each(
        self, changes: Changes, respell: Respell = list, ids: Mapping[str, str] | None = None
    ) -> dict[str, Counter[str]]:
        """Gives the counts by name. `ids` has the customer's id for each name."""
        outcomes, waiting = dict[str, Counter[str]](), list(changes)
        with translated_errors(self._client):
            while waiting:
                writes = []
                for name, old in zip(waiting, self._read(waiting), strict=True):
                    held = changes_in(old)
                    both = respell([*held, *changes[name]])
                    record, excess = settled(both, self._revives)
                    if record.times:
                        record.customer_id = ids[name] if ids else _customer_id_in(old)
                    outcomes[name] = Counter(_overruled(both[len(held) :], record, bool(held)))
                    if (new := encode(record)) != old:
                        writes.append((name, old or b"", new))
                    outcomes[name].update(changed=int(new != old), over_the_cap=excess)
                waiting = self._write(writes) if writes else []
        return outcomes

    @abstractmethod
    def _read(self, names: Sequence[str]) -> Sequence[bytes | None]: ...

    @abstractmethod
    def _write(self, writes: Sequence[Write]) -> list[str]:
        """Gives the ids whose records someone else has changed meanwhile."""


def changes_in(stored: bytes | None) -> list[Change]:
    try:
        changes = decode(stored).changes()
    except (ValueError, IndexError) as error:
        log.error("A stored record is damaged (%s), and starts anew; load the tables again", error)
        return []
    # Records with no sources took a producer's clock on trust.
    now_ms = time_ns() // 1_000_000
    return [
        change._replace(time=now_ms - _HOUR_MS)
        if change.source is None and change.time > now_ms and isinstance(change, Fact)
        else change
        for change in changes
    ]


def _customer_id_in(stored: bytes | None) -> str:
    try:
        return decode(stored).customer_id
    except ValueError:
        return ""


def _overruled(added: Sequence[Change], record: Record, was_stored: bool) -> dict[str, int]:
    facts, tombstone = [fact for fact in added if isinstance(fact, Fact)], record.tombstone
    loaded = [fact for fact in facts if was_stored and fact.kind in _REPLACING and fact.is_loaded]
    stands = (
        {(fact.kind, fact.name): fact for fact in record.facts()} if loaded or tombstone else {}
    )
    return {
        "voided": bool(
            tombstone and any(tombstone.voids(f) and (f.kind, f.name) not in stands for f in facts)
        ),
        "left_alone": sum(
            held.source != fact.source and not agree(held, fact)
            for fact in loaded
            if (held := stands.get((fact.kind, fact.name))) and not fact.is_from_rows
        ),
    }
