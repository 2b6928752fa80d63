"""Adds facts to records in Redis, by compare-and-set, so that several writers can share them."""

import logging
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import chain

from needrate.registry.connection import translated_errors
from needrate.registry.store import Registry

from .records import Fact, decode, encode, settled

log = logging.getLogger(__name__)

Facts = Mapping[str, Sequence[Fact]]
"""By the id of a customer or a product."""
Write = tuple[str, bytes, bytes]
"""An id, its record as it was read (empty for none), and its new record."""


class RecordStore(ABC):
    def __init__(self, registry: Registry) -> None:
        self._client, self._keys = registry.client, registry.keys

    def add(self, facts: Facts) -> Counter[str]:
        """Counts the records that `changed`, and the facts that were `over_the_cap`."""
        changed, waiting, excesses = 0, list(facts), dict[str, int]()
        with translated_errors(self._client):
            while waiting:
                writes = []
                for name, old in zip(waiting, self._read(waiting), strict=True):
                    record, excesses[name] = settled(chain(_facts_in(old), facts[name]))
                    if (new := encode(record)) != old:
                        writes.append((name, old or b"", new))
                waiting = self._write(writes) if writes else []
                changed += len(writes) - len(waiting)
        return Counter(changed=changed, over_the_cap=sum(excesses.values()))

    @abstractmethod
    def _read(self, names: Sequence[str]) -> Sequence[bytes | None]: ...

    @abstractmethod
    def _write(self, writes: Sequence[Write]) -> list[str]:
        """Gives the ids whose records someone else has changed meanwhile."""


def _facts_in(stored: bytes | None) -> list[Fact]:
    try:
        return list(decode(stored).facts())
    except ValueError as error:
        log.error("A stored record is damaged (%s), and starts anew; load the tables again", error)
        return []
