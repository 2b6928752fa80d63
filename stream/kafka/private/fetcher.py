"""Makes aiokafka hand over raw records, and carry on past those that it can't decode.

Left alone, it raises from the middle of a fetch, drops the records that it had gathered, and
meets the same record again. It also hides transaction markers, whose offsets must be committed.
It has no hook for either, and creates the two classes below by their names in its own module. So
they are replaced there, and act only for a consumer whose `value_deserializer` is `as_stored`.
"""

import struct
from collections.abc import Iterator
from typing import Any

import google_crc32c
from aiokafka.consumer import fetcher
from aiokafka.record.default_records import _DefaultRecordBatchPy
from aiokafka.record.memory_records import MemoryRecords
from aiokafka.record.util import decode_varint

from needrate.stream.kafka.fetched import Gap, Unreadable

# A batch's first offset, its length after that field, and its last offset less its first.
_BATCH_HEADER = struct.Struct(">qi11xi")
# Its length, its format and the checksum of all that follows.
_CHECKSUM = struct.Struct(">8xi4xbI")
_BEFORE_LENGTH_COUNTS = 12


def as_stored(value: bytes) -> bytes:
    return value


class _Batches:
    """A partition's fetched bytes, kept so that a batch can be read a second way."""

    def __init__(self, content: bytes) -> None:
        self._content, batches = content, MemoryRecords(content)
        self.has_next, self.next_batch = batches.has_next, batches.next_batch
        self.size_in_bytes = batches.size_in_bytes

    def are_intact(self) -> bool:
        """Whether all checksums hold. This CRC is ten times as fast as aiokafka's."""
        content, start = self._content, 0
        while start + _CHECKSUM.size <= len(content):
            length, version, checksum = _CHECKSUM.unpack_from(content, start)
            end = start + _BEFORE_LENGTH_COUNTS + length
            if end > len(content):  # A fetch may end in the middle of a batch.
                break
            if (
                version != 2
                or length <= 0
                or google_crc32c.value(content[start + _CHECKSUM.size : end]) != checksum
            ):
                return False
            start = end
        return True

    def holding(self, offset: int) -> tuple[bytes, int]:
        """The first batch that reaches an offset, and its last offset."""
        end = 0
        while True:
            first, length, more = _BATCH_HEADER.unpack_from(self._content, end)
            start, end = end, end + _BEFORE_LENGTH_COUNTS + length
            if first + more >= offset:
                return self._content[start:end], first + more


class _LenientBatch(_DefaultRecordBatchPy):  # type: ignore[misc]
    _pos: int

    def _read_msg(self) -> Any:
        try:
            return super()._read_msg()
        except UnicodeDecodeError:
            length, at = decode_varint(self._buffer, self._pos)
            self._pos = at + length
            for _ in ("attributes", "timestamp", "offset"):
                offset, at = decode_varint(self._buffer, at)
            fields = []
            for _ in ("key", "value"):
                size, at = decode_varint(self._buffer, at)
                fields.append(None if size < 0 else bytes(self._buffer[at : at + size]))
                at += max(size, 0)
            key, value = fields
            return Unreadable(self.base_offset + offset, "a header's name is not UTF-8", key, value)


class _PartitionRecords(fetcher.PartitionRecords):  # type: ignore[misc]
    next_fetch_offset: int

    def __iter__(self) -> Any:
        """Saves a call for each record."""
        return self._records_iterator or iter(())

    def _unpack_records(self) -> Iterator[Any]:
        if self._value_deserializer is not as_stored:
            yield from super()._unpack_records()
            return
        self._check_crcs = not self._records.are_intact()
        self._consumer_record = lambda _, record: record
        last = self.next_fetch_offset - 1
        while self._records.has_next():
            try:
                for record in super()._unpack_records():
                    last = record.offset
                    yield record
            except MemoryError:
                raise
            except Exception:  # Each codec has errors of its own.
                for record in self._salvaged():
                    last, self.next_fetch_offset = record.offset, record.offset + 1
                    yield record
        # Transaction markers and aborted records must be committed too, or the lag never ends.
        if last < self.next_fetch_offset - 1:
            yield Gap(self.next_fetch_offset - 1)

    def _salvaged(self) -> list[Any]:
        first = self.next_fetch_offset
        content, last = self._records.holding(first)
        try:
            batch = _LenientBatch(content)
            if not batch.validate_crc():
                raise ValueError("its checksum is wrong")
            return [*(record for record in batch if record.offset >= first), Gap(last)]
        except Exception as error:
            return [Unreadable(last, f"the batch of offsets {first} to {last} is damaged: {error}")]


fetcher.MemoryRecords = _Batches
fetcher.PartitionRecords = _PartitionRecords
