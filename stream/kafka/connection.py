"""Opens Kafka clients, and turns their failures into messages."""

import asyncio
import ssl
from collections.abc import AsyncIterator, Awaitable
from contextlib import asynccontextmanager, suppress
from typing import Any

from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.conn import collect_hosts, create_conn
from aiokafka.errors import (
    IllegalSaslStateError,
    KafkaConnectionError,
    KafkaError,
    KafkaTimeoutError,
    SaslAuthenticationFailed,
    UnsupportedSaslMechanismError,
)
from aiokafka.protocol.metadata import MetadataRequest

from needrate.models import NeedrateError

from .settings import Kafka

CONNECT_SECONDS = 8
ACKNOWLEDGE_SECONDS = 12
_CLOSE_SECONDS = 1


class KafkaUnavailable(NeedrateError):
    """Kafka did not answer. Trying again later may work."""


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
            except KafkaConnectionError:
                await _find_the_cause(kafka)
                raise
        yield client
    except (KafkaError, TimeoutError) as error:
        raise explain(error, kafka) from None
    finally:
        await close(client)


async def _find_the_cause(kafka: Kafka) -> None:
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
        except (
            SaslAuthenticationFailed,
            UnsupportedSaslMechanismError,
            IllegalSaslStateError,
        ) as error:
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


async def within_deadline(work: Awaitable[None], kafka: Kafka) -> None:
    """For a command that ends: it must not wait for Kafka as long as a worker does."""
    try:
        await asyncio.wait_for(work, ACKNOWLEDGE_SECONDS)
    except TimeoutError as error:
        raise explain(error, kafka) from None


def admin(kafka: Kafka) -> Any:
    options = kafka.client_options()
    return opened(AIOKafkaAdminClient(**options, request_timeout_ms=CONNECT_SECONDS * 1000), kafka)


async def close(client: Any) -> None:
    """aiokafka flushes and says goodbye with no deadline, which hangs if the broker is away."""
    with suppress(KafkaError, TimeoutError):
        async with asyncio.timeout(_CLOSE_SECONDS):
            await (client.close() if isinstance(client, AIOKafkaAdminClient) else client.stop())


def explain(error: BaseException, kafka: Kafka) -> NeedrateError:
    if is_passing(error):
        return KafkaUnavailable(
            f"can't reach Kafka at {kafka.servers} ({type(error).__name__}); check NEEDRATE_KAFKA"
        )
    return NeedrateError(f"Kafka at {kafka.servers} refused a request: {error}")
