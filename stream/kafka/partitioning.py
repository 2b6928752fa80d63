"""Which partition a key belongs to, by the hash that Kafka's Java producer uses."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

_SEED = 0x9747B28C
_MULTIPLIER = np.uint32(0x5BD1E995)


def partitions_for(keys: Sequence[bytes], partitions: int) -> list[int]:
    """Hashes keys of one length together: aiokafka's murmur2 costs as much as scoring does."""
    lengths = np.fromiter(map(len, keys), np.intp, len(keys))
    hashes = np.empty(len(keys), np.uint32)
    for length in np.unique(lengths).tolist():
        positions = np.flatnonzero(lengths == length)
        padding = bytes(4 - length % 4)
        joined = padding.join([keys[position] for position in positions.tolist()]) + padding
        words = np.frombuffer(joined, "<u4").reshape(len(positions), -1)
        hashes[positions] = _murmur2(words, length)
    numbers: list[int] = ((hashes & 0x7FFFFFFF) % partitions).tolist()
    return numbers


def _murmur2(words: NDArray[np.uint32], length: int) -> NDArray[np.uint32]:
    """`words` has a row for each key. Its last column holds the bytes left over, if any."""
    hashes: NDArray[Any] = np.full(len(words), _SEED ^ length, np.uint32)
    mixed = words[:, :-1] * _MULTIPLIER
    for word in ((mixed ^ (mixed >> 24)) * _MULTIPLIER).T:
        hashes = (hashes * _MULTIPLIER) ^ word
    if length % 4:
        hashes = (hashes ^ words[:, -1]) * _MULTIPLIER
    hashes = (hashes ^ (hashes >> 13)) * _MULTIPLIER
    final: NDArray[np.uint32] = hashes ^ (hashes >> 15)
    return final
