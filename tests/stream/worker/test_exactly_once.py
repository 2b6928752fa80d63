import asyncio
import signal

import pytest
from aiokafka import AIOKafkaProducer, TopicPartition
from aiokafka.errors import KafkaConnectionError

from needrate.common.troubles import Troubles
from needrate.stream.kafka.groups import marked
from needrate.stream.kafka.producer import TopicRecords, now_ms
from needrate.stream.kafka.record_format import ProducerRecord, encode_headers
from needrate.stream.kafka.transactions import Transactions
from support.pipeline import cause, event, ids, says, wait_for


def assert_each_once_and_in_order(pipeline):
    pipeline.drained()
    wait_for(lambda: len(pipeline.read()) >= pipeline.sent)
    records = pipeline.read()
    assert sorted(ids(records)) == list(range(pipeline.sent))
    for partition in range(4):
        own = ids(record for record in records if record.partition == partition)
        assert own == sorted(own)


def test_through_a_freeze_a_kill_and_switches_each_event_is_answered_once(pipeline):
    def progress():
        committed = pipeline.committed()
        wait_for(lambda: pipeline.committed() > committed + 200)

    with pipeline.steady_feed():
        plain = pipeline.start()
        progress()
        frozen = pipeline.start("--exactly-once")
        plain.stop()
        says(frozen, "Assigned partitions: 0, 1, 2, 3"), progress()
        frozen.process.send_signal(signal.SIGSTOP)
        killed = pipeline.start("--exactly-once")
        progress()
        frozen.process.send_signal(signal.SIGCONT)
        says(killed, "Assigned partitions", 2), progress()
        killed.stop(signal.SIGKILL)
        says(frozen, "Assigned partitions: 0, 1, 2, 3", frozen.output().count("0, 1, 2, 3") + 1)
        progress()
        assert frozen.stop() == 0
        pipeline.start()
    assert_each_once_and_in_order(pipeline)


def test_a_refused_record_becomes_one_dead_letter_and_its_neighbours_are_written_once(pipeline):
    pipeline.create(pipeline.output, 4, {"max.message.bytes": "5000"})
    events = [*map(event, range(50)), event(0, event_id="x" * 6000), b"{", event(50)]
    pipeline.produce(events, partition=0)
    pipeline.start("--exactly-once")
    assert ids(pipeline.read(until=lambda got: len(got) >= 51)) == list(range(51))
    letters = pipeline.read(pipeline.dead_letters, lambda got: len(got) >= 2)
    assert sorted(map(cause, letters)) == ["NotJson", "PredictionRefused"]


def commit(pipeline, transactions, value, end):
    source = TopicPartition(pipeline.input, 0)
    record = ProducerRecord(None, value, encode_headers([]), now_ms())
    writes = [TopicRecords(source, pipeline.output, [record])]
    return transactions.commit(writes, {source: marked(end, "")})


async def opened(pipeline, is_held=True):
    transactions = Transactions(pipeline.kafka, pipeline.group, Troubles())
    await transactions.open([TopicPartition(pipeline.input, 0)], lambda: is_held)
    return transactions


@pytest.mark.parametrize("thinks_it_holds", [True, False])
def test_a_writer_that_was_overtaken_writes_nothing(pipeline, thinks_it_holds):
    async def main():
        zombie = await opened(pipeline, thinks_it_holds)
        successor = await opened(pipeline)
        assert await commit(pipeline, successor, b"first", 2)
        assert not await commit(pipeline, zombie, b"stale", 1)
        assert not await commit(pipeline, zombie, b"stale", 5)
        assert await commit(pipeline, successor, b"second", 3)
        await asyncio.gather(zombie.close(), successor.close())

    pipeline.create(pipeline.output, 4)
    asyncio.run(main())
    got = pipeline.read(until=lambda got: len(got) >= 2)
    assert [record.value for record in got] == [b"first", b"second"]


def test_a_commit_whose_reply_is_lost_is_not_repeated(pipeline, monkeypatch):
    real = AIOKafkaProducer.commit_transaction

    async def losing_the_reply(producer):
        await real(producer)
        monkeypatch.undo()
        raise KafkaConnectionError

    async def main():
        transactions = await opened(pipeline)
        monkeypatch.setattr(AIOKafkaProducer, "commit_transaction", losing_the_reply)
        assert await commit(pipeline, transactions, b"first", 1)
        assert await commit(pipeline, transactions, b"last", 2)
        await transactions.close()

    pipeline.create(pipeline.output, 4)
    asyncio.run(main())
    got = pipeline.read(until=lambda got: got and got[-1].value == b"last")
    assert [record.value for record in got] == [b"first", b"last"]
