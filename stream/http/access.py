"""Who may use a process's HTTP port. Loopback proves nothing: proxies and browsers use it too."""

import secrets
from base64 import b64decode
from contextlib import suppress
from ipaddress import ip_address
from urllib.parse import urlsplit

from aiohttp import web

PROBES = ("/healthz", "/readyz", "/readyz/stream", "/metrics")
NEEDS_TOKEN = (
    "stored customers and feedback need a token; start this process with NEEDRATE_TOKEN set to a"
    " long random secret, and send that as a bearer token or as the browser's password"
)

_SIGN_IN = (
    '<!doctype html><meta name="viewport" content="width=device-width"><title>needrate</title>'
    '<p class="alarm">The token is missing or wrong. Reload this page, and give NEEDRATE_TOKEN as'
    " the password, with any user name.</p>"
)


class Refused(Exception):
    def __init__(self, status: int, kind: str, message: str) -> None:
        self.response = web.json_response({"error": kind, "message": message}, status=status)


def check_access(request: web.Request, token: bytes) -> None:
    """The origin counts even with the token, which a browser or a proxy may add by itself."""
    origin = request.headers.get("Origin")
    if origin is not None and not _is_same_origin(request, origin):
        raise Refused(
            403,
            "ForeignOrigin",
            f'a page of "{origin:.200}" may not use "{request.host:.200}"; call it from your'
            " server with no Origin header, or have your proxy pass on Host or X-Forwarded-Host",
        )
    if request.path in PROBES:
        return
    if not token and _may_be_rebound(request):
        raise Refused(
            403,
            "ForeignHost",
            f'any site could point the name "{request.host:.200}" at this port; set'
            " NEEDRATE_TOKEN, or use the IP address, localhost or HTTPS",
        )
    if token and not secrets.compare_digest(_given_token(request), token):
        raise _unauthorized(request)


def _is_same_origin(request: web.Request, origin: str) -> bool:
    """Browsers say so themselves, but only over HTTPS or to loopback."""
    if not (host := origin.partition("://")[2].lower()):
        return False
    if site := request.headers.get("Sec-Fetch-Site"):
        return site == "same-origin"
    forwarded = request.headers.get("X-Forwarded-Host", "").partition(",")[0].strip()
    return host in (request.host.lower(), forwarded.lower())


def _may_be_rebound(request: web.Request) -> bool:
    """DNS rebinding makes a foreign page its own origin, under a name and over plain HTTP.

    A browser's POST always has an Origin, so one that has none comes from a program.
    """
    origin = request.headers.get("Origin", "")
    if "Sec-Fetch-Site" in request.headers or origin.startswith("https://"):
        return False
    if request.method == "POST" and not origin:
        return False
    with suppress(ValueError):
        if (name := urlsplit(f"//{request.host}").hostname) != "localhost":
            ip_address(name or "")
        return False
    return True


def _given_token(request: web.Request) -> bytes:
    """A browser can't send a bearer token by itself, so a password serves too."""
    scheme, _, given = request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() == "basic":
        with suppress(ValueError):
            return b64decode(given).partition(b":")[2]
    return given.strip().encode(errors="replace") if scheme.lower() == "bearer" else b""


def _unauthorized(request: web.Request) -> Refused:
    refused = Refused(401, "Unauthorized", "send NEEDRATE_TOKEN as a bearer token")
    if "text/html" in request.headers.get("Accept", ""):
        refused.response = web.Response(status=401, text=_SIGN_IN, content_type="text/html")
    for scheme in ("Bearer", "Basic"):
        refused.response.headers.add("WWW-Authenticate", f'{scheme} realm="needrate"')
    return refused
