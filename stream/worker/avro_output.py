"""Writes predictions as Avro, under a schema in the Schema Registry."""

import asyncio
from collections.abc import Collection, Sequence
from functools import partial
from io import BytesIO

import fastavro
import msgspec

from needrate.common.troubles import Troubles
from needrate.events.avro_schema import avro_schema
from needrate.events.types import to_json
from needrate.stream.kafka.producer import TopicRecords
from needrate.stream.kafka.record_format import sized
from needrate.stream.schemas.client import RegistryUnavailable, SchemaRegistry

from .answer_records import JSON_TYPE

_CONTENT_TYPES = sized(JSON_TYPE), sized(b"application/avro")


class AvroOutput:
    def __init__(
        self, registry: SchemaRegistry, topics: Collection[str], troubles: Troubles
    ) -> None:
        self._registry, self._topics = registry, topics
        self._trouble = troubles.new("schemas", "The output's schema is registered")
        self._schema = fastavro.parse_schema(avro_schema())
        self._prefixes: dict[str, bytes] = {}
        self._registering = asyncio.Lock()
        """The stream and HTTP share this, and two requests at once can make two versions."""

    async def __call__(self, writes: Sequence[TopicRecords]) -> None:
        for each in writes:
            if each.topic in self._topics:
                prefix = self._prefixes.get(each.topic) or await self._trouble.retry(
                    partial(self._register, each.topic), RegistryUnavailable
                )
                for record in each.records:
                    record.value = prefix + self._body(record.value or b"")
                    record.headers = record.headers.replace(*_CONTENT_TYPES, 1)
                await asyncio.sleep(0)  # Probes must not wait for a whole delivery.

    async def _register(self, topic: str) -> bytes:
        async with self._registering:
            schema_id = await self._registry.register(
                f"{topic}-value", to_json(avro_schema()).decode()
            )
        return self._prefixes.setdefault(topic, schema_id.to_bytes(5))

    def _body(self, content: bytes) -> bytes:
        event = msgspec.json.decode(content)
        if context := event.get("context"):
            event["context"] = {path: to_json(value).decode() for path, value in context.items()}
        fastavro.schemaless_writer(stream := BytesIO(), self._schema, event)
        return stream.getvalue()
