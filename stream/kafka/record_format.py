"""Records to be written, in Kafka's own format (version 2).

aiokafka's builder encodes every header of every record again, which was a seventh of a worker's
time. Here, what records share is encoded once.
"""

from collections.abc import Sequence
from functools import lru_cache

from msgspec import Struct

Headers = Sequence[tuple[str, bytes | None]]


@lru_cache(1 << 14)
def varint(number: int) -> bytes:
    """Zigzag, and then seven bits a byte, the lowest first."""
    rest, octets = (number << 1) ^ (number >> 63), bytearray()
    while rest > 0x7F:
        octets.append(rest & 0x7F | 0x80)
        rest >>= 7
    return bytes([*octets, rest])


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
    if_too_large: "ProducerRecord | None" = None


def encode_records(records: Sequence[ProducerRecord], most_bytes: int) -> list[bytes]:
    """The first record, and as many more as fit. Offsets and times count from the first's."""
    first_ms, null, encoded = records[0].timestamp_ms, varint(-1), list[bytes]()
    for offset, record in enumerate(records):
        key, value = record.key, record.value
        body = b"".join(
            (
                b"\0",  # No record has flags.
                varint(record.timestamp_ms - first_ms),
                varint(offset),
                null if key is None else varint(len(key)),
                key or b"",
                null if value is None else varint(len(value)),
                value or b"",
                record.headers,
            )
        )
        most_bytes -= len(body)
        if most_bytes < 0 and offset:
            break
        encoded.append(varint(len(body)) + body)
    return encoded
