"""Makes aiokafka notice that a broker has refused its token.

The broker says so in its answer to the token (RFC 7628), which aiokafka takes for a success. It
creates its authenticator by name in its own module, so it is replaced there.
"""

from typing import Any

from aiokafka import conn
from aiokafka.errors import KafkaConnectionError


class TokenRefused(KafkaConnectionError):  # type: ignore[misc]
    pass


class _Authenticator(conn.OAuthAuthenticator):  # type: ignore[misc]
    async def step(self, payload: bytes | None) -> Any:
        # Amazon MSK answers a success with details of the session.
        if payload and b'"status"' in payload:
            raise TokenRefused
        return await super().step(payload)


conn.OAuthAuthenticator = _Authenticator
