"""What FetchApp assumes of Faust. A new Faust must pass these before the pin moves."""

import asyncio
import inspect

import faust
import pytest
from faust.transport.drivers import aiokafka as driver
from mode.threads import WorkerThread

from needrate.stream.kafka.fetched import Handled
from needrate.stream.kafka.private import faust_app
from support.pipeline import wait_for

OVERRIDES = {
    (faust_app._Thread, driver.AIOKafkaConsumerThread): "_create_worker_consumer on_start"
    " on_partitions_revoked",
    (faust_app._Consumer, driver.Consumer): "_new_consumer_thread _drain_messages force_commit"
    " on_partitions_revoked on_partitions_assigned perform_seek verify_event_path",
    (faust_app.FetchApp, faust.App): "on_first_start",
    (faust_app._DaemonThread, WorkerThread): "stop",
}


@pytest.mark.parametrize(
    ("ours", "theirs", "name"),
    [(*classes, name) for classes, names in OVERRIDES.items() for name in names.split()],
)
def test_each_override_replaces_a_method_with_the_same_parameters(ours, theirs, name):
    mine, stock = vars(ours)[name], getattr(theirs, name)
    assert list(inspect.signature(mine).parameters) == list(inspect.signature(stock).parameters)
    assert inspect.iscoroutinefunction(mine) == inspect.iscoroutinefunction(inspect.unwrap(stock))


@pytest.mark.parametrize("failing", ["scoring", "delivery"])
def test_a_failure_stops_the_app_and_commits_only_what_was_delivered(pipeline, failing):
    pipeline.produce([b"first"], partition=0)

    async def main():
        delivered = asyncio.Event()

        async def handle(records):
            values = [record.value for part in records.values() for record in part]
            if failing == "scoring" and values != [b"first"]:
                raise OverflowError
            yield Handled(values, {place: part[-1].offset + 1 for place, part in records.items()})

        async def deliver(values):
            if values != [b"first"]:
                raise OverflowError
            delivered.set()

        app = faust_app.FetchApp(pipeline.kafka, pipeline.group, [pipeline.input], handle, deliver)
        running = asyncio.create_task(app.run())
        await delivered.wait()
        await asyncio.to_thread(pipeline.produce, [b"second"], partition=0)
        with pytest.raises(OverflowError):
            await running
        await app.finish()

    asyncio.run(main())
    assert wait_for(pipeline.committed) == 1


def test_what_is_left_of_a_slow_fetch_is_fetched_again(pipeline, monkeypatch):
    monkeypatch.setattr(faust_app, "_FETCH_SECONDS", 0)
    for partition in (0, 1):
        pipeline.produce([b"%d-%d" % (partition, n) for n in range(3)], partition=partition)
    delivered = []

    async def handle(records):
        for place, part in records.items():
            for record in part:
                yield Handled([record.value], {place: record.offset + 1})

    async def deliver(values):
        delivered.extend(values)

    async def main():
        app = faust_app.FetchApp(pipeline.kafka, pipeline.group, [pipeline.input], handle, deliver)
        running = asyncio.create_task(app.run())
        await asyncio.to_thread(wait_for, lambda: pipeline.committed() == 6)
        running.cancel()
        await app.finish()

    asyncio.run(main())
    by_partition = sorted(delivered, key=lambda value: value[0])
    assert by_partition == [b"0-0", b"0-1", b"0-2", b"1-0", b"1-1", b"1-2"]
