import asyncio

import pytest
from aiokafka import TopicPartition

from needrate.common.errors import NeedrateError
from needrate.stream.kafka import producer
from needrate.stream.kafka.record_format import encode_headers


def test_a_producer_is_replaced_before_its_sequence_numbers_run_out(pipeline, monkeypatch):
    monkeypatch.setattr(producer, "RECORDS_PER_PRODUCER", 3)
    source, producers = TopicPartition(pipeline.input, 0), []

    async def main():
        box = producer.Producer(pipeline.kafka)
        for pair in ((b"a", b"b"), (b"c", b"d"), (b"e", b"f")):
            records = [
                producer.ProducerRecord(None, value, encode_headers([]), producer.now_ms())
                for value in pair
            ]
            await box.deliver([producer.TopicRecords(source, pipeline.input, records)])
            producers.append(box._producer)
        await box.close()

    asyncio.run(main())
    assert producers[0] is producers[1] is not producers[2]
    assert b"".join(record.value for record in pipeline.read(pipeline.input)) == b"abcdef"


def test_writes_that_wait_go_together_and_keep_their_order(pipeline):
    values = [b"%d" % number for number in range(50)]

    async def main():
        async with producer.Producer(pipeline.kafka) as writer:
            records = [producer.new_record(b"key", value) for value in values]
            await asyncio.gather(*(writer.write(pipeline.input, [record]) for record in records))

    asyncio.run(main())
    assert [record.value for record in pipeline.read(pipeline.input)] == values


def test_a_write_that_kafka_refuses_fails_at_once_and_the_next_works(pipeline):
    async def main():
        async with producer.Producer(pipeline.kafka) as writer:
            with pytest.raises(NeedrateError, match="refuses a record for its"):
                await writer.write(pipeline.input, [producer.new_record(None, bytes(2_000_000))])
            await writer.write(pipeline.input, [producer.new_record(None, b"small")])

    asyncio.run(main())
    assert [record.value for record in pipeline.read(pipeline.input)] == [b"small"]
