"""Which arm a customer is in. The hash is GrowthBook's version 2 over UTF-16."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from needrate.common.arrays import Integers

Arm = Literal["live", "control", "candidate", "shadow", "holdout"]

BUCKETS = 10_000

_FNV_START, _FNV_PRIME = 0x811C9DC5, 0x01000193
_WORTH_AN_ARRAY = 32
_ARMS = np.array(["live", "control", "candidate"], object)


def arms(seed: str, share: float | None, customers: Sequence[str | None]) -> list[Arm]:
    """Control has the first `share` of the buckets, and the candidate as many from the middle.

    So the two are equal in size, and a larger share moves nobody between them. With no share, the
    candidate runs in shadow, and every customer is in control.
    """
    known = np.fromiter(map(bool, customers), bool, len(customers))
    numbers = known.astype(np.intp)
    if share is not None:
        half, place = np.divmod(buckets(seed, [text or "" for text in customers]), BUCKETS // 2)
        numbers *= (place < round(share * BUCKETS)) * (1 + half)
    chosen: list[Arm] = _ARMS[numbers].tolist()
    return chosen


def buckets(seed: str, customers: Sequence[str]) -> Integers:
    first = _hashes([seed + customer for customer in customers])
    return _hashes(list(map(str, first.tolist()))) % BUCKETS


def _hashes(texts: Sequence[str]) -> Integers:
    """32-bit FNV-1a over UTF-16 code units. Texts of one length are hashed side by side."""
    joined = "".join(texts)
    units = np.frombuffer(joined.encode("utf-16-le"), "<u2")
    lengths = np.fromiter(map(len, texts), np.intp, len(texts))
    if len(units) > len(joined):  # Some characters take two units.
        lengths = np.array([len(text.encode("utf-16-le")) // 2 for text in texts])
    starts = np.cumsum(lengths) - lengths
    hashes = np.empty(len(texts), np.intp)
    for length in set(lengths.tolist()):
        alike = np.flatnonzero(lengths == length)
        columns = units[starts[alike] + np.arange(length)[:, None]]
        if len(alike) < _WORTH_AN_ARRAY:
            hashes[alike] = list(map(_fnv, columns.T.tolist()))
        else:
            hashes[alike] = _fnv(columns.astype(np.uint32))
    return hashes


def _fnv(units: Any) -> Any:
    """Each unit is a number, or an array with one for each text."""
    state = _FNV_START
    for unit in units:
        state = ((state ^ unit) * _FNV_PRIME) & 0xFFFFFFFF
    return state
