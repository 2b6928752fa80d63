"""`POST /feedback`: ratings and purchases, for a site that has no Kafka client."""

import asyncio
from collections.abc import Callable
from contextlib import AsyncExitStack
from typing import Any

from aiohttp import web
from aiokafka import AIOKafkaProducer
from aiokafka.errors import KafkaError

from needrate.models import NeedrateError
from needrate.scoring.decoding.feedback import OWN_SHAPE_HEADER, FeedbackDecoder
from needrate.scoring.decoding.keys import TEXT_KEY_HEADER
from needrate.scoring.decoding.mapping import FieldMapping
from needrate.scoring.deployed import Deployed
from needrate.scoring.events import Rejection
from needrate.scoring.ids import customer_text
from needrate.store.attributes import LONGEST_ID
from needrate.stream.kafka.connection import explain, opened
from needrate.stream.kafka.topics import prepare_topics

from .bodies import Refused, events_of, no_model, refused
from .metrics import Metrics
from .settings import WorkerSettings

_WAIT_SECONDS = 5
_OWN_EVENTS = FieldMapping(has_purchases=True)
_NO_CUSTOMER = Rejection(
    "NoCustomer", f"it needs a `customer_id`, of up to {LONGEST_ID:,} characters"
)


class FeedbackRequests:
    def __init__(
        self, settings: WorkerSettings, metrics: Metrics, deployed: Callable[[], Deployed | None]
    ) -> None:
        self._kafka, self._topics = settings.kafka, settings.topics
        self._metrics, self._deployed = metrics, deployed
        self._producer: Any = None
        self._connecting, self._stack = asyncio.Lock(), AsyncExitStack()

    async def take(self, request: web.Request) -> web.Response:
        try:
            events = await self._checked(request)
            await self._write(events)
            response = web.json_response({"accepted": len(events)})
        except Refused as error:
            response = error.response
        self._metrics.feedback.labels(response.status).inc()
        return response

    async def close(self) -> None:
        self._producer = None
        await self._stack.pop_all().aclose()

    async def _checked(self, request: web.Request) -> list[tuple[bytes, bytes]]:
        """Each event after its key."""
        contents, is_list = await events_of(request)
        if (deployed := self._deployed()) is None:
            raise no_model()
        decoder, events = FeedbackDecoder(deployed.model.document.ratings), []
        for number, content in enumerate(contents):
            if isinstance(event := decoder.decode(content, _OWN_EVENTS), Rejection):
                raise refused(event, number, is_list)
            if isinstance(said := decoder.said(event), Rejection):
                raise refused(said, number, is_list)
            if not (customer := customer_text(event.customer_id)) or len(customer) > LONGEST_ID:
                raise refused(_NO_CUSTOMER, number, is_list)
            events.append((customer.encode(), content))
        return events

    async def _write(self, events: list[tuple[bytes, bytes]]) -> None:
        topic, producer = self._topics.feedback_topic, None
        try:
            async with asyncio.timeout(_WAIT_SECONDS):
                producer = await self._connected()
                receipts = [
                    await producer.send(
                        topic, event, key, headers=[TEXT_KEY_HEADER, OWN_SHAPE_HEADER]
                    )
                    for key, event in events
                ]
                await asyncio.gather(*receipts)
        except (KafkaError, TimeoutError, NeedrateError) as error:
            # After a failure its sequence numbers are out of step, or it is retrying for ever.
            if producer and producer is self._producer:
                await self.close()
            cause = explain(error, self._kafka, "Write")
            advice = "Kafka may not have these events; sending them again is safe"
            raise Refused(503, "NotWritten", f"{cause}. {advice}") from None

    async def _connected(self) -> Any:
        """Not before the first request: a worker that gets none needs no right to this topic."""
        async with self._connecting:
            if self._producer is None:
                kafka, topics = self._kafka, self._topics
                await prepare_topics(
                    kafka, [topics.input_topic], "--input-topic", [topics.feedback_topic]
                )
                producer = AIOKafkaProducer(**kafka.client_options(), enable_idempotence=True)
                self._producer = await self._stack.enter_async_context(opened(producer, kafka))
            return self._producer
