"""What the transport assumes of Faust. A new Faust must pass these before the pin moves."""

import asyncio
import inspect

import faust
import pytest
from faust.transport.drivers import aiokafka as driver
from mode.threads import WorkerThread

from needrate.stream.kafka.private import faust_app
from support.pipeline import wait_for

OVERRIDES = {
    (faust_app._Thread, driver.AIOKafkaConsumerThread): "_create_worker_consumer on_start"
    " on_partitions_revoked",
    (faust_app._Consumer, driver.Consumer): "_new_consumer_thread _drain_messages force_commit"
    " on_partitions_revoked on_partitions_assigned perform_seek verify_event_path",
    (faust_app.FetchApp, faust.App): "_new_transport _create_directories",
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

        def handle(records):
            values = [record.value for part in records.values() for record in part]
            if failing == "scoring" and values != [b"first"]:
                raise OverflowError
            return values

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
