"""A batch of records that are already encoded, for aiokafka's producer to send.

`send_batch` takes only what acts like aiokafka's own builder, two private methods included, and
that builder has no way in for encoded records.
"""

import struct
from collections.abc import Sequence

import google_crc32c

from needrate.stream.kafka.record_format import ProducerRecord, encode_records

# The first offset, the length of what follows it, the leader's epoch, the format and a checksum.
_START = struct.Struct(">qiibI")
# Flags, the last offset, the first and latest time, the producer's state, and the count.
_CHECKED = struct.Struct(">hiqqqhii")
_BEFORE_LENGTH_COUNTS = 12
_TRANSACTIONAL = 0x10


class RecordBatch:
    def __init__(
        self, records: Sequence[ProducerRecord], most_bytes: int, in_transaction: bool = False
    ) -> None:
        """Takes the first record, and as many more as fit."""
        pieces, self._count = encode_records(records, most_bytes)
        self._content = b"".join(pieces)
        times = [record.timestamp_ms for record in records[: self._count]]
        self._times = times[0], max(times)
        self._producer, self._flags = (-1, -1, 0), _TRANSACTIONAL * in_transaction

    def record_count(self) -> int:
        return self._count

    def size(self) -> int:
        return _START.size + _CHECKED.size + len(self._content)

    def close(self) -> None:
        """It never takes more records."""

    def closed(self) -> bool:
        return True

    def _set_producer_state(
        self, producer_id: int, producer_epoch: int, base_sequence: int
    ) -> None:
        self._producer = producer_id, producer_epoch, base_sequence

    def _build(self) -> bytes:
        count = self.record_count()
        header = _CHECKED.pack(self._flags, count - 1, *self._times, *self._producer, count)
        checksum = google_crc32c.extend(google_crc32c.value(header), self._content)
        start = _START.pack(0, self.size() - _BEFORE_LENGTH_COUNTS, -1, 2, checksum)
        return start + header + self._content
