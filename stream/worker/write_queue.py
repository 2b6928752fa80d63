"""Holds what requests produced until Kafka takes it, so that no answer waits for Kafka."""

import asyncio
import hashlib
import logging
from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

import msgspec

from needrate.common.errors import NeedrateError
from needrate.common.troubles import NOTICE_SECONDS, Troubles
from needrate.stream.http.access import Refused
from needrate.stream.kafka.producer import Producer, TopicRecords
from needrate.stream.kafka.record_format import ProducerRecord

from .outbox import Outbox, contents, entry, size_of
from .worker_settings import WorkerSettings

log = logging.getLogger(__name__)

MOST_BYTES = 32 << 20
"""In memory, which holds only what the outbox can't."""

_GATHER_SECONDS = 0.05
_LOOK_SECONDS = 1
_FLUSH_SECONDS = 3

_Stored = list[tuple[str, bytes | None, bytes | None, bytes, int]]
"""A request's records: topic, key, value, headers and timestamp."""
_decode = msgspec.msgpack.Decoder(_Stored).decode


def outbox_for(cache: Path, name: str, settings: WorkerSettings) -> Outbox:
    """Only workers of the same name, cluster and topics share one."""
    servers, topics = sorted(settings.kafka.servers.split(",")), settings.topics
    destination = msgspec.json.encode([servers, topics.input_topic, topics.output_topic])
    folder = cache / f"{name}-{hashlib.sha256(destination).hexdigest()[:16]}.outbox"
    for other in cache.glob(f"{name}-{'?' * 16}.outbox"):
        if other != folder and size_of(other):
            log.warning(
                "%s holds records for other topics or another NEEDRATE_KAFKA. Start a worker with"
                " those; or, if only the brokers' addresses have changed, move its files to %s",
                other,
                folder,
            )
    return Outbox(folder)


class WriteQueue:
    """A record keeps its timestamp however long it waits, so it can't undo a `forget`."""

    def __init__(
        self, producer: Producer, outbox: Outbox, on_drop: Callable[[int], None], troubles: Troubles
    ) -> None:
        self._producer, self._outbox, self._on_drop = producer, outbox, on_drop
        self._loss = troubles.new("loss")
        self._unreadable = troubles.new("output", "The outbox can be read again")
        self._full = troubles.new("output", "/predict can keep its records again")
        self._in_memory = bytearray()
        self._has_warned = self._is_closing = False
        self._has_news = asyncio.Event()
        self._sending: asyncio.Task[None] | None = None

    @property
    def refusal(self) -> str:
        """Why requests are refused, if they are."""
        return self._full.message

    def add(self, by_topic: Mapping[str, list[ProducerRecord]]) -> None:
        """Keeps all of a request's records, or refuses the request."""
        stored: _Stored = [
            (topic, record.key, record.value, record.headers, record.timestamp_ms)
            for topic, records in by_topic.items()
            for record in records
        ]
        if not stored:
            return
        self._has_news.set()
        try:
            self._outbox.append(content := entry(msgspec.msgpack.encode(stored)))
        except OSError as error:
            self._hold(content, f"{self._outbox.folder} takes no records ({_words(error)})")

    async def keep_sending(self) -> None:
        """Call this once the topics exist: a write would make some brokers create them."""
        self._sending = asyncio.create_task(self._send())
        await asyncio.shield(self._sending)

    async def close(self) -> None:
        """Raises NeedrateError if records are lost."""
        self._is_closing = True
        self._has_news.set()
        if self._sending and not self._sending.done():
            with suppress(TimeoutError):
                await asyncio.wait_for(self._sending, _FLUSH_SECONDS)
        try:
            self._save()
        finally:
            await self._producer.close()

    def _save(self) -> None:
        folder = self._outbox.folder
        try:
            if self._in_memory:
                self._outbox.append(bytes(self._in_memory), is_last=True)
                self._in_memory.clear()
            if size := self._outbox.close():
                log.warning(
                    "Kafka has yet to take %s bytes of /predict's records. Keep %s: the next worker"
                    " that starts with it sends them",
                    f"{size:,}",
                    folder,
                )
        except OSError as error:
            if lost := sum(len(_decode(each)) for each in contents(bytes(self._in_memory))):
                raise NeedrateError(
                    f"{lost:,} records of /predict are lost: Kafka did not take them, and nor did"
                    f" {folder} ({_words(error)}); set --cache-dir to a writable folder with room"
                ) from None
            log.warning("%s can't be checked: %s", folder, _words(error))

    def _hold(self, content: bytes, cause: str) -> None:
        if self._in_memory and len(self._in_memory) + len(content) > MOST_BYTES:
            self._full.begin(
                f"/predict is refused, since its records would be lost: Kafka has not taken them,"
                f" and {cause}; mend Kafka, or set --cache-dir to a writable folder with room"
            )
            raise Refused(503, "NotRecorded", self._full.message)
        self._in_memory += content
        if not self._has_warned:
            self._has_warned = True
            log.warning("%s, so they wait in memory; check --cache-dir", cause)

    async def _send(self) -> None:
        while True:
            is_last = self._is_closing
            self._has_news.clear()
            self._outbox.seal()
            await self._send_files()
            if held := bytes(self._in_memory):
                await self._deliver(held, "memory")
                del self._in_memory[: len(held)]
            self._full.end()
            if is_last:
                return
            with suppress(TimeoutError):  # Another worker may have left files.
                async with asyncio.timeout(_LOOK_SECONDS):
                    await self._has_news.wait()
            await asyncio.sleep(_GATHER_SECONDS)

    async def _send_files(self) -> None:
        try:
            while True:
                async with self._outbox.oldest() as found:
                    if not found:
                        return self._unreadable.end()
                    await self._deliver(found[1], found[0])
                self._full.end()
        except OSError as error:
            self._unreadable.begin(
                f"The records in {self._outbox.folder} can't be sent ({_words(error)}); let this"
                " user read and write that folder and its files"
            )

    async def _deliver(self, entries: bytes, place: object) -> None:
        by_topic: dict[str, list[ProducerRecord]] = defaultdict(list)
        try:
            for content in contents(entries):
                for topic, key, value, headers, timestamp in _decode(content):
                    by_topic[topic].append(ProducerRecord(key, value, headers, timestamp))
        except ValueError:
            self._drop(f"{place} is damaged, so only its first records are sent")
        await self._producer.deliver(
            [TopicRecords(None, *each, self._refused) for each in by_topic.items()]
        )

    def _refused(self, _: ProducerRecord, cause: str) -> list[TopicRecords]:
        self._drop(cause)
        return []

    def _drop(self, cause: str) -> None:
        self._on_drop(1)
        self._loss.begin(f"Records of /predict are dropped: {cause}", NOTICE_SECONDS)


def _words(error: OSError) -> str:
    return error.strerror or str(error)
