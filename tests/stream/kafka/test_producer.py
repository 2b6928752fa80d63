import asyncio

from aiokafka import TopicPartition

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
