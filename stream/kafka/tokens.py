"""Tokens for SASL's OAUTHBEARER: by client credentials, or signed for Amazon MSK."""

import asyncio
import math
import re
import ssl
import time
from base64 import b64encode, urlsafe_b64decode
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote_plus

import aiohttp
import msgspec
from aiokafka.abc import AbstractTokenProvider
from aiokafka.errors import KafkaConnectionError

from needrate.common.errors import install_hint

_USED_SHARE = 0.7
_ENDPOINT_SECONDS = 5
_REST_SECONDS = 1
_UNSTATED_LIFE_SECONDS = 60

Token = tuple[str, float]
"""With when it expires, in Unix seconds."""


class NoToken(KafkaConnectionError):  # type: ignore[misc]
    """To aiokafka it is a failed connection, which it tries again."""

    def __init__(self, message: str, is_passing: bool = False) -> None:
        super().__init__(message)
        self.text, self.is_passing = message, is_passing


class Tokens(AbstractTokenProvider):  # type: ignore[misc]
    """aiokafka asks at each new connection. A broker ends one whose token has expired."""

    def __init__(
        self, fetch: Callable[[], Awaitable[Token]], extensions: Mapping[str, str] | None = None
    ) -> None:
        self._fetch, self._extensions = fetch, extensions or {}
        self._token, self._expires, self._renew_at = "", 0.0, 0.0
        self._failure: NoToken | None = None

    async def token(self) -> str:
        if (now := time.time()) >= self._renew_at:
            try:
                (self._token, self._expires), self._failure = await self._fetch(), None
                self._renew_at = now + max(_USED_SHARE * (self._expires - now), _REST_SECONDS)
            except NoToken as error:
                self._failure, self._renew_at = error, time.time() + _REST_SECONDS
        if time.time() < self._expires:
            return self._token
        if self._failure:
            raise NoToken(self._failure.text, self._failure.is_passing)
        raise NoToken(
            "the new token has already expired; check this machine's and its issuer's clocks"
        )

    def extensions(self) -> Mapping[str, str]:
        return self._extensions

    def discard(self) -> None:
        """It was refused, so it is worth asking for another."""
        self._renew_at = min(self._renew_at, time.time() + _REST_SECONDS)


class _Grant(msgspec.Struct):
    access_token: str
    expires_in: float | None = None


async def from_endpoint(
    url: str, login: tuple[str, str], asked: Mapping[str, str | None], ca_file: Path | None
) -> Token:
    """RFC 6749, section 4.4."""
    form = {"grant_type": "client_credentials"} | {
        name: text for name, text in asked.items() if text
    }
    basic = b64encode(":".join(map(quote_plus, login)).encode()).decode()
    where, trust = f"the token endpoint {url.partition('?')[0]}", ssl.create_default_context()
    if ca_file:
        trust.load_verify_locations(ca_file)
    timeout, headers = aiohttp.ClientTimeout(_ENDPOINT_SECONDS), {"Authorization": f"Basic {basic}"}
    try:
        async with (
            aiohttp.ClientSession(timeout=timeout, trust_env=True) as session,
            session.post(
                url, data=form, headers=headers, ssl=trust, allow_redirects=False
            ) as reply,
        ):
            body = await reply.read()
    except (aiohttp.ClientError, TimeoutError) as error:
        advice = "check NEEDRATE_KAFKA_TOKEN_URL"
        raise NoToken(f"can't reach {where} ({type(error).__name__}); {advice}", True) from None
    if reply.status != 200:
        # Its own description may quote the request, so only a standard code is shown.
        code = re.search(
            rb'"((?:invalid|unauthorized|unsupported)_(?:client|grant|scope|request))', body
        )
        raise NoToken(
            f"{where} answered {reply.status} {code[1].decode() if code else 'with no token'};"
            " check NEEDRATE_KAFKA_CLIENT_ID, _CLIENT_SECRET and _SCOPE",
            reply.status >= 500 or reply.status == 429,
        )
    try:
        grant = msgspec.json.decode(body, type=_Grant, strict=False)
    except ValueError:
        raise NoToken(f"{where} gave no access_token; check NEEDRATE_KAFKA_TOKEN_URL") from None
    stated = time.time() + (grant.expires_in or _UNSTATED_LIFE_SECONDS)
    return grant.access_token, min(stated, _expiry(grant.access_token))


def _expiry(token: str) -> float:
    """Of a JSON Web Token."""
    with suppress(ValueError, LookupError, TypeError):
        return float(msgspec.json.decode(urlsafe_b64decode(token.split(".")[1] + "=="))["exp"])
    return math.inf


async def from_aws(region: str) -> Token:
    try:
        from aws_msk_iam_sasl_signer import MSKAuthTokenProvider
    except ModuleNotFoundError as error:
        raise NoToken(str(install_hint(error))) from None
    try:
        token, expires_ms = await asyncio.to_thread(
            MSKAuthTokenProvider.generate_auth_token, region
        )
    except Exception as error:  # With no credentials, it fails in whatever way comes first.
        raise NoToken(
            f"AWS's signer made no token ({type(error).__name__}); give this process AWS"
            " credentials, as you would give them to the AWS CLI"
        ) from None
    return token, expires_ms / 1000
