"""Serves an aiohttp application, behind a token if one is set."""

import secrets
from base64 import b64decode
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from ipaddress import ip_address

from aiohttp import web
from aiohttp.typedefs import Handler
from pydantic import BaseModel, SecretStr

from needrate.models import NeedrateError

_OPEN_PATHS = ("/healthz", "/readyz", "/readyz/stream", "/metrics")
_SIGN_IN = (
    '<!doctype html><meta name="viewport" content="width=device-width"><title>needrate</title>'
    '<p class="alarm">The token is missing or wrong. Reload this page, and give NEEDRATE_TOKEN as'
    " the password, with any user name.</p>"
)


class Http(BaseModel, frozen=True):
    host: str
    port: int
    token: SecretStr | None = None

    @property
    def is_private(self) -> bool:
        """Whether stored customers may be served."""
        return bool(self.token) or is_loopback(self.host)


NOT_PRIVATE = (
    "stored customers are served only on loopback, or behind a token; set NEEDRATE_TOKEN, or"
    " --http-host 127.0.0.1"
)


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def refusal(status: int, kind: str, message: str) -> web.Response:
    return web.json_response({"error": kind, "message": message}, status=status)


def _given_token(request: web.Request) -> bytes:
    """A browser can't send a bearer token by itself, so a password serves too."""
    scheme, _, given = request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() == "basic":
        with suppress(ValueError):
            return b64decode(given).partition(b":")[2]
    return given.strip().encode(errors="replace") if scheme.lower() == "bearer" else b""


def _guard(app: web.Application, token: bytes) -> None:
    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        if request.path in _OPEN_PATHS or secrets.compare_digest(_given_token(request), token):
            return await handler(request)
        response = refusal(401, "Unauthorized", "send NEEDRATE_TOKEN as a bearer token")
        if "text/html" in request.headers.get("Accept", ""):
            response = web.Response(status=401, text=_SIGN_IN, content_type="text/html")
        for scheme in ("Bearer", "Basic"):
            response.headers.add("WWW-Authenticate", f'{scheme} realm="needrate"')
        return response

    app.middlewares.insert(0, guard)


@asynccontextmanager
async def listening(app: web.Application, http: Http) -> AsyncIterator[str]:
    """Gives the address that it listens on."""
    if http.token:
        _guard(app, http.token.get_secret_value().encode(errors="replace"))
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
