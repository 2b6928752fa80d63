"""The latest lists that placements with `rotate` gave each stored customer."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import timedelta

import msgspec

from needrate.registry.redis_client import for_any_key, translated_errors
from needrate.registry.registry import Registry
from needrate.scoring.rotation import SHOWING_EXPIRY, Showing

from .customer_keys import SWAP, get_all

MOST_SHOWINGS = 100
MOST_BYTES = 32 * 1024

_MILLISECOND = timedelta(milliseconds=1)

_decode = msgspec.msgpack.Decoder(list[Showing]).decode


class Showings:
    """By the digest of a customer's id, oldest first."""

    def __init__(self, registry: Registry, expiry: timedelta) -> None:
        self._client, self._prefix = registry.client, registry.keys.customer_prefix
        self._expiry_ms = min(expiry, SHOWING_EXPIRY) // _MILLISECOND

    def read(self, digests: Sequence[str]) -> list[list[Showing]]:
        return list(map(_decoded, self._stored(digests)))

    def add(self, new: Mapping[str, Sequence[Showing]], now_ms: int) -> None:
        """Adding a showing again changes nothing."""
        waiting, first_ms = list(new), now_ms - self._expiry_ms
        while waiting:
            swaps = {}
            for digest, old in zip(waiting, self._stored(waiting), strict=True):
                kept = _latest([*new[digest], *_decoded(old)], first_ms)
                if kept and (encoded := msgspec.msgpack.encode(kept)) != old:
                    left_ms = min(kept[-1].time_ms - first_ms, self._expiry_ms)
                    swaps[digest] = old or b"", encoded, left_ms
            with (
                translated_errors(self._client),
                for_any_key(self._client).pipeline(transaction=False) as writes,
            ):
                for digest, swap in swaps.items():
                    writes.execute_command("EVAL", SWAP, 1, self._key(digest), *swap)
                done = writes.execute()
            waiting = [digest for digest, is_done in zip(swaps, done, strict=True) if not is_done]

    def delete(self, digests: Collection[str]) -> None:
        with translated_errors(self._client):
            for digest in digests:
                for_any_key(self._client).unlink(self._key(digest))

    def _stored(self, digests: Sequence[str]) -> list[bytes | None]:
        with translated_errors(self._client):
            return get_all(self._client, list(map(self._key, digests)))

    def _key(self, digest: str) -> str:
        return f"{self._prefix}{digest}:shown"


def _decoded(stored: bytes | None) -> list[Showing]:
    """Damaged ones start afresh: they are not worth refusing the customer a list."""
    with suppress(msgspec.DecodeError):
        return _decode(stored or b"")
    return []


def _latest(showings: Iterable[Showing], first_ms: int) -> list[Showing]:
    """Of two copies, the later in `showings` stands."""
    distinct = {(each.time_ms, each.event): each for each in showings if each.time_ms > first_ms}
    kept = sorted(distinct.values())[-MOST_SHOWINGS:]
    while len(kept) > 1 and len(msgspec.msgpack.encode(kept)) > MOST_BYTES:
        del kept[0]
    return kept
