"""Serves an aiohttp application, to those who may use it and within limits."""

import asyncio
import socket
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware
from pydantic import BaseModel, SecretStr

from needrate.common.errors import NeedrateError

from .access import Refused, check_access
from .slow_clients import Connections, connection_of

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
async def listening(app: web.Application, http: Http) -> AsyncIterator[str]:
    """Gives the address that it listens on."""
    app.middlewares.insert(0, _guard(http))
    runner, loop = web.AppRunner(app, shutdown_timeout=0.5), asyncio.get_running_loop()
    await runner.setup()
    assert runner.server
    connections = Connections(runner.server)
    async with AsyncExitStack() as stack:
        stack.push_async_callback(runner.cleanup)
        try:
            server = await loop.create_server(connections.accept, http.host, http.port, backlog=128)
        except (OSError, UnicodeError) as error:
            raise NeedrateError(
                f"can't listen on {http.host}:{http.port} ({error}); choose another --http-host or"
                " --http-port"
            ) from None
        stack.callback(server.close)
        stack.callback(asyncio.create_task(connections.keep_closing_the_slow()).cancel)
        for listener in server.sockets:
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _SOCKET_BYTES)
        host, port, *_ = server.sockets[0].getsockname()
        yield f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
