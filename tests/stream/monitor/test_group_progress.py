import asyncio

from aiokafka import AIOKafkaConsumer, TopicPartition

from needrate.stream.kafka.connection import opened
from needrate.stream.monitor.group_progress import GroupProgress


def test_records_expire_only_as_far_as_every_monitor_has_read(pipeline):
    partitions = [TopicPartition(pipeline.input, number) for number in range(4)]
    progress = GroupProgress(pipeline.kafka, pipeline.group, [pipeline.input])

    async def after_committing(offset):
        consumer = AIOKafkaConsumer(
            **pipeline.kafka.client_options(), group_id=pipeline.group, enable_auto_commit=False
        )
        async with opened(consumer, pipeline.kafka):
            consumer.assign(partitions)
            await consumer.commit({partitions[3]: offset})
        await progress.look()
        return progress.shared(500, partitions[:3])

    pipeline.produce([b"a", b"b"], partition=3)
    assert progress.shared(500, partitions[:3]) == 0
    assert [asyncio.run(after_committing(offset)) for offset in range(3)] == [0, 0, 500]
    assert progress.shared(900, partitions) == 900
