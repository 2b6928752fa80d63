"""Serves an aiohttp application, to those who may use it and within limits."""

import asyncio
import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from typing import Any

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware
from pydantic import BaseModel, SecretStr

from needrate.common.errors import NeedrateError

from .access import Refused, check_access
from .slow_clients import Connections, connection_of

_BACKLOG = 128
_SOCKET_BYTES = 32 << 10
"""The most that one read takes in, before any limit can be applied to it."""


class Http(BaseModel, frozen=True):
    host: str
    port: int
    token: SecretStr | None = None


def _guard(http: Http) -> Middleware:
    token = http.token.get_secret_value().encode(errors="replace") if http.token else b""

    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            with connection_of(request).handling(request):
                check_access(request, token)
                return await handler(request)
        except Refused as refused:
            return refused.response

    return guard


@asynccontextmanager
async def listening(
    app: web.Application, http: Http, listener: socket.socket | None = None
) -> AsyncIterator[str]:
    """Gives the address that it listens on. Other processes may share a `listener`."""
    app.middlewares.insert(0, _guard(http))
    runner, loop = web.AppRunner(app, shutdown_timeout=0.5), asyncio.get_running_loop()
    await runner.setup()
    assert runner.server
    connections = Connections(runner.server)
    async with AsyncExitStack() as stack:
        stack.push_async_callback(runner.cleanup)
        with _refusals(http):
            place: Any = {"sock": listener} if listener else {"host": http.host, "port": http.port}
            server = await loop.create_server(connections.accept, backlog=_BACKLOG, **place)
        stack.callback(server.close)
        stack.callback(asyncio.create_task(connections.keep_closing_the_slow()).cancel)
        for each in server.sockets:
            each.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _SOCKET_BYTES)
        yield address_of(server.sockets[0])


def listener_for(http: Http) -> socket.socket:
    family = socket.AF_INET6 if ":" in http.host else socket.AF_INET
    with _refusals(http):
        return socket.create_server((http.host, http.port), family=family, backlog=_BACKLOG)


def address_of(listener: Any) -> str:
    host, port, *_ = listener.getsockname()
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


@contextmanager
def _refusals(http: Http) -> Iterator[None]:
    try:
        yield
    except (OSError, UnicodeError) as error:
        raise NeedrateError(
            f"can't listen on {http.host}:{http.port} ({error}); choose another --http-host or"
            " --http-port"
        ) from None
