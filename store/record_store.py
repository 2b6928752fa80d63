"""Adds facts to records in Redis, by compare-and-set, so that several writers can share them."""

import logging
import time
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Mapping, Sequence

from needrate.registry.redis_client import translated_errors
from needrate.registry.registry import Registry

from .facts import Fact, agree
from .records import Change, Record, decode, encode, settled

log = logging.getLogger(__name__)

Changes = Mapping[str, Sequence[Change]]
"""By the id of a customer or a product."""
Write = tuple[str, bytes, bytes]
"""An id, its record as it was read (empty for none), and its new record."""
Respell = Callable[[list[Change]], list[Change]]
"""Gives each product in one customer's facts a single spelling."""

_HOUR_MS = 3_600_000


class RecordStore(ABC):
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
    now_ms = time.time_ns() // 1_000_000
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
