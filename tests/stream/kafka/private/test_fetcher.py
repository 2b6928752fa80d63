"""What the replaced fetcher assumes of aiokafka. No broker would accept these batches."""

from aiokafka import ConsumerRecord, TopicPartition
from aiokafka.consumer import fetcher
from aiokafka.record.default_records import DefaultRecordBatchBuilder, _DefaultRecordBatchBuilderPy

from needrate.stream.kafka.fetched import Unreadable
from needrate.stream.kafka.private.fetcher import as_stored
from support.pipeline import Latin1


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


def test_a_record_with_a_header_that_is_not_text_is_saved_and_its_neighbours_are_read():
    builder = _DefaultRecordBatchBuilderPy(2, 0, 0, -1, -1, -1, 1 << 20)
    for offset, name in enumerate(["fine", Latin1("café"), "fine"]):
        builder.append(offset, 0, b"key", b"%d" % offset, [(name, b"")])
    content = fetcher.MemoryRecords(bytes(builder.build()))
    records = fetcher.PartitionRecords(
        TopicPartition("t", 0), content, [], 0, None, as_stored, True, 1
    )
    first, saved, third, _ = records
    assert (first.value, third.value) == (b"0", b"2")
    assert saved == Unreadable(1, "a header's name is not UTF-8", b"key", b"1")


def test_other_consumers_get_aiokafkas_own_records():
    content = fetcher.MemoryRecords(batch(0, [b"first"]))
    (record,) = fetcher.PartitionRecords(
        TopicPartition("t", 0), content, [], 0, None, None, True, 1
    )
    assert isinstance(record, ConsumerRecord)
