"""A customer's or a product's record: the latest fact about each of its parts.

A record depends on which facts it has been given, but not on their order or on repeats.
"""

from collections.abc import Iterable, Iterator
from itertools import chain, repeat
from typing import Any, Literal, NamedTuple

import msgspec

from needrate.models.history.packed import PackedHistory
from needrate.models.values import fold
from needrate.scoring.memory import Remembered

Kind = Literal["attribute", "rating", "purchase", "forgotten"]

MOST: dict[Kind, int] = {"attribute": 200, "purchase": 5000, "rating": 5000}
"""Past these, the oldest go."""


class Fact(NamedTuple):
    time: int
    """In Unix milliseconds."""
    offset: int
    """In its partition or its table. It orders the facts of one millisecond."""
    kind: Kind
    name: str = ""
    """Of an attribute or a product."""
    value: Any = None


class Record(Remembered, array_like=True, gc=False):
    times: list[int] = msgspec.field(default_factory=list)
    offsets: list[int] = msgspec.field(default_factory=list)
    """These two follow the attributes, and then the history."""
    forgotten: tuple[int, int] | None = None
    """All facts up to this time and offset are void."""

    def facts(self) -> Iterator[Fact]:
        parts = chain(
            zip(repeat("attribute"), self.attributes, self.attributes.values()),
            (("rating" if one else "purchase", name, one) for name, one in self.history.entries()),
        )
        for time, offset, part in zip(self.times, self.offsets, parts, strict=True):
            yield Fact(time, offset, *part)  # type: ignore[arg-type]
        if self.forgotten:
            yield Fact(*self.forgotten, "forgotten")


encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(Record).decode


def decode(stored: bytes | None) -> Record:
    return _decode(stored) if stored else Record()


def settled(facts: Iterable[Fact]) -> tuple[Record, int]:
    """The record, and how many facts were too many for it.

    >>> price = [Fact(2, 0, "attribute", "price", 9), Fact(1, 0, "attribute", "Price", 12)]
    >>> settled(price)[0].attributes
    {'price': 9}
    """
    latest: dict[Kind, dict[str, Fact]] = {kind: {} for kind in (*MOST, "forgotten")}
    for fact in facts:
        named = latest[fact.kind]
        if (rival := named.setdefault(fact.name, fact)) is not fact and _beats(fact, rival):
            named[fact.name] = fact
    forgotten = latest["forgotten"][""][:2] if latest["forgotten"] else None
    kept, excess = [], 0
    for kind, most in MOST.items():
        own = sorted(latest[kind].values())
        if forgotten:
            own = [fact for fact in own if fact[:2] > forgotten]
        if kind == "attribute":  # A name in another letter case replaces an earlier one.
            newest = {fold(fact.name): fact[:2] for fact in own}
            own = [fact for fact in own if fact[:2] == newest[fold(fact.name)]]
        kept.append(own[-most:])
        excess += len(own) - len(kept[-1])
    attributes, *history = kept
    record = Record(
        {fact.name: fact.value for fact in attributes},
        PackedHistory.of((fact.name, fact.value) for fact in chain(*history)),
        [fact.time for fact in chain(*kept)],
        [fact.offset for fact in chain(*kept)],
        forgotten,
    )
    return record, excess


def _beats(fact: Fact, rival: Fact) -> bool:
    """Two partitions may share a time and an offset. Then any fixed rule will do."""
    return (*fact[:2], encode(fact.value)) > (*rival[:2], encode(rival.value))
