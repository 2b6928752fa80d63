"""A customer's or a product's record: the fact that stands about each of its parts.

Reading a topic again, or several topics in another order, leaves the same record.
"""

from collections.abc import Iterable, Iterator
from itertools import chain, repeat

import msgspec

from needrate.common.values import fold
from needrate.events.interactions import kind_of
from needrate.models.history.packed import PackedHistory
from needrate.scoring.memory import Remembered

from .facts import UNDATED, Fact, FactKind, Tombstone, replaces, standing

MOST: dict[FactKind, int] = {"attribute": 200, "purchase": 5000, "rating": 5000}
"""The kinds that a record holds, in its order. Past these counts, the oldest go."""

Change = Fact | Tombstone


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
