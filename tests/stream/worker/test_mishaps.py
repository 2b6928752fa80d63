"""An operator's mishaps, and records that would stop a partition."""

import asyncio
import json
import signal

from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.producer.sender import SendProduceReqHandler

from needrate.stream.kafka import producer
from needrate.stream.kafka.connection import opened
from needrate.stream.kafka.groups import marked
from needrate.stream.kafka.record_format import ProducerRecord, encode_headers
from needrate.stream.monitor.status import status
from support.mishaps import assert_recovers, assert_reported, assert_stalled, delete
from support.pipeline import cause, event, ids, metrics, wait_for


def test_an_input_that_is_made_again_while_a_worker_is_paused_is_read_from_its_start(pipeline):
    worker = pipeline.start()
    pipeline.produce(map(event, range(100)), partition=0)
    pipeline.drained(100)
    worker.process.send_signal(signal.SIGSTOP)
    delete(pipeline, pipeline.input)
    wait_for(lambda: not pipeline.partitions(pipeline.input))
    pipeline.create(pipeline.input, 4)
    pipeline.produce(map(event, range(100, 400)), partition=0)
    worker.process.send_signal(signal.SIGCONT)
    assert_reported(pipeline, worker, "loss", f'"{pipeline.input}" was deleted')
    assert ids(pipeline.drained(300)) == list(range(400))


def test_an_offset_that_was_committed_for_an_earlier_topic_is_not_used(pipeline):
    async def commit():
        options = {"group_id": pipeline.group, "enable_auto_commit": False}
        consumer = AIOKafkaConsumer(**pipeline.kafka.client_options(), **options)
        async with opened(consumer, pipeline.kafka):
            consumer.assign([source := TopicPartition(pipeline.input, 0)])
            await consumer.commit({source: marked(5, "0" * 32)})

    pipeline.produce(map(event, range(10)), partition=0)
    asyncio.run(commit())
    pipeline.start()
    assert ids(pipeline.drained(10)) == list(range(10))


def test_no_single_record_stops_a_partition(pipeline):
    pipeline.create(pipeline.output, 4, {"cleanup.policy": "compact"})
    pipeline.create(pipeline.dead_letters, 4, {"cleanup.policy": "compact"})
    pipeline.produce([event(0), b"not JSON"], partition=0)
    pipeline.produce([event(1, event_id="1" * 250_000)], key=b"k" * 600_000, partition=0)
    pipeline.produce([event(2)], key=b"k", partition=0)
    worker = pipeline.start("--copy=event_id")
    assert ids(pipeline.drained(4)) == [0, 2]
    letters = pipeline.read(pipeline.dead_letters)
    assert list(map(cause, letters)) == ["NotJson", "PredictionRefused"]
    assert len(json.loads(letters[1].value)["event_id"]) == 250_000
    assert_recovers(worker)
    assert (
        metrics(worker)["last_commit_timestamp_seconds"]
        > 0
        < metrics(worker)["last_event_timestamp_seconds"]
    )


def test_a_worker_that_rejects_most_events_is_not_well(pipeline):
    worker = pipeline.start()
    wait_for(lambda: status(pipeline.registry).troubles == [])
    pipeline.produce([b"{}"] * 30)
    assert_reported(pipeline, worker, "rejects", "Most events are rejected")
    pipeline.send(100)
    assert_recovers(worker)


def test_an_output_that_another_program_makes_again_at_once_is_reported(pipeline):
    worker = pipeline.start()
    pipeline.send(10)
    pipeline.drained()
    worker.process.send_signal(signal.SIGSTOP)
    delete(pipeline, pipeline.output)
    wait_for(lambda: not pipeline.partitions(pipeline.output))
    pipeline.create(pipeline.output, 4)
    worker.process.send_signal(signal.SIGCONT)
    assert_reported(pipeline, worker, "loss", f'"{pipeline.output}" was deleted')
    pipeline.send(10)
    assert sorted(ids(pipeline.drained())) == list(range(10, 20))
    assert worker.output().count("was deleted") == 1


def test_an_open_transaction_that_holds_up_the_input_is_a_stall(pipeline):
    worker = pipeline.start()

    async def hold(client):
        async with client.transaction():
            await client.send_and_wait(pipeline.input, event(0), partition=0)
            await asyncio.to_thread(assert_stalled, pipeline, worker, "input", "open transaction")

    pipeline.producing(hold, transactional_id=pipeline.name)
    assert ids(pipeline.drained(2)) == [0]
    assert_recovers(worker)


def test_passing_errors_are_tried_again_by_the_same_producer(pipeline, monkeypatch, caplog):
    codes, handle = [2, 9, 13, 74, 75], SendProduceReqHandler.handle_response

    def failing(handler, response):
        for _, partitions in response.topics if codes else ():
            partitions[0] = (partitions[0][0], codes.pop(), *partitions[0][2:])
        handle(handler, response)

    async def main():
        writer = producer.Producer(pipeline.kafka)
        record = ProducerRecord(None, b"once", encode_headers([]), producer.now_ms())
        await writer.deliver([producer.TopicRecords(None, pipeline.input, [record])])
        await writer.close()

    monkeypatch.setattr(SendProduceReqHandler, "handle_response", failing)
    asyncio.run(main())
    assert (codes, [one.value for one in pipeline.read(pipeline.input)]) == ([], [b"once"])
