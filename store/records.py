"""A customer's or a product's record: the fact that stands about each of its parts.

Reading a topic again, or several topics in another order, leaves the same record.
"""

import logging
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain, repeat
from time import time_ns

import msgspec

from needrate.common.values import fold
from needrate.events.interactions import kind_of
from needrate.recommend.query import PackedHistory
from needrate.registry.redis_client import translated_errors
from needrate.registry.registry import Registry
from needrate.scoring.remembered import Remembered

from .facts import UNDATED, Fact, FactKind, Tombstone, agree, replaces, standing

MOST: dict[FactKind, int] = {"attribute": 200, "purchase": 5000, "rating": 5000}
"""The kinds that a record holds, in its order. Past these counts, the oldest go."""

Change = Fact | Tombstone

log = logging.getLogger(__name__)

Changes = Mapping[str, Sequence[Change]]
"""By the id of a customer or a product."""
Write = tuple[str, bytes, bytes]
"""An id, its record as it was read (empty for none), and its new record."""
Respell = Callable[[list[Change]], list[Change]]
"""Gives each product in one customer's facts a single spelling."""

_HOUR_MS = 3_600_000


class Record(Remembered, array_like=True, gc=False):
    times: list[int] = msgspec.field(default_factory=list)
    offsets: list[int] = msgspec.field(default_factory=list)
    """These two follow the attributes, and then the history."""
    tombstone: Tombstone | None = None
    sources: list[int | None] = msgspec.field(default_factory=list)
    source_positions: list[int] = msgspec.field(default_factory=list)
    """Each fact's, among `sources`."""

    def facts(self) -> Iterator[Fact]:
        history = self.history.entries()
        parts = chain(
            zip(repeat("attribute"), self.attributes, self.attributes.values()),
            ((kind_of(rating), product, rating) for product, rating in history),
        )
        sources = [self.sources[at] for at in self.source_positions] or [None] * len(self.times)
        for time, offset, part, source in zip(
            self.times, self.offsets, parts, sources, strict=True
        ):
            yield Fact(time, offset, *part, source)  # type: ignore[arg-type]

    def changes(self) -> list[Change]:
        return [*self.facts(), *filter(None, [self.tombstone])]


encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(Record).decode


def decode(stored: bytes | None) -> Record:
    return _decode(stored) if stored else Record()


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
    latest: dict[FactKind, dict[str, Fact]] = {kind: {} for kind in MOST}
    for fact in facts:
        if not (tombstone and tombstone.is_past(fact)):
            named = latest[fact.kind]
            named[fact.name] = standing(named[fact.name], fact) if fact.name in named else fact
    kept, excess = [], 0
    for kind, most in MOST.items():
        alive = [f for f in latest[kind].values() if not (tombstone and tombstone.outdates(f))]
        if revives and any(not fact.is_loaded for fact in alive):
            alive += [f for f in latest[kind].values() if f.source == UNDATED and f not in alive]
        alive = sorted(_in_one_case(alive) if kind == "attribute" else alive)
        kept.append(alive[-most:])
        excess += len(alive) - len(kept[-1])
    attributes, *history = kept
    facts = list(chain(*kept))
    sources = {source: at for at, source in enumerate(dict.fromkeys(f.source for f in facts))}
    record = Record(
        {fact.name: fact.value for fact in attributes},
        PackedHistory.of((fact.name, fact.value) for fact in chain(*history)),
        [fact.time for fact in facts],
        [fact.offset for fact in facts],
        tombstone,
        list(sources),
        [sources[fact.source] for fact in facts],
    )
    return record, excess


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
        counts, waiting = Counter[str](), list(changes)
        with translated_errors(self._client):
            while waiting:
                writes, outcomes = [], dict[str, dict[str, int]]()
                for name, old in zip(waiting, self._read(waiting), strict=True):
                    held = changes_in(old)
                    both = respell([*held, *changes[name]])
                    record, excess = settled(both, self._revives)
                    outcomes[name] = _overruled(both[len(held) :], record, bool(held))
                    if (new := encode(record)) != old:
                        writes.append((name, old or b"", new))
                    outcomes[name] |= {"changed": new != old, "over_the_cap": excess}
                waiting = self._write(writes) if writes else []
                for name in outcomes.keys() - set(waiting):
                    counts.update(outcomes[name])
        return counts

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


def _overruled(added: Sequence[Change], record: Record, was_stored: bool) -> dict[str, int]:
    facts, tombstone = [fact for fact in added if isinstance(fact, Fact)], record.tombstone
    loaded = [fact for fact in facts if fact.is_loaded] if was_stored else []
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
            if (held := stands.get((fact.kind, fact.name)))
        ),
    }
