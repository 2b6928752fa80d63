"""JSON that is written a column at a time."""

from collections.abc import Iterable

from needrate.common.arrays import Floats
from needrate.events.types import to_json

Parts = Iterable[bytes]
"""One part of each row's JSON."""


def joined(parts: Iterable[Parts]) -> list[bytes]:
    return list(map(b"".join, zip(*parts, strict=False)))


def numbers_json(numbers: Floats) -> list[bytes]:
    """With four decimals, and never as -0.0."""
    return to_json((numbers.round(4) + 0.0).tolist())[1:-1].split(b",")[: len(numbers)]
