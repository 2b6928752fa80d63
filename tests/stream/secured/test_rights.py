"""Access rights and topics that go missing, on a Kafka that creates no topic unasked."""

import asyncio
from contextlib import nullcontext

import pytest

from benchmarks.operators import denied
from needrate.stream.kafka.connection import KafkaBlocked
from needrate.stream.kafka.producer import Producer, new_record
from needrate.stream.monitor.status import status
from support.mishaps import assert_recovers, assert_reported, assert_stalled, delete
from support.pipeline import ids, metrics, wait_for
from support.secured import LOGIN

pytestmark = pytest.mark.xdist_group("security")


@pytest.mark.parametrize(
    ("right", "kind", "name", "trouble"),
    [
        ("Write", "topic", "output", "output"),
        ("Read", "topic", "input", "input"),
        ("Read", "group", "group", "input"),
    ],
)
def test_a_right_that_is_taken_away_is_named_and_waited_for(
    pipeline, kafka_env, right, kind, name, trouble
):
    worker, name = pipeline.start(env=kafka_env("LOGIN", LOGIN)), getattr(pipeline, name)
    with denied(pipeline.kafka.servers, right.upper(), kind.upper(), name):
        wait_for(lambda: pipeline.send(10) or "denies" in worker.output())
        assert_stalled(pipeline, worker, trouble, f'{right} on the {kind} "{name}"')
        pipeline.send(10)
        if right == "Write":
            wait_for(lambda: pipeline.send(500) or lag(worker) > 100)
    assert set(ids(pipeline.drained())) == set(range(pipeline.sent))
    assert_recovers(worker)


def lag(worker):
    return sum(value for name, value in metrics(worker).items() if name.startswith("lag "))


@pytest.mark.parametrize(
    ("operation", "kind", "name", "words"),
    [
        ("READ", "GROUP", "group", 'Read on the group "{}"'),
        ("ALL", "TOPIC", "input", 'Read on the topic "{}"'),
        ("CREATE", "TOPIC", "dead_letters", "lacks the right Create"),
    ],
)
def test_a_right_that_is_missing_from_the_start_is_named_and_waited_for(
    pipeline, kafka_env, operation, kind, name, words
):
    pipeline.send(10)
    name, servers = getattr(pipeline, name), pipeline.kafka.servers
    with (
        denied(servers, operation, kind, name),
        denied(servers, "CREATE", "BROKER", "kafka-cluster")
        if "Create" in words
        else nullcontext(),
    ):
        worker = pipeline.start(env=kafka_env("LOGIN", LOGIN), wait_for=words.format(name))
        wait_for(lambda: words.format(name) in "".join(status(pipeline.registry).troubles))
    assert sorted(ids(pipeline.drained())) == list(range(10))
    assert_recovers(worker)


def test_deleted_topics_are_reported_and_work_goes_on(pipeline):
    worker = pipeline.start()
    pipeline.send(20)
    pipeline.drained()
    for times in 1, 2:
        delete(pipeline, pipeline.output)
        pipeline.send(10)
        assert_reported(pipeline, worker, "loss", words := f'"{pipeline.output}" was deleted')
        assert set(ids(pipeline.drained())) == set(range(pipeline.sent - 10, pipeline.sent))
        assert worker.output().count(words) == times

    delete(pipeline, pipeline.input)
    assert_stalled(pipeline, worker, "input", f'"{pipeline.input}" has been deleted')
    pipeline.create(pipeline.input, 2)
    pipeline.send(100)
    assert set(ids(pipeline.drained(100))) == set(range(30, 140))
    assert_recovers(worker)


def test_a_command_names_a_topic_that_the_broker_will_not_create(pipeline):
    async def write():
        async with Producer(pipeline.kafka) as producer:
            await producer.write(f"{pipeline.name}.absent", [new_record(None, b"{}")], seconds=2)

    with pytest.raises(KafkaBlocked, match=r'no topic ".*absent"; create it'):
        asyncio.run(write())
