"""What stream/records.py assumes of aiokafka. No broker would accept these batches."""

from aiokafka import TopicPartition
from aiokafka.consumer import fetcher
from aiokafka.record.default_records import DefaultRecordBatchBuilder

from needrate.stream.kafka.private.fetcher import Unreadable, as_stored


def batch(first, values):
    builder = DefaultRecordBatchBuilder(2, 0, 0, -1, -1, -1, 1 << 20)
    for offset, value in enumerate(values):
        builder.append(offset, 0, None, value, [])
    return first.to_bytes(8) + bytes(builder.build())[8:]


def test_a_damaged_batch_is_reported_and_the_next_is_read():
    damaged = batch(1, [b"second", b"third"]).replace(b"third", b"thirs")
    content = fetcher.MemoryRecords(batch(0, [b"first"]) + damaged + batch(3, [b"fourth"]))
    place = TopicPartition("topic", 0)
    first, lost, fourth = fetcher.PartitionRecords(place, content, [], 0, None, as_stored, True, 1)
    assert (first.value, fourth.value, fourth.offset) == (b"first", b"fourth", 3)
    assert lost == Unreadable(2, "the batch of offsets 1 to 2 is damaged: its checksum is wrong")
