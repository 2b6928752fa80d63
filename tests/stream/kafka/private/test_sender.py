import asyncio

from aiokafka import AIOKafkaProducer

from needrate.stream.kafka.connection import close


def test_a_producer_that_cannot_flush_stops_sending(pipeline, monkeypatch):
    async def main():
        producer = AIOKafkaProducer(**pipeline.kafka.client_options(), enable_idempotence=True)
        await producer.start()
        monkeypatch.setattr(producer._message_accumulator, "close", asyncio.Event().wait)
        await close(producer)
        await asyncio.wait_for(producer._sender.sender_task, 10)
        return producer._closed

    assert asyncio.run(main())
