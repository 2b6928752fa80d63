"""A Faust app whose agent gets a whole fetch as one event, and which commits only what is safe.

Stock Faust acknowledges an event when its agent moves on, even by an exception, and does not
wait for the broker to accept what the agent sent. Here, instead:

1. Each assignment begins an epoch, and so does a topic that is made again. At its start, what is
   in hand is delivered, and each partition is set to its committed offset.
2. The consumer thread fetches. A fetch of an earlier epoch is dropped, since its records will be
   fetched again. Any other goes to the agent, once Faust's flow is running.
3. The agent handles it a slice at a time, and queues the results. One delivery at a time takes
   all that is queued, while the next slices are handled.
4. Between slices, the agent stops for a revoke or a shutdown, or once the fetch has taken a
   second. What is left of it is fetched again.
5. When the broker has acknowledged a whole delivery, its offsets are marked.
6. Marks are committed every second, and before partitions are given up.

With transactions, a delivery commits its own offsets, so there are no marks.

Faust's tables would not work here: their recovery needs the replaced path.
"""

import asyncio
import logging
import time
from collections.abc import AsyncGenerator, AsyncIterable, Awaitable, Callable, Coroutine, Sequence
from contextlib import aclosing
from dataclasses import dataclass
from typing import Any, TypeVar

import faust
import uvloop
from aiokafka import TopicPartition
from aiokafka.errors import (
    GroupAuthorizationFailedError,
    IllegalStateError,
    KafkaError,
)
from faust.app.base import BootStrategy as StockBootStrategy
from faust.transport.drivers import aiokafka as driver
from faust.types import TP, Message
from mode.threads import WorkerThread

from needrate.common.troubles import Troubles, trying_again
from needrate.stream.kafka.availability import keep_watching
from needrate.stream.kafka.connection import (
    KafkaBlocked,
    KafkaUnavailable,
    close,
    explain,
    is_passing,
    lacks_right,
)
from needrate.stream.kafka.consumer import Consumer
from needrate.stream.kafka.fetched import Handled, Records
from needrate.stream.kafka.groups import Offsets, committed_offsets, fits, marked
from needrate.stream.kafka.kafka_settings import Kafka
from needrate.stream.kafka.transactions import Transactions

log = logging.getLogger(__name__)
_faust_log = logging.getLogger("faust.needrate")

T = TypeVar("T")
Handler = Callable[[Records], AsyncGenerator[Handled[Any]]]
Deliverer = Callable[[list[Any]], Awaitable[None]]

_SESSION_SECONDS = 10
_COMMIT_SECONDS = 5
_SLOW_SECONDS = 9
_SLOW_JOIN_SECONDS = 22
_CHECK_SECONDS = 1
_FINISH_SECONDS = 5
_LEAVE_SECONDS = 1.5
_STUCK_SECONDS = 5
_FETCH_SECONDS = 1
_PAUSE_SECONDS = 0.001
_MOST_SLICES_QUEUED = 3


@dataclass(frozen=True)
class _Fetch:
    records: Records
    epoch: int
    topic_ids: dict[str, str]
    taken: asyncio.Event
    unhandled: dict[TP, int]
    """In each partition that the agent has not finished, the next offset."""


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
    reader: Consumer

    def _create_worker_consumer(self, transport: Any) -> Any:
        """Private, because no setting chooses the class of aiokafka's consumer."""
        self.reader = Consumer(
            self.app.kafka,
            self.app.troubles,
            group_id=self.app.group,
            session_timeout_ms=_SESSION_SECONDS * 1000,
            heartbeat_interval_ms=500,
            rebalance_timeout_ms=30_000,
        )
        return self.reader

    async def on_start(self) -> None:
        await self.app.unfetched.retry(self._start_reader, KafkaError, self.app.complaint)

    async def _start_reader(self) -> None:
        if self.should_stop:
            return
        try:
            await super().on_start()
        except KafkaError:
            await close(self.reader)
            raise
        self.add_future(keep_watching(self.reader, self.app.stalled))

    async def on_partitions_revoked(self, revoked: set[TP]) -> None:
        self.reader.epoch += 1
        await super().on_partitions_revoked(revoked)

    def run(self, work: Coroutine[Any, Any, T]) -> Awaitable[T]:
        """Unlike Faust's `call_thread`, this can be cancelled and waits behind nothing."""
        return asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, self.thread_loop))

    async def fetch(self, epoch: int) -> _Fetch:
        self._rejoin_if_abandoned()
        records = await self.reader.fetch()
        starts = {source: fetched[0].offset for source, fetched in records.items()}
        return _Fetch(records, epoch, self.reader.topic_ids, asyncio.Event(), starts)

    def _rejoin_if_abandoned(self) -> None:
        """Private, because aiokafka starts these tasks again only when it joins the group.

        Once a denied right has ended one, every fetch would raise that same error for good.
        """
        group = self.reader._coordinator
        tasks = group._heartbeat_task, group._commit_refresh_task
        if any(task and task.done() and task.exception() for task in tasks):
            group.request_rejoin()

    async def check_group(self) -> None:
        """Private, because only a fetch raises these, and Faust fetches only once it has joined."""
        if self.reader._coordinator:
            self.reader._coordinator.check_errors()

    async def put_back(self, fetch: _Fetch) -> None:
        """After its epoch there is no need: each starts at the committed offsets."""
        if fetch.epoch == self.reader.epoch:
            for source, offset in fetch.unhandled.items():
                self.reader.seek(source, offset)


class _Consumer(driver.Consumer):
    app: "FetchApp"
    thread: _Thread
    logger = _faust_log

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._marks: Offsets = {}
        self._uncommitted_since: float | None = None
        self._assigned: set[TopicPartition] = set()
        self._epoch: int | None = None
        """The last that was begun."""
        self._handing_over = asyncio.Lock()
        self._committing = asyncio.Lock()
        self._queue: list[tuple[list[Any], Offsets]] = []
        self._delivered = asyncio.Event()
        self._delivery: asyncio.Task[None] | None = None
        self._fetching: asyncio.Task[Any] | None = None
        self._finishing = False

    def _new_consumer_thread(self) -> _Thread:
        """Private, because no setting chooses the thread's class."""
        loop = uvloop.new_event_loop()
        self.thread = _Thread(self, loop=self.loop, thread_loop=loop, beacon=self.beacon)
        return self.thread

    async def _drain_messages(self, fetcher: Any) -> None:
        """Private, because stock Faust has no hook between a fetch and its single events."""
        self._fetching, worked = asyncio.current_task(), time.monotonic()

        async def keep_fetching() -> None:
            nonlocal worked
            while not self._finishing:
                await self._fetch_once()
                worked = time.monotonic()

        try:
            await self.app.unfetched.retry(
                keep_fetching,
                (KafkaError, KafkaUnavailable, KafkaBlocked),
                lambda error: self.app.complaint(error, time.monotonic() > worked + _SLOW_SECONDS),
            )
        except asyncio.CancelledError:
            pass
        except Exception as error:
            self.app.fail(error)

    async def _fetch_once(self) -> None:
        thread, epoch = self.thread, self.thread.reader.epoch
        if self.app.joined and self._epoch != epoch:
            await self._begin(epoch)
        fetch = await thread.run(thread.fetch(epoch))
        if self._epoch != epoch:  # It only let the consumer raise what keeps it from joining.
            return
        self.app.unfetched.end()
        if fetch.records:
            await self._hand_over(fetch)
        if fetch.unhandled:
            await thread.run(thread.put_back(fetch))

    async def _begin(self, epoch: int) -> None:
        await self._settle()
        app, reader, assigned = self.app, self.thread.reader, self._assigned
        await self.thread.run(reader.identify())
        if app.transactions:
            committed = await app.transactions.open(assigned, lambda: reader.epoch == epoch)
        else:
            committed = await committed_offsets(app.kafka, app.group)
        starts = {
            source: at.offset if at and fits(at, reader.topic_ids.get(source.topic, "")) else None
            for source, at in zip(assigned, map(committed.get, assigned), strict=True)
        }
        await self.thread.run(reader.start_at(starts))
        self._epoch = epoch

    async def _hand_over(self, fetch: _Fetch) -> None:
        while self._is_wanted(fetch):
            # Faust silently skips an event that reaches a stream whose flow is suspended.
            if self.app.flow_control.is_active():
                async with self._handing_over:
                    await self.callback(self._as_message(fetch))
                    await fetch.taken.wait()
                return
            await asyncio.sleep(0.01)

    def _is_wanted(self, fetch: _Fetch) -> bool:
        return fetch.epoch == self.thread.reader.epoch and not self._finishing

    def _as_message(self, fetch: Any) -> Message:
        topic, partition = next(iter(fetch.records))
        generation = self.app.consumer_generation_id
        return Message(
            topic, partition, 0, 0, 0, None, None, fetch, None, 0, 0, generation_id=generation
        )

    async def process(self, fetch: _Fetch, handle: Handler, deliver: Deliverer) -> None:
        try:
            deadline = time.monotonic() + _FETCH_SECONDS
            async with aclosing(handle(fetch.records)) as slices:
                async for handled in slices:
                    await self._enqueue(handled, fetch.topic_ids, deliver)
                    for source, end in handled.ends.items():
                        fetch.unhandled[source] = end
                        if end > fetch.records[source][-1].offset:
                            del fetch.unhandled[source]
                    if not self._is_wanted(fetch) or time.monotonic() > deadline:
                        break
                    if fetch.unhandled:  # A probe needs several turns of the loop, not just one.
                        await asyncio.sleep(_PAUSE_SECONDS)
        except Exception as error:
            self.app.fail(error)
        finally:
            fetch.taken.set()

    async def _enqueue(
        self, handled: Handled[Any], ids: dict[str, str], deliver: Deliverer
    ) -> None:
        ends = {at: marked(end, ids.get(at.topic, "")) for at, end in handled.ends.items()}
        self._queue.append((handled.results, ends))
        if not self._delivery or self._delivery.done():
            self._delivery = asyncio.create_task(self._deliver_queued(deliver))
        if len(self._queue) > _MOST_SLICES_QUEUED:
            self._delivered.clear()
            await self._delivered.wait()

    async def _deliver_queued(self, deliver: Deliverer) -> None:
        try:
            while self._queue and not self.app.failure.done():
                taken, self._queue = self._queue, []
                results = [result for handled, _ in taken for result in handled]
                ends = {source: end for _, marks in taken for source, end in marks.items()}
                if not self.app.transactions:
                    await deliver(results)
                    self._marks.update(ends)
                elif await self.app.transactions.commit(results, ends):
                    self.app.last_commit = time.time()
                else:
                    self.thread.reader.epoch += 1
                self._delivered.set()
        except Exception as error:
            self.app.fail(error)
        finally:
            self._delivered.set()

    async def force_commit(self, topics: Any = None, start_new_transaction: bool = True) -> bool:
        async with self._committing:
            if not (marks := dict(self._marks)):
                self._uncommitted_since = None
                self.app.uncommitted.end()
                return False
            self._uncommitted_since = self._uncommitted_since or time.monotonic()
            try:
                # aiokafka retries a commit with no deadline.
                async with asyncio.timeout(_COMMIT_SECONDS):
                    await self.thread.run(self.thread.reader.commit(marks))
            except (TimeoutError, KafkaError, IllegalStateError) as error:
                if time.monotonic() > self._uncommitted_since + _SLOW_SECONDS:
                    cause = explain(error, self.app.kafka)
                    self.app.uncommitted.begin(f"Offsets can't be committed: {cause}")
                return False
            self._uncommitted_since, self.app.last_commit = None, time.time()
            self.app.uncommitted.end()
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
        self.app.joined = False
        await self._settle()
        if not self._finishing:
            await super().on_partitions_revoked(revoked)

    async def on_partitions_assigned(self, assigned: set[TP], generation_id: int = 0) -> None:
        if self._finishing:
            return
        await super().on_partitions_assigned(assigned, generation_id)
        self._assigned, self.app.joined = {TopicPartition(*tp) for tp in assigned}, True
        numbers = ", ".join(map(str, sorted({number for _, number in assigned})))
        log.info("Assigned partitions: %s", numbers or "none, so this worker stands by")

    async def perform_seek(self) -> None:
        """Each epoch sets its own positions."""

    def verify_event_path(self, now: float, tp: TP) -> None:
        """Faust's check reads a ledger of single events, which is not kept here."""


class _Transport(driver.Transport):
    Consumer = _Consumer


class _PassThrough(faust.Schema[Any, Any]):
    def loads_value(self, app: Any, message: Message, **options: Any) -> Any:
        return message.value


class FetchApp(faust.App):
    """Gives each fetch from `topics` to `handle`, and the results that it yields to `deliver`.

    It is started directly: `faust worker` would open a port and take over standard output.
    """

    logger = _faust_log

    class BootStrategy(StockBootStrategy):
        enable_kafka_producer = False
        enable_web = False

    def __init__(
        self,
        kafka: Kafka,
        group: str,
        topics: Sequence[str],
        handle: Handler,
        deliver: Deliverer,
        troubles: Troubles | None = None,
        transactions: Transactions | None = None,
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
        self.transactions = transactions
        self.transport = _Transport(self.conf.broker_consumer, self)
        self.troubles = troubles = troubles or Troubles()
        self.stalled = troubles.new("input", "Kafka has records to give again")
        self.unfetched = troubles.new("input", "Records are fetched again")
        self.uncommitted = troubles.new("commit", "Offsets are committed again")
        self.joined = False
        self.last_commit = 0.0
        """In Unix seconds."""
        self.failure: asyncio.Future[BaseException] = self.loop.create_future()

        async def score_fetches(fetches: AsyncIterable[_Fetch]) -> None:
            async for fetch in fetches:
                await self._fetch_consumer().process(fetch, handle, deliver)

        self.agent(self.topic(*topics, schema=_PassThrough(), acks=False))(score_fetches)

    @property
    def reader(self) -> Consumer | None:
        return getattr(self._fetch_consumer().thread, "reader", None)

    def complaint(self, error: Exception, is_slow: bool = False) -> str:
        """Empty for a brief failure. Raises one that neither time nor an operator would end."""
        if isinstance(error, GroupAuthorizationFailedError):
            error = lacks_right("Read", "group", self.group)
        is_blocked = isinstance(cause := explain(error, self.kafka), KafkaBlocked)
        if not is_blocked and not is_passing(error):
            raise error
        return trying_again(cause) if is_blocked or is_slow else ""

    def fail(self, error: BaseException) -> None:
        """Nothing is delivered or marked after this."""
        if not self.failure.done():
            self.failure.set_result(error)

    async def run(self) -> None:
        """Runs until it is cancelled, or raises whatever made it fail."""
        self._running = asyncio.create_task(self._run())
        outside, joined = self.troubles.new("input", "The group is joined"), time.monotonic()
        while not (await asyncio.wait([self.failure], timeout=1))[0]:
            if self.joined:
                joined = time.monotonic()
                outside.end()
                continue
            try:
                if self.reader:
                    thread = self._fetch_consumer().thread
                    await asyncio.wait_for(thread.run(thread.check_group()), _CHECK_SECONDS)
            except (KafkaError, TimeoutError) as error:
                if complaint := self.complaint(error):
                    self.unfetched.begin(complaint)
            if time.monotonic() > joined + _SLOW_JOIN_SECONDS and not self.unfetched.message:
                outside.begin(
                    f'The group "{self.group}" can\'t be joined; check its other members, and the'
                    " brokers of __consumer_offsets"
                )
        raise self.failure.result()

    async def responds(self) -> bool:
        """Whether the consumer's thread is running its loop, or has yet to start it."""
        thread = self._fetch_consumer().thread
        try:
            if thread.thread_loop.is_running():
                await asyncio.wait_for(thread.run(asyncio.sleep(0)), _STUCK_SECONDS)
        except TimeoutError:
            return False
        return True

    async def finish(self) -> None:
        """Finish the batch, commit and leave the group, or as much of that as time allows."""
        try:
            await asyncio.wait_for(self._fetch_consumer().finish(), _FINISH_SECONDS)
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

    def _fetch_consumer(self) -> _Consumer:
        assert isinstance(self.consumer, _Consumer)
        return self.consumer

    async def on_first_start(self) -> None:
        """Stock Faust makes folders for tables, and there are none."""
