"""A fact is one thing that a topic or a table said. Of two about the same thing, one stands."""

import zlib
from collections.abc import Iterable, Iterator
from typing import Any, Literal, NamedTuple

import msgspec

from needrate.common.values import FLAGS, canonical
from needrate.events.interactions import Interaction, InteractionKind
from needrate.recommend.catalogue import cell_of

FactKind = Literal["attribute"] | InteractionKind

UNDATED = 0
"""The source of facts from a table with no --as-of."""

IN_ROWS = 1
"""The offset of an attribute that came with a customer's orders. A customer table's have 0."""

_DAY_MS = 86_400_000


def partition_source(partition: str) -> int:
    """Above 0."""
    return 1 + zlib.crc32(partition.encode())


def table_source(as_of_ms: int | None) -> int:
    """0 or below, and lower for a later export."""
    return -max(as_of_ms, 1) if as_of_ms is not None else UNDATED


class Fact(NamedTuple):
    time: int
    """In Unix milliseconds."""
    offset: int
    """In its partition or its table."""
    kind: FactKind
    name: str = ""
    """Of an attribute or a product."""
    value: Any = None
    source: int | None = None
    """Its partition or its table. None in records that were stored without sources."""
    order: str = ""
    key: int = 0
    """Of an action that has no order, a hash that it shares with its copies, or 0."""

    @property
    def is_loaded(self) -> bool:
        """Whether it came from a table."""
        if self.source is not None:
            return self.source <= UNDATED
        is_cell = isinstance(self.value, str | list | None)
        return self.kind == "attribute" and self.offset == 0 and is_cell

    @property
    def is_from_rows(self) -> bool:
        """Whether it is an attribute that a table of orders gave. Any other wins over it."""
        return self.offset == IN_ROWS and self.kind == "attribute" and self.is_loaded


def facts_of(done: Interaction, source: int, identity: str = "") -> Iterator[Fact]:
    """As they stand in its customer's record. A rating shows a purchase by itself.

    Copies of an action that has no order share an `identity`, if they can be told at all.
    """
    if done.rating is not None:
        yield Fact(done.time, done.offset, "rating", done.product, done.rating, source)
        if done.kind in ("rating", "purchase") and done.value is None and not done.order:
            return
    key = 1 + zlib.crc32(identity.encode(errors="replace")) if identity and not done.order else 0
    yield Fact(done.time, done.offset, done.kind, done.product, None, source, done.order, key)


def distinct(actions: Iterable[Fact]) -> list[Fact]:
    """Of one kind. Of the copies of one action, the earliest stands.

    >>> bought = Fact(time=5, offset=1, kind="purchase", name="tea", source=7, order="o-1")
    >>> again = bought._replace(time=9, offset=2)
    >>> [fact.time for fact in distinct([again, bought, again._replace(order="o-2")])]
    [5, 9]
    """
    named: dict[tuple[object, ...], Fact] = {}
    unnamed: dict[tuple[object, ...], Fact] = {}
    for fact in actions:
        if not (fact.order or fact.key):
            unnamed.setdefault(_origin(fact), fact)
        elif (held := named.get(name := (fact.name, fact.order, fact.key))) is None or (
            fact.time < held.time
        ):
            named[name] = fact
    for fact in named.values() if unnamed else ():
        unnamed.pop(_origin(fact), None)
    return [*named.values(), *unnamed.values()]


def _origin(fact: Fact) -> tuple[object, ...]:
    """A row with no key is the one purchase of its product that an earlier release loaded."""
    return (fact.name,) if fact.is_loaded else (fact.name, fact.source, fact.offset)


class Tombstone(msgspec.Struct, array_like=True, frozen=True, omit_defaults=True):
    """Voids all that came before it."""

    time: int
    offset: int = 0
    source: int | None = None
    ends: tuple[tuple[int, int], ...] = ()
    """Other partitions, each with the offset that it had reached: a clock may run ahead."""

    def voids(self, fact: Fact) -> bool:
        return self.is_past(fact) or self.outdates(fact)

    def is_past(self, fact: Fact) -> bool:
        """Whether its offset shows that the fact came first."""
        if fact.source is None:
            return False
        if fact.source == self.source:
            return fact.offset <= self.offset
        return any(source == fact.source and fact.offset < end for source, end in self.ends)

    def outdates(self, fact: Fact) -> bool:
        """By their times, for a fact that offsets say nothing about."""
        if fact.source is not None and fact.source == self.source:
            return False
        return fact.source == UNDATED or fact[:2] <= (self.time, self.offset)

    def joined(self, held: "Tombstone | None") -> "Tombstone":
        """One that voids what either does. The same record read again changes nothing."""
        if held is None:
            return self
        ends = dict(_reach(held))
        is_repeat = self.offset < ends.get(self.source or UNDATED, 0)
        for source, end in _reach(self):
            ends[source] = max(end, ends.get(source, 0))
        is_next = self.source is not None and self.source == held.source
        is_later = is_next or (self.time, self.offset) > (held.time, held.offset)
        last = self if is_later and not is_repeat else held
        ends.pop(last.source or UNDATED, None)
        others = tuple(sorted(ends.items()))
        return Tombstone(max(last.time, held.time), last.offset, last.source, others)


def _reach(tombstone: Tombstone) -> list[tuple[int, int]]:
    itself = [(tombstone.source, tombstone.offset + 1)] if tombstone.source else []
    return [*tombstone.ends, *itself]


def standing(held: Fact, new: Fact) -> Fact:
    """Which of two facts about one attribute, or of two ratings of one product, is kept.

    >>> ahead = Fact(time=9, offset=1, kind="attribute", name="stock", value=5, source=7)
    >>> standing(ahead, ahead._replace(time=5, offset=2, value=0)).value
    0
    """
    if held.is_from_rows or new.is_from_rows:
        return new if replaces(new, held) else held
    if held.source == new.source and new.source is not None and not new.is_loaded:
        if held.offset == new.offset:
            return held
        return max(held, new, key=lambda fact: fact.offset)._replace(time=max(held.time, new.time))
    if new.source == UNDATED and new.value == held.value:
        return held
    if not replaces(new, held):
        return held
    if new.kind == "attribute" and new.is_loaded and not held.is_loaded and agree(new, held):
        return held._replace(time=new.time)  # It stays an update, which no undated table replaces.
    return new


def agree(first: Fact, second: Fact) -> bool:
    """A table has text where an update has a number or a flag."""
    texts = [canonical(cell_of(fact.value)) for fact in (first, second)]
    return FLAGS.get(texts[0], texts[0]) == FLAGS.get(texts[1], texts[1])


def replaces(new: Fact, held: Fact) -> bool:
    """Also for facts about different things, if one must be taken for the later."""
    if new.is_from_rows or held.is_from_rows:
        return held.is_from_rows and (not new.is_from_rows or new.time >= held.time)
    if new.is_loaded and held.is_loaded:
        has_only_the_exports_time = held.source == UNDATED and new.source == -new.time
        if new.kind != "attribute" and new.time != held.time and not has_only_the_exports_time:
            return new.time > held.time
        # A table that is loaded later wins, unless both say when they were exported.
        return not (new.source and held.source and new.source > held.source)
    if new.is_loaded and new.source is not None:
        return _table_wins(new, held)
    if held.is_loaded and held.source is not None:
        return not _table_wins(held, new)
    if new.source is not None and new.source == held.source:
        return new.offset > held.offset
    # Two partitions may share a time and an offset. Then any fixed rule will do.
    return (*new[:2], repr(new.value)) > (*held[:2], repr(held.value))


def _table_wins(loaded: Fact, streamed: Fact) -> bool:
    if not loaded.source:
        return streamed.source is None and streamed.time == loaded.time
    # An edited review keeps its date, which may be rounded or in another zone.
    return -loaded.source > streamed.time and loaded.time > streamed.time - _DAY_MS
