"""Opens Kafka clients, and turns their failures into messages."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.errors import KafkaError, KafkaTimeoutError

from needrate.models import NeedrateError

from .settings import Kafka

CONNECT_SECONDS = 8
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
            await client.start()
        yield client
    except (KafkaError, TimeoutError) as error:
        raise explain(error, kafka) from None
    finally:
        await close(client)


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
