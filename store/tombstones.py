"""Who has been forgotten, so that no replay or old export brings them back."""

from collections.abc import Mapping, Sequence

import msgspec

from needrate.registry.redis_client import translated_errors
from needrate.registry.registry import Registry

from .facts import Tombstone

_SWAP_TOMBSTONE = """
if (redis.call('HGET', KEYS[1], ARGV[1]) or '') ~= ARGV[2] then return 0 end
redis.call('HSET', KEYS[1], ARGV[1], ARGV[3])
return 1
"""

_decode_tombstone = msgspec.json.Decoder(Tombstone).decode


def tombstone_of(stored: bytes) -> Tombstone:
    """
    >>> tombstone_of(b"4000:2") == tombstone_of(b"[4000,2]")
    True
    """
    return _decode_tombstone(
        stored if stored.startswith(b"[") else b"[%b]" % stored.replace(b":", b",")
    )


class Tombstones:
    """Of forgotten customers. Redis keeps them for good, by a hash of the id."""

    def __init__(self, registry: Registry) -> None:
        self._client, self._key = registry.client, registry.keys.forgotten

    def read(self, digests: Sequence[str]) -> dict[str, Tombstone]:
        return {digest: tombstone_of(mark) for digest, mark in self._marks(digests).items() if mark}

    def read_all(self) -> dict[str, Tombstone]:
        with translated_errors(self._client):
            marks = self._client.hscan_iter(self._key, count=1000)
            return {digest.decode(): tombstone_of(mark) for digest, mark in marks}

    def add(self, tombstones: Mapping[str, Tombstone]) -> list[str]:
        """Gives the digests for which this was news."""
        changed, waiting = list[str](), list(tombstones)
        while waiting:
            marks, waiting = self._marks(waiting), []
            for digest, mark in marks.items():
                held = tombstone_of(mark) if mark else None
                if (new := tombstones[digest].joined(held)) != held:
                    swap = digest, mark or b"", msgspec.json.encode(new)
                    with translated_errors(self._client):
                        is_done = self._client.eval(_SWAP_TOMBSTONE, 1, self._key, *swap)
                    (changed if is_done else waiting).append(digest)
        return changed

    def _marks(self, digests: Sequence[str]) -> dict[str, bytes | None]:
        with translated_errors(self._client):
            marks = self._client.hmget(self._key, digests) if digests else []
        return dict(zip(digests, marks, strict=True))
