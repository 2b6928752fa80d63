"""A Faust app whose agent gets a whole fetch as one event, and which commits only what is safe.

Stock Faust acknowledges an event when its agent moves on, even by an exception, and does not
wait for the broker to accept what the agent sent. Here, instead:

1. The consumer thread fetches, and stamps the fetch with the number of revokes so far.
2. A fetch with an old stamp is dropped, since its records will be fetched again. Any other goes
   to the agent, once Faust's flow is running.
3. The agent scores it and queues the results. One delivery at a time takes all that is queued,
   while the next fetches are scored.
4. When the broker has acknowledged a whole delivery, its offsets are marked.
5. Marks are committed every second, and before partitions are given up.

This module alone overrides Faust's private methods; tests/stream/test_transport.py holds them to
the pinned version. Faust's tables would not work here: their recovery needs the replaced path.
"""

import asyncio
import logging
import time
from collections.abc import AsyncIterable, Awaitable, Callable, Coroutine, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import faust
import uvloop
from aiokafka.errors import CommitFailedError, IllegalStateError, KafkaError
from faust.app.base import BootStrategy as StockBootStrategy
from faust.transport.drivers import aiokafka as driver
from faust.types import TP, Message
from mode.threads import WorkerThread

from needrate.stream.kafka.connection import close, is_passing
from needrate.stream.kafka.consumer import Consumer, Lags
from needrate.stream.kafka.settings import Kafka
from needrate.stream.worker.scheduling import Pace

from .fetcher import Records

log = logging.getLogger(__name__)
_faust_log = logging.getLogger("faust.needrate")

T = TypeVar("T")
Handler = Callable[[Records], list[Any]]
Deliverer = Callable[[list[Any]], Awaitable[None]]

_SESSION_SECONDS = 10
_COMMIT_SECONDS = 5
_FINISH_SECONDS = 5
_LEAVE_SECONDS = 1.5
_STUCK_SECONDS = 5
_FETCHES_QUEUED = 3


@dataclass(frozen=True)
class _Fetch:
    records: Records
    revokes: int
    taken: asyncio.Event


@dataclass(frozen=True)
class _Handled:
    results: list[Any]
    records: int
    ends: dict[TP, int]


class _DaemonThread(WorkerThread):
    """With the broker away, the consumer may never finish closing. That must not block exit."""

    def start(self) -> None:
        self.daemon = True
        super().start()

    def stop(self) -> None:
        pass


class _Thread(driver.AIOKafkaConsumerThread):
    Worker = _DaemonThread
    logger = _faust_log
    app: "FetchApp"
    revokes = 0

    def _create_worker_consumer(self, transport: Any) -> Any:
        return Consumer(
            self.app.kafka,
            group_id=self.app.group,
            session_timeout_ms=_SESSION_SECONDS * 1000,
            heartbeat_interval_ms=500,
            rebalance_timeout_ms=30_000,
        )

    async def on_start(self) -> None:
        while not self.should_stop:
            try:
                return await super().on_start()
            except KafkaError as error:
                if not is_passing(error):
                    raise
                await close(self._consumer)
                await self.sleep(1)
        return None

    async def on_partitions_revoked(self, revoked: set[TP]) -> None:
        self.revokes += 1
        await super().on_partitions_revoked(revoked)

    def run(self, work: Coroutine[Any, Any, T]) -> Awaitable[T]:
        """Unlike Faust's `call_thread`, this can be cancelled and waits behind nothing."""
        return asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, self.thread_loop))

    async def fetch(self) -> _Fetch:
        reader = self._ensure_consumer()
        records = await reader.fetch(self.app.pace.records)
        self.app.lags = reader.lags()
        return _Fetch(records, self.revokes, asyncio.Event())


class _Consumer(driver.Consumer):
    app: "FetchApp"
    _thread: _Thread
    logger = _faust_log

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._marks: dict[TP, int] = {}
        self._assigned_after: int | None = None
        self._handing_over = asyncio.Lock()
        self._committing = asyncio.Lock()
        self._queue: list[_Handled] = []
        self._delivered = asyncio.Event()
        self._delivery: asyncio.Task[None] | None = None
        self._fetching: asyncio.Task[Any] | None = None
        self._finishing = False

    def _new_consumer_thread(self) -> _Thread:
        return _Thread(
            self, loop=self.loop, thread_loop=uvloop.new_event_loop(), beacon=self.beacon
        )

    async def _drain_messages(self, fetcher: Any) -> None:
        self._fetching = asyncio.current_task()
        try:
            while not self._finishing:
                fetch = await self._thread.run(self._thread.fetch())
                if fetch.records:
                    await self._hand_over(fetch)
                if any(self.app.lags.values()):
                    await self.app.pace.give_way()
        except asyncio.CancelledError:
            pass
        except Exception as error:
            self.app.fail(error)

    async def _hand_over(self, fetch: _Fetch) -> None:
        while fetch.revokes == self._thread.revokes and not self._finishing:
            # Faust silently skips an event that reaches a stream whose flow is suspended.
            if self._assigned_after == fetch.revokes and self.app.flow_control.is_active():
                async with self._handing_over:
                    await self.callback(self._as_message(fetch))
                    await fetch.taken.wait()
                return
            await asyncio.sleep(0.01)

    def _as_message(self, fetch: Any) -> Message:
        topic, partition = next(iter(fetch.records))
        generation = self.app.consumer_generation_id
        return Message(
            topic, partition, 0, 0, 0, None, None, fetch, None, 0, 0, generation_id=generation
        )

    async def process(self, fetch: _Fetch, handle: Handler, deliver: Deliverer) -> None:
        try:
            began, count = time.perf_counter(), sum(map(len, fetch.records.values()))
            ends = {source: records[-1].offset + 1 for source, records in fetch.records.items()}
            self._queue.append(_Handled(handle(fetch.records), count, ends))
            self.app.pace.note(count, time.perf_counter() - began)
            if not self._delivery or self._delivery.done():
                self._delivery = asyncio.create_task(self._deliver_queued(deliver))
            if sum(each.records for each in self._queue) > _FETCHES_QUEUED * self.app.pace.records:
                self._delivered.clear()
                await self._delivered.wait()
        except Exception as error:
            self.app.fail(error)
        finally:
            fetch.taken.set()

    async def _deliver_queued(self, deliver: Deliverer) -> None:
        try:
            while self._queue and not self.app.failure.done():
                taken, self._queue = self._queue, []
                await deliver([result for handled in taken for result in handled.results])
                for handled in taken:
                    self._marks.update(handled.ends)
                self._delivered.set()
        except Exception as error:
            self.app.fail(error)
        finally:
            self._delivered.set()

    async def force_commit(self, topics: Any = None, start_new_transaction: bool = True) -> bool:
        async with self._committing:
            if not (marks := dict(self._marks)):
                return False
            try:
                # aiokafka retries a commit with no deadline.
                async with asyncio.timeout(_COMMIT_SECONDS):
                    await self._thread.run(self._thread._ensure_consumer().commit(marks))
            except (TimeoutError, CommitFailedError, IllegalStateError) as error:
                log.debug("The commit must wait: %r", error)
                return False
            except KafkaError as error:
                self.app.fail(error)
                return False
            self._marks = {tp: end for tp, end in self._marks.items() if marks.get(tp) != end}
            return True

    async def _settle(self) -> None:
        """Finish what the agent has, commit it, and forget it."""
        async with self._handing_over:
            if self._delivery:
                await asyncio.shield(self._delivery)
            await self.force_commit()
            if self._marks:
                log.warning("The last offsets could not be committed; some events will repeat")
            self._marks = {}

    async def finish(self) -> None:
        self._finishing = True
        await self._settle()
        if self._fetching:
            self._fetching.cancel()

    async def on_partitions_revoked(self, revoked: set[TP]) -> None:
        self._assigned_after, self.app.joined = None, False
        await self._settle()
        if not self._finishing:
            await super().on_partitions_revoked(revoked)

    async def on_partitions_assigned(self, assigned: set[TP], generation_id: int = 0) -> None:
        if self._finishing:
            return
        await super().on_partitions_assigned(assigned, generation_id)
        self._assigned_after, self.app.joined = self._thread.revokes, True
        numbers = ", ".join(map(str, sorted({number for _, number in assigned})))
        log.info("Assigned partitions: %s", numbers or "none, so this worker stands by")

    async def perform_seek(self) -> None:
        """aiokafka already starts each assignment at its committed offsets."""

    def verify_event_path(self, now: float, tp: TP) -> None:
        """Faust's check reads a ledger of single events, which is not kept here."""


class _Transport(driver.Transport):
    Consumer = _Consumer


class _PassThrough(faust.Schema[Any, Any]):
    def loads_value(self, app: Any, message: Message, **options: Any) -> Any:
        return message.value


class FetchApp(faust.App):
    """Gives each fetch from `topics` to `handle`, and the lists that it returns to `deliver`.

    It is started directly: `faust worker` would open a port and take over standard output.
    """

    logger = _faust_log

    class BootStrategy(StockBootStrategy):
        enable_kafka_producer = False
        enable_web = False

    def __init__(
        self, kafka: Kafka, group: str, topics: Sequence[str], handle: Handler, deliver: Deliverer
    ) -> None:
        super().__init__(
            "needrate",
            broker=[f"kafka://{server}" for server in kafka.servers.split(",")],
            broker_commit_interval=1,
            topic_disable_leader=True,
            loop=asyncio.get_running_loop(),
        )
        self.kafka = kafka
        self.group = group
        self.pace = Pace()
        self.lags: Lags = {}
        self.joined = False
        self.failure: asyncio.Future[BaseException] = self.loop.create_future()

        async def score_fetches(fetches: AsyncIterable[_Fetch]) -> None:
            async for fetch in fetches:
                await self._fetches().process(fetch, handle, deliver)

        self.agent(self.topic(*topics, schema=_PassThrough(), acks=False))(score_fetches)

    def fail(self, error: BaseException) -> None:
        """Nothing is delivered or marked after this."""
        if not self.failure.done():
            self.failure.set_result(error)

    async def run(self) -> None:
        """Runs until it is cancelled, or raises whatever made it fail."""
        self._running = asyncio.create_task(self._run())
        raise await asyncio.shield(self.failure)

    async def responds(self) -> bool:
        """Whether the consumer's thread is running its loop, or has yet to start it."""
        thread = self._fetches()._thread
        try:
            if thread.thread_loop.is_running():
                await asyncio.wait_for(thread.run(asyncio.sleep(0)), _STUCK_SECONDS)
        except TimeoutError:
            return False
        return True

    async def finish(self) -> None:
        """Finish the batch, commit and leave the group, or as much of that as time allows."""
        try:
            await asyncio.wait_for(self._fetches().finish(), _FINISH_SECONDS)
        except TimeoutError:
            log.warning("Kafka did not answer in time; uncommitted events will be scored again")
        else:
            await asyncio.wait([asyncio.create_task(self.stop())], timeout=_LEAVE_SECONDS)

    async def _run(self) -> None:
        try:
            await self.start()
            await self.wait_until_stopped()
        except Exception as error:
            self.fail(error)
        self.fail(self.crash_reason or RuntimeError("the Faust app stopped by itself"))

    def _fetches(self) -> _Consumer:
        assert isinstance(self.consumer, _Consumer)
        return self.consumer

    def _new_transport(self) -> _Transport:
        return _Transport(self.conf.broker_consumer, self)

    def _create_directories(self) -> None:
        """There are no tables to store."""
