"""What a long-running command does around its work: the event loop, signals and stopping."""

import asyncio
import gc
import logging
import signal
from collections.abc import Awaitable, Coroutine
from typing import Any

import uvloop
from aiokafka.errors import KafkaError

from .kafka.connection import explain
from .kafka.kafka_settings import Kafka

log = logging.getLogger(__name__)

_BATCH_MEMORY_BYTES = 24 << 20
_ALLOCATIONS_BETWEEN_COLLECTIONS = 50_000


def run_until_signalled(work: Coroutine[Any, Any, None], kafka: Kafka | None = None) -> None:
    """SIGTERM or SIGINT cancels `work`, once. It then has as long as it needs to clean up."""
    # Not asyncio.run: that waits for every task, and aiokafka's never end with the broker away.
    loop = uvloop.new_event_loop()
    asyncio.set_event_loop(loop)
    working = loop.create_task(work)

    def stop() -> None:
        if not working.cancelling():
            log.info("Stopping")
            working.cancel()

    for number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(number, stop)
    # Once glibc has freed a block this large, it reuses a batch's memory instead of returning it.
    bytes(_BATCH_MEMORY_BYTES)
    # What is loaded by now lives for ever, so the collector need not look at it again.
    gc.freeze()
    gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
    logging.getLogger("asyncio").addFilter(lambda record: not _is_abandoned_request(record))
    try:
        loop.run_until_complete(working)
    except asyncio.CancelledError:
        pass
    except KafkaError as error:
        raise explain(error, kafka) if kafka else error from None
    finally:
        logging.getLogger("asyncio").disabled = True


def _is_abandoned_request(record: logging.LogRecord) -> bool:
    """aiokafka shields its requests, so one that was given up on can still fail, unheard."""
    error = record.exc_info and record.exc_info[1]
    return isinstance(error, KafkaError) and "never retrieved" in record.getMessage()


async def first_to_end(*works: Awaitable[None]) -> None:
    """Run them together. When one ends, the rest are cancelled, and its error is raised as is."""
    tasks = [asyncio.ensure_future(work) for work in works]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        done.pop().result()
    finally:
        for task in tasks:
            task.cancel()
