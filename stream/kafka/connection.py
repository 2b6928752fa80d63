"""Opens Kafka clients, and turns their failures into messages."""

import asyncio
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from aiokafka import AIOKafkaProducer
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.conn import collect_hosts, create_conn
from aiokafka.errors import (
    ClusterAuthorizationFailedError,
    CommitFailedError,
    GroupAuthorizationFailedError,
    IllegalSaslStateError,
    KafkaConnectionError,
    KafkaError,
    KafkaTimeoutError,
    SaslAuthenticationFailed,
    TopicAuthorizationFailedError,
    TransactionalIdAuthorizationFailed,
    UnsupportedSaslMechanismError,
)
from aiokafka.protocol.metadata import MetadataRequest

from needrate.common.errors import NeedrateError

from .kafka_settings import Kafka
from .private.aiokafka_fixes import TokenRefused, stop_sending
from .tokens import NoToken

CONNECT_SECONDS = 8
ACKNOWLEDGE_SECONDS = 12
_CLOSE_SECONDS = 1


class KafkaUnavailable(NeedrateError):
    """Kafka did not answer. Trying again later may work."""


class KafkaBlocked(NeedrateError):
    """A topic or an access right is missing. A process can wait while that is mended."""


def lacks_right(right: str, kind: str, name: object) -> KafkaBlocked:
    return KafkaBlocked(
        f'Kafka denies this user {right} on the {kind} "{name}"; grant that right in its ACLs'
    )


def is_passing(error: BaseException) -> bool:
    """Whether a failure may go away by itself."""
    if isinstance(error, KafkaUnavailable | KafkaTimeoutError | OSError):
        return True
    return isinstance(error, KafkaError) and bool(error.retriable)


@asynccontextmanager
async def opened(client: Any, kafka: Kafka) -> AsyncIterator[Any]:
    """Start an aiokafka producer, consumer or admin client, and close it afterwards."""
    try:
        async with asyncio.timeout(CONNECT_SECONDS):
            try:
                await client.start()
            except (KafkaConnectionError, SaslAuthenticationFailed):
                await find_the_cause(kafka)
                raise
        yield client
    except (KafkaError, TimeoutError) as error:
        right = "Write" if isinstance(client, AIOKafkaProducer) else "Read"
        raise explain(error, kafka, right) from None
    finally:
        await close(client)


async def find_the_cause(kafka: Kafka) -> None:
    """aiokafka only logs why it could not connect, so a wrong password looks like an outage."""
    where = f"Kafka at {kafka.servers}"
    for host, port, _ in collect_hosts(kafka.servers):
        try:
            connection = await create_conn(host, port, **kafka.security_options())
            try:
                await connection.send(MetadataRequest([]))
            finally:
                connection.close()
            return
        except NoToken as error:
            raise (KafkaUnavailable if error.is_passing else NeedrateError)(error.text) from None
        except (
            TokenRefused,
            SaslAuthenticationFailed,
            UnsupportedSaslMechanismError,
            IllegalSaslStateError,
        ) as error:
            if kafka.tokens:
                kafka.tokens.discard()
                raise NeedrateError(
                    f"{where} refused the token ({type(error).__name__}); check that this port"
                    " takes OAUTHBEARER, and trusts the token's issuer, audience and scope, or its"
                    " IAM role"
                ) from None
            raise NeedrateError(
                f"{where} refused the login ({type(error).__name__}); check"
                " NEEDRATE_KAFKA_USERNAME, _PASSWORD and _MECHANISM"
            ) from None
        except (OSError, KafkaError) as error:
            cause = error.__cause__ or error
            if isinstance(cause, ssl.SSLCertVerificationError):
                raise NeedrateError(
                    f"{where} has a certificate that can't be trusted ({cause.verify_message});"
                    " check the host name and NEEDRATE_KAFKA_CA_FILE"
                ) from None
            if isinstance(cause, ssl.SSLError) and "ALERT" in (cause.reason or ""):
                raise NeedrateError(
                    f"{where} refused the TLS handshake ({cause.reason}); check"
                    " NEEDRATE_KAFKA_CERT_FILE and _KEY_FILE"
                ) from None
            if isinstance(error, KafkaError | ssl.SSLError | ConnectionResetError):
                # A broker that is shutting down does this too, so it is worth trying again.
                raise KafkaUnavailable(
                    f"{where} took the connection and then closed it; check that the port wants"
                    " what NEEDRATE_KAFKA_TLS, _CERT_FILE and _USERNAME give it"
                ) from None


def admin(kafka: Kafka) -> Any:
    options = kafka.client_options()
    return opened(AIOKafkaAdminClient(**options, request_timeout_ms=CONNECT_SECONDS * 1000), kafka)


async def close(client: Any) -> None:
    """aiokafka flushes and says goodbye with no deadline, which hangs if the broker is away."""
    try:
        async with asyncio.timeout(_CLOSE_SECONDS):
            await (client.close() if isinstance(client, AIOKafkaAdminClient) else client.stop())
    except (KafkaError, TimeoutError):
        if isinstance(client, AIOKafkaProducer):
            stop_sending(client)
            await client.client.close()


def explain(error: BaseException, kafka: Kafka, right: str = "Read") -> NeedrateError:
    """`right` is what the request needed of its topic."""
    if isinstance(error, NeedrateError):
        return error
    named = error.args[0] if error.args else ""
    named = '", "'.join(sorted(named)) if isinstance(named, set | list | tuple) else named
    if isinstance(error, TopicAuthorizationFailedError):
        return lacks_right(right, "topic", named)
    if isinstance(error, GroupAuthorizationFailedError):
        return lacks_right("Read", "group", named)
    if isinstance(error, TransactionalIdAuthorizationFailed):
        return lacks_right("Write", "transactional id", named)
    if isinstance(error, ClusterAuthorizationFailedError):
        return KafkaBlocked(
            "Kafka denies this user Write on every topic; grant it on those that are written"
            " (before Kafka 2.8, also IdempotentWrite on the cluster)"
        )
    if isinstance(error, CommitFailedError):
        return KafkaUnavailable("the group has given this process up; it joins again by itself")
    if is_passing(error):
        return KafkaUnavailable(
            f"can't reach Kafka at {kafka.servers} ({type(error).__name__}); check NEEDRATE_KAFKA"
        )
    return NeedrateError(f"Kafka at {kafka.servers} refused a request: {error}")
