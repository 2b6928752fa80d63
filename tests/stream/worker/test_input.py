"""Topics as real producers leave them."""

import json
from contextlib import closing

import confluent_kafka
import pytest
from aiokafka import TopicPartition
from aiokafka.admin import NewPartitions, RecordsToDelete
from aiokafka.record.default_records import _DefaultRecordBatchBuilderPy

from needrate.events.types import MAX_EVENT_BYTES
from support.pipeline import Latin1, cause, event, ids, metrics, wait_for


def librdkafka(pipeline, options=None):
    """A second client, so that what is read was not written by the library that reads it."""
    return confluent_kafka.Producer({"bootstrap.servers": pipeline.kafka.servers} | (options or {}))


def test_every_codec_is_read(pipeline):
    for first, codec in zip((0, 50, 100, 150), ("gzip", "snappy", "lz4", "zstd"), strict=True):
        producer = librdkafka(pipeline, {"compression.type": codec})
        for number in range(first, first + 50):
            producer.produce(pipeline.input, event(number), partition=0)
        assert producer.flush(30) == 0
    pipeline.start()
    assert ids(pipeline.drained(200)) == list(range(200))


def test_an_aborted_transaction_is_not_scored_and_leaves_no_lag(pipeline):
    producer = librdkafka(pipeline, {"transactional.id": pipeline.name})
    producer.init_transactions(60)
    for number, kept in enumerate([True, False, True, False]):
        producer.begin_transaction()
        producer.produce(pipeline.input, event(number), partition=0)
        producer.flush(30)
        (producer.commit_transaction if kept else producer.abort_transaction)(30)
    worker = pipeline.start()
    records_and_markers = 8
    assert ids(pipeline.drained(records_and_markers)) == [0, 2]
    assert metrics(worker)[f"lag 0 {pipeline.input}"] == 0


def test_a_compacted_topic_is_read_across_its_gaps(pipeline):
    pipeline.input = pipeline.env["NEEDRATE_INPUT_TOPIC"] = f"{pipeline.name}.compacted"
    eager = {"cleanup.policy": "compact", "segment.ms": "1", "min.cleanable.dirty.ratio": "0"}
    pipeline.create(pipeline.input, 1, eager)
    pipeline.send(200)
    pipeline.produce([event(200)], key=b"last")

    def first_left():
        where = {"bootstrap.servers": pipeline.kafka.servers, "group.id": "unused"}
        with closing(confluent_kafka.Consumer(where)) as consumer:
            consumer.assign([confluent_kafka.TopicPartition(pipeline.input, 0, 0)])
            return consumer.poll(30).offset()

    wait_for(lambda: first_left() == 150)
    worker = pipeline.start()
    assert ids(pipeline.drained(201)) == list(range(150, 201))
    assert metrics(worker)["lost_events_total"] == 0


def test_null_and_binary_keys_are_kept_and_tombstones_counted(pipeline):
    anonymous = event(0, customer_id=None)
    pipeline.produce([anonymous], key=None, partition=0)
    pipeline.produce([anonymous, None], key=b"\x00\xff", partition=0)
    worker = pipeline.start()
    answers = [(r.key, json.loads(r.value)["customer_id"]) for r in pipeline.drained(3)]
    assert answers == [(None, None), (b"\x00\xff", "00ff")]
    assert metrics(worker)["skipped_events_total tombstone"] == 1


def test_partitions_added_while_running_are_read_from_their_start(pipeline):
    pipeline.start("--from", "latest")
    pipeline.admin(lambda client: client.create_partitions({pipeline.input: NewPartitions(6)}))
    wait_for(lambda: pipeline.partitions(pipeline.input) == 6)
    pipeline.produce([event(0), event(1)], key=b"k", partition=5)
    assert ids(pipeline.drained(2)) == [0, 1]


def test_a_record_that_the_client_cannot_decode_is_a_dead_letter(pipeline):
    async def work(producer):
        batch = producer.create_batch()
        batch._builder = _DefaultRecordBatchBuilderPy(2, 0, False, -1, -1, -1, 1 << 20)
        for number, name in enumerate(["fine", Latin1("café"), "fine"]):
            batch.append(timestamp=None, key=b"k", value=event(number), headers=[(name, b"")])
        await (await producer.send_batch(batch, pipeline.input, partition=0))

    pipeline.producing(work, enable_idempotence=False)
    pipeline.produce([event(3)], partition=0)
    pipeline.start()
    assert ids(pipeline.drained(4)) == [0, 2, 3]
    (letter,) = pipeline.read(pipeline.dead_letters)
    assert (cause(letter), letter.key, letter.value) == ("UnreadableRecord", b"k", event(1))


def test_records_that_retention_deleted_unread_are_reported_and_counted(pipeline):
    pipeline.produce([event(0)], partition=0)
    worker = pipeline.start()
    pipeline.drained(1)
    worker.stop()
    pipeline.produce(map(event, range(1, 10)), partition=0)
    doomed = {TopicPartition(pipeline.input, 0): RecordsToDelete(before_offset=7)}
    pipeline.admin(lambda client: client.delete_records(doomed))
    worker = pipeline.start()
    assert ids(pipeline.drained(10)) == [0, 7, 8, 9]
    assert "Retention deleted offsets 1 to 6 of partition 0" in worker.output()
    assert metrics(worker)["lost_events_total"] == 6


def test_each_kind_of_bad_event_is_a_dead_letter_with_its_cause(pipeline):
    bad = [
        ("NotJson", b""),
        ("InvalidEvent", b"[]"),
        ("InvalidEvent", b"{}"),
        ("InvalidEvent", event(9, products=list(range(10_001)))),
        ("EventTooLarge", event(9, padding="x" * MAX_EVENT_BYTES)),
        ("EventTooDeep", b"[" * 100_000),
    ]
    pipeline.produce([event(0), *(value for _, value in bad), event(1)], partition=0)
    pipeline.start()
    assert ids(pipeline.drained(len(bad) + 2)) == [0, 1]
    assert [(cause(r), r.value) for r in pipeline.read(pipeline.dead_letters)] == bad


def test_a_dead_letter_too_large_for_its_topic_still_says_where_the_record_is(pipeline):
    pipeline.create(pipeline.dead_letters, 4, {"max.message.bytes": "2000"})
    pipeline.produce([b"x" * 5000, event(0)], partition=0)
    pipeline.start()
    assert ids(pipeline.drained(2)) == [0]
    (letter,) = pipeline.read(pipeline.dead_letters)
    assert (letter.value, dict(letter.headers)["__connect.errors.offset"]) == (b"", b"0")


def test_a_prediction_over_the_limit_is_a_dead_letter(pipeline):
    pipeline.produce([event(0), event(1, page="x" * 200_000), event(2)], partition=0)
    pipeline.start("--copy=page", "--copy=.", "--field=customer_id=page")
    assert ids(pipeline.drained(3)) == [0, 2]
    (letter,) = pipeline.read(pipeline.dead_letters)
    assert (cause(letter), json.loads(letter.value)["event_id"]) == ("PredictionTooLarge", 1)


@pytest.mark.parametrize("options", [[], ["--field=profile=."]])
def test_ratings_on_the_input_topic_are_skipped_if_it_is_the_feedback_topic(pipeline, options):
    rating = json.dumps({"customer_id": "c-1", "rating": "Good"}).encode()
    pipeline.produce([event(0), rating, event(1)], partition=0)
    worker = pipeline.start("--feedback-topic", pipeline.input, *options)
    assert ids(pipeline.drained(3)) == [0, 1]
    assert pipeline.read(pipeline.dead_letters) == []
    assert metrics(worker)["skipped_events_total feedback"] == 1
