"""Writes what a back end posts to its topic, and waits until Kafka has it."""

import asyncio
from collections.abc import Awaitable, Callable

from aiohttp import web
from aiokafka.errors import KafkaError
from msgspec import Struct

from needrate.common.errors import NeedrateError
from needrate.events.decoding.interaction_decoder import OWN_SHAPE_HEADER
from needrate.events.decoding.paths import TEXT_KEY_HEADER
from needrate.events.types import to_json
from needrate.stream.http.access import Refused
from needrate.stream.kafka.connection import explain
from needrate.stream.kafka.producer import Producer, new_record
from needrate.stream.kafka.topics import prepare_topics

from .worker_settings import WorkerSettings

SAFE_TO_RESEND = "Kafka may not have these events; sending them again is safe"

_WAIT_SECONDS = 5


class Accepted(Struct, omit_defaults=True):
    """Kafka has the events. `ignored` counts what will be left out of the store.

    `misspelt` has the attributes that are stored as new ones, but are nearly known ones. `new`
    has the products that the catalogue lacked, in case one is a slip.
    """

    accepted: int
    ignored: int = 0
    misspelt: dict[str, str] = {}
    new: list[str] = []

    def response(self) -> web.Response:
        return web.Response(body=to_json(self), content_type="application/json")


class PostedTopic:
    def __init__(
        self,
        settings: WorkerSettings,
        topic: str,
        claim: Callable[[], Awaitable[None]] | None = None,
    ) -> None:
        self._kafka, self._like, self._topic = settings.kafka, settings.topics.input_topic, topic
        self._producer, self._claim = Producer(self._kafka), claim
        self._preparing, self._is_prepared = asyncio.Lock(), False

    async def write(
        self, keys: list[str], contents: list[bytes], advice: str = SAFE_TO_RESEND
    ) -> None:
        """Raises Refused, with the `advice`."""
        records = [
            new_record(key.encode(), content, TEXT_KEY_HEADER, OWN_SHAPE_HEADER)
            for key, content in zip(keys, contents, strict=True)
        ]
        try:
            async with asyncio.timeout(_WAIT_SECONDS):
                await self._prepare()
                await self._producer.write(self._topic, records, _WAIT_SECONDS)
        except (KafkaError, TimeoutError, NeedrateError) as error:
            cause = explain(error, self._kafka, "Write")
            raise Refused(503, "NotWritten", f"{cause}. {advice}") from None

    async def close(self) -> None:
        await self._producer.close()

    async def _prepare(self) -> None:
        """Not before the first request: a worker that gets none needs no right to this topic."""
        async with self._preparing:
            if not self._is_prepared:
                await prepare_topics(self._kafka, [self._like], "--input-topic", [self._topic])
                if self._claim:
                    await self._claim()
                self._is_prepared = True
