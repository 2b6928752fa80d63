"""Bounds the time, memory and files that slow or silent HTTP clients can hold.

aiohttp bounds none of them: it waits an hour for headers, and for ever for a body.
"""

import asyncio
import resource
import time
from collections.abc import Iterator
from contextlib import AsyncExitStack, contextmanager

from aiohttp import StreamReader, web

from .access import PROBES, Refused

MOST_BODY_BYTES = 1 << 20
REQUEST_SECONDS = 10
"""For a request's headers, and again for its body."""

_ANSWER_SECONDS = 30
_IDLE_SECONDS = 65
"""Longer than the minute after which most proxies close an idle connection themselves."""
_MOST_CONNECTIONS = 1024
_MOST_HEADER_BYTES = 64 << 10
_SMALL_BODY_BYTES = 16 << 10
_LARGE_BODIES_AT_ONCE = 16
_MOST_LARGE_BODIES = 256


class Connections:
    """When there are too many, the one that has kept the server waiting longest is closed."""

    def __init__(self, server: web.Server) -> None:
        self._server = server
        files, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
        self._most = min(files // 2, _MOST_CONNECTIONS) if files > 0 else _MOST_CONNECTIONS
        self.waiting: dict[Connection, float] = {}
        """Since when the server has waited for each client, with the earliest first."""
        self.working: set[Connection] = set()
        self._large_bodies, self._turns = 0, asyncio.Semaphore(_LARGE_BODIES_AT_ONCE)

    def accept(self) -> "Connection":
        while self.waiting and len(self.waiting) + len(self.working) >= self._most:
            next(iter(self.waiting)).abort()
        return Connection(self._server, self)

    @property
    def are_busy(self) -> bool:
        """The rest are kept for probes."""
        return len(self.working) >= self._most * 3 // 4

    async def keep_closing_the_slow(self) -> None:
        while True:
            await asyncio.sleep(1)
            now = time.monotonic()
            for connection, since in list(self.waiting.items()):
                if now > since + connection.patience():
                    connection.abort()

    async def read(self, content: StreamReader) -> bytes:
        """Large bodies take turns, so they hold little memory and never delay a small one."""
        chunks, size = list[bytes](), 0
        async with AsyncExitStack() as turn:
            turn.callback(chunks.clear)  # aiohttp keeps a read's error, and so this frame.
            async for chunk in content.iter_any():
                chunks.append(chunk)
                if size <= _SMALL_BODY_BYTES < size + len(chunk) and not content.is_eof():
                    turn.enter_context(self._large_body())
                    await turn.enter_async_context(self._turns)
                if (size := size + len(chunk)) > MOST_BODY_BYTES:
                    raise Refused(413, "BodyTooLarge", f"the body is over {MOST_BODY_BYTES} bytes")
            return b"".join(chunks)

    @contextmanager
    def _large_body(self) -> Iterator[None]:
        if self._large_bodies >= _MOST_LARGE_BODIES:
            raise _busy("large uploads")
        self._large_bodies += 1
        try:
            yield
        finally:
            self._large_bodies -= 1


class Connection(web.RequestHandler):
    def __init__(self, server: web.Server, connections: Connections) -> None:
        super().__init__(
            server,
            loop=asyncio.get_running_loop(),
            access_log=None,  # type: ignore[arg-type]
            read_bufsize=_SMALL_BODY_BYTES // 2,
        )
        self._all = connections
        self._socket: asyncio.Transport | None = None
        """aiohttp forgets a transport that it closes, though an unread answer keeps it open."""
        self._body: StreamReader | None = None
        self._header_bytes = 0
        self._patience = REQUEST_SECONDS

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        self._socket = self.transport
        self._wait(REQUEST_SECONDS)

    def data_received(self, data: bytes) -> None:
        if data and (self._body is None or self._body.is_eof()):
            if self._header_bytes > _MOST_HEADER_BYTES:
                return self.abort()
            if self._body and not self._header_bytes and self in self._all.waiting:
                self._wait(REQUEST_SECONDS)
            self._header_bytes += len(data)
        return super().data_received(data)

    def connection_lost(self, exc: BaseException | None) -> None:
        self._forget()
        super().connection_lost(exc)

    def patience(self) -> float:
        assert self._socket
        return _ANSWER_SECONDS if self._socket.get_write_buffer_size() else self._patience

    def abort(self) -> None:
        if socket := self._socket:
            self._forget()
            socket.abort()

    @contextmanager
    def handling(self, request: web.Request) -> Iterator[None]:
        self._body, self._header_bytes = request.content, 0
        try:
            if self._all.are_busy and request.path not in PROBES:
                raise _busy("requests")
            self._work()
            yield
        finally:
            self._wait(_IDLE_SECONDS)

    async def read(self, content: StreamReader) -> bytes:
        self._wait(_IDLE_SECONDS)
        try:
            async with asyncio.timeout(REQUEST_SECONDS):
                return await self._all.read(content)
        except TimeoutError:
            cause = f"the body did not arrive within {REQUEST_SECONDS} s; send it again"
            raise _closing(Refused(408, "RequestTimeout", cause)) from None
        except (web.RequestPayloadError, ConnectionError):
            raise Refused(400, "NotJson", "the body is cut short or wrongly compressed") from None
        finally:
            self._work()

    def _wait(self, seconds: int) -> None:
        if self._socket:
            self._all.working.discard(self)
            self._all.waiting.pop(self, None)
            self._all.waiting[self], self._patience = time.monotonic(), seconds

    def _work(self) -> None:
        if self._socket:
            self._all.waiting.pop(self, None)
            self._all.working.add(self)

    def _forget(self) -> None:
        self._socket = None
        self._all.waiting.pop(self, None)
        self._all.working.discard(self)


def connection_of(request: web.Request) -> Connection:
    assert isinstance(request.protocol, Connection)
    return request.protocol


async def read_body(request: web.Request) -> bytes:
    """Use this, since `request.read` would wait for ever."""
    return await connection_of(request).read(request.content)


def _busy(what: str) -> Refused:
    refused = Refused(503, "Busy", f"too many {what} are under way; try again, or run more workers")
    refused.response.headers["Retry-After"] = "1"
    return _closing(refused)


def _closing(refused: Refused) -> Refused:
    refused.response.force_close()
    return refused
