"""Event Hubs takes no produce request of over 1 MB."""

import asyncio

import pytest
from aiokafka import OffsetAndMetadata, TopicPartition
from aiokafka.conn import AIOKafkaConnection, CloseReason
from aiokafka.errors import KafkaConnectionError
from aiokafka.protocol.produce import ProduceRequest

from needrate.common.troubles import Troubles
from needrate.stream.kafka.clients import send
from needrate.stream.kafka.producer import Producer, TopicRecords, now_ms
from needrate.stream.kafka.record_format import ProducerRecord, encode_headers
from needrate.stream.kafka.transactions import Transactions
from support.pipeline import event, ids

LIMIT, PARTITIONS = 1_000_000, 12
EVENTS = [event(number, page="x" * 20_000) for number in range(400)]


@pytest.fixture
def sizes(pipeline, monkeypatch):
    """Of the produce requests that this process makes. A large one loses its connection."""
    pipeline.create(pipeline.output, PARTITIONS)
    sizes, stock = [], AIOKafkaConnection.send

    def measured(connection, request, expect_response=True):
        if isinstance(request, ProduceRequest):
            sizes.append(len(request.prepare(connection._versions).encode()))
            if sizes[-1] > LIMIT:
                connection.close(reason=CloseReason.CONNECTION_BROKEN)
                raise KafkaConnectionError
        return stock(connection, request, expect_response)

    monkeypatch.setattr(AIOKafkaConnection, "send", measured)
    return sizes


def writes(pipeline, values, instead=None):
    records = [
        ProducerRecord(b"c-%d" % (number % 50), value, encode_headers([]), now_ms())
        for number, value in enumerate(values)
    ]
    return [TopicRecords(TopicPartition(pipeline.input, 0), pipeline.output, records, instead)]


async def deliver(pipeline, values=EVENTS, instead=None):
    await (producer := Producer(pipeline.kafka)).deliver(writes(pipeline, values, instead))
    await producer.close()


async def transact(pipeline):
    source = TopicPartition(pipeline.input, 0)
    transactions = Transactions(pipeline.kafka, pipeline.group, Troubles())
    await transactions.open([source], lambda: True)
    assert await transactions.commit(writes(pipeline, EVENTS), {source: OffsetAndMetadata(1, "")})
    await transactions.close()


async def plain(pipeline):
    await send(pipeline.kafka, pipeline.output, [EVENTS])


@pytest.mark.parametrize("produce", [deliver, transact, plain])
def test_after_one_refusal_full_partitions_go_in_several_requests_and_in_order(
    pipeline, sizes, produce
):
    asyncio.run(produce(pipeline))
    (refused,) = [at for at, size in enumerate(sizes) if size > LIMIT]
    assert max(sizes[refused + 1 :]) > LIMIT / 2
    records = pipeline.read(until=lambda got: len(got) >= len(EVENTS))
    assert sorted(ids(records)) == list(range(len(EVENTS)))
    for partition in range(PARTITIONS):
        numbers = ids(record for record in records if record.partition == partition)
        assert numbers == sorted(numbers)


def test_a_record_that_fits_no_request_makes_way_for_its_stand_in(pipeline, sizes):
    values = [event(0), b"x" * 1_047_000, event(2)]
    asyncio.run(deliver(pipeline, values, lambda *_: writes(pipeline, [event(1)])))
    assert max(sizes) < LIMIT and sorted(ids(pipeline.read())) == [0, 1, 2]
