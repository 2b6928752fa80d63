"""How far the store has read each partition, and what it made of the records."""

from collections import Counter
from collections.abc import Collection, Mapping
from itertools import chain

from needrate.registry.redis_client import translated_errors
from needrate.registry.registry import Registry

_ADVANCE = """
if (redis.call('HGET', KEYS[1], ARGV[1]) or '') ~= ARGV[2] then return end
redis.call('HSET', KEYS[1], ARGV[1], ARGV[3])
for first = 4, #ARGV, 2 do redis.call('HINCRBY', KEYS[1], ARGV[first], ARGV[first + 1]) end
"""
_WORDS = {
    "no_product": "ratings or purchases with no product",
    "ignored": "of a kind that counts for nothing",
    "visitors_dropped": "visitors dropped past --max-visitors",
    "shared_logins": "logins on a shared device, which merge nothing",
    "refused_logins": "logins that would merge two customers",
    "void_logins": "logins with nothing to merge",
    "over_the_cap": "entries past a cap",
    "no_time": "with no timestamp",
    "future": "dated in the future, so taken as now",
    "respelled": "with another spelling of a product's id",
    "new_products": "about products that the model was not trained on",
    "unclear": "words for stock that are not understood",
    "too_long": "values too long",
    "lost": "deleted by retention unread",
}


def describe_counts(counts: Mapping[str, int]) -> str:
    return "; ".join(
        f"{_WORDS.get(name, name.replace('_', ' '))}: {count:,}"
        for name, count in sorted(counts.items(), key=lambda entry: -entry[1])
    )


class Progress:
    """Offsets are kept beside the records, so a Redis that goes back in time takes them along."""

    def __init__(self, registry: Registry) -> None:
        self._client, self._key = registry.client, registry.keys.progress

    def read(self) -> dict[str, int]:
        with translated_errors(self._client):
            return {name.decode(): int(n) for name, n in self._client.hgetall(self._key).items()}

    def counts(self) -> Counter[str]:
        return Counter({name: n for name, n in self.read().items() if ":" not in name})

    def start_over(self, topics: Collection[str]) -> None:
        """They are then read again, which changes nothing that the store still has."""
        starts = tuple(f"offset:{topic}:" for topic in topics)
        with translated_errors(self._client):
            if fields := [field for field in self.read() if field.startswith(starts)]:
                self._client.hdel(self._key, *fields)

    def advance(self, field: str, old: int | None, new: int, counts: Mapping[str, int]) -> None:
        """Does nothing if another monitor was first, so each record is counted once."""
        expected = "" if old is None else old
        with translated_errors(self._client):
            self._client.eval(_ADVANCE, 1, self._key, field, expected, new, *chain(*counts.items()))
