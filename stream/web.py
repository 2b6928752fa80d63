"""Serves an aiohttp application."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web

from needrate.models import NeedrateError

from .settings import Http


@asynccontextmanager
async def listening(app: web.Application, http: Http) -> AsyncIterator[str]:
    """Gives the address that it listens on."""
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.5)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, http.host, http.port).start()
        except (OSError, UnicodeError) as error:
            raise NeedrateError(
                f"can't listen on {http.host}:{http.port} ({error}); choose another --http-host or"
                " --http-port"
            ) from None
        host, port, *_ = runner.addresses[0]
        yield f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
    finally:
        await runner.cleanup()
