"""Records to be written, in Kafka's own format (version 2).

aiokafka's builder encodes every header of every record again, which was a seventh of a worker's
time. Here, what records share is encoded once.
"""

from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate, takewhile
from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

Headers = Sequence[tuple[str, bytes | None]]


_MOST_RECORDS = 4096
_FEW_RECORDS = 64


@lru_cache(1 << 14)
def varint(number: int) -> bytes:
    """Zigzag, and then seven bits a byte, the lowest first."""
    rest, octets = (number << 1) ^ (number >> 63), bytearray()
    while rest > 0x7F:
        octets.append(rest & 0x7F | 0x80)
        rest >>= 7
    return bytes([*octets, rest])


_SMALL_VARINTS = np.array(list(map(varint, range(_MOST_RECORDS))), object)
_WIDER_FROM = 128 ** np.arange(1, 9)


def sized(content: bytes | None) -> bytes:
    return varint(-1) if content is None else varint(len(content)) + content


def encode_headers(headers: Headers) -> bytes:
    fields = [sized(name.encode()) + sized(value) for name, value in headers]
    return varint(len(headers)) + b"".join(fields)


class ProducerRecord(Struct, gc=False):
    key: bytes | None
    value: bytes | None
    headers: bytes
    """As `encode_headers` gives them."""
    timestamp_ms: int


def encode_records(records: Sequence[ProducerRecord], most_bytes: int) -> tuple[list[bytes], int]:
    """The pieces of the first record and of as many more as fit, and the number of records.

    Offsets and times count from the first's.
    """
    totals = accumulate(len(record.value or b"") for record in records[:_MOST_RECORDS])
    count = max(len(list(takewhile(most_bytes.__ge__, totals))), 1)
    # NumPy's fixed cost, paid for each partition, would add to a quiet topic's latency.
    encode = _by_record if count < _FEW_RECORDS else _by_field
    return encode(records[:count], most_bytes)


def _by_record(records: Sequence[ProducerRecord], most_bytes: int) -> tuple[list[bytes], int]:
    pieces: list[bytes] = []
    for offset, record in enumerate(records):
        place = varint(record.timestamp_ms - records[0].timestamp_ms) + varint(offset)
        body = b"".join((b"\0", place, sized(record.key), sized(record.value), record.headers))
        most_bytes -= len(body)
        if pieces and most_bytes < 0:
            break
        pieces.append(sized(body))
    return pieces, len(pieces)


def _by_field(records: Sequence[ProducerRecord], most_bytes: int) -> tuple[list[bytes], int]:
    keys, values, headers, times = (
        [record.key for record in records],
        [record.value for record in records],
        [record.headers for record in records],
        [record.timestamp_ms for record in records],
    )
    (keys, key_sizes), (values, value_sizes) = _nullable(keys), _nullable(values)
    numbers = [np.array(times) - times[0], np.arange(len(records)), key_sizes, value_sizes]
    sizes = np.fromiter(map(len, headers), np.intp, len(headers)) + 1
    sizes += (
        np.maximum(key_sizes, 0) + np.maximum(value_sizes, 0) + _widths(np.array(numbers)).sum(0)
    )
    count = max(int(np.searchsorted(np.cumsum(sizes), most_bytes, side="right")), 1)
    length, delay, offset, key_size, value_size = map(_varints, [sizes, *numbers])
    no_flags = [b"\0"] * count
    fields: tuple[list[Any], ...] = (
        length,
        no_flags,
        delay,
        offset,
        key_size,
        keys,
        value_size,
        values,
        headers,
    )
    pieces = [b""] * (len(fields) * count)
    for place, field in enumerate(fields):
        pieces[place :: len(fields)] = field[:count]
    return pieces, count


def _nullable(contents: list[Any]) -> tuple[list[Any], NDArray[np.intp]]:
    """With null as empty bytes, whose size is -1."""
    sizes = np.array([-1 if content is None else len(content) for content in contents])
    return [content or b"" for content in contents] if sizes.min() < 0 else contents, sizes


def _widths(numbers: NDArray[np.intp]) -> NDArray[np.intp]:
    return np.searchsorted(_WIDER_FROM, (numbers << 1) ^ (numbers >> 63), side="right") + 1


def _varints(numbers: NDArray[np.intp]) -> list[bytes]:
    if numbers.min() >= 0 and numbers.max() < len(_SMALL_VARINTS):
        return _SMALL_VARINTS[numbers].tolist()  # type: ignore[no-any-return]
    return list(map(varint, numbers.tolist()))
