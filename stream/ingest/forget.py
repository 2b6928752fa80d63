"""Forgets a customer in Kafka too, so that no replay brings them back."""

from aiokafka import TopicPartition

from needrate.common.troubles import Troubles
from needrate.events.decoding.keys import TEXT_KEY_HEADER
from needrate.registry.registry import Registry
from needrate.store.customers import CustomerStore, digest_of
from needrate.store.facts import partition_source
from needrate.stream.health.ownership import Ownership
from needrate.stream.kafka.connection import opened
from needrate.stream.kafka.consumer import Consumer
from needrate.stream.kafka.fetched import offset_field
from needrate.stream.kafka.kafka_settings import Kafka
from needrate.stream.kafka.producer import Producer, new_record, now_ms
from needrate.stream.kafka.topics import describe
from needrate.stream.ledger import Ledger


async def forget_in_kafka(
    kafka: Kafka, registry: Registry, customer: str, customer_topic: str, feedback_topic: str
) -> None:
    """1. Note how far both topics reach: all of that came before, whatever its timestamps say.
    2. Write that to Redis, and to the ledger.
    3. Write a tombstone to the topic of updates, if there is one.
    """
    await Ownership(kafka, registry, {}, [customer_topic], Troubles()).claim()
    found = await describe(kafka, [customer_topic, feedback_topic])
    partitions = [TopicPartition(name, n) for name in found for n in range(found[name].partitions)]
    async with opened(Consumer(kafka), kafka) as consumer:
        offsets = await consumer.end_offsets(partitions) if partitions else {}
    ends = (
        (partition_source(offset_field(at, found[at.topic].id)), end) for at, end in offsets.items()
    )
    tombstone = CustomerStore(registry).forget(customer, now_ms(), ends)
    ledger = Ledger(kafka, registry.name)
    await ledger.prepare()
    await ledger.write({digest_of(customer): tombstone}, {})
    if found[customer_topic].partitions or found[customer_topic].is_hidden:
        record = new_record(customer.encode(), None, TEXT_KEY_HEADER)
        record.timestamp_ms = tombstone.time
        async with Producer(kafka) as producer:
            await producer.write(customer_topic, [record])
