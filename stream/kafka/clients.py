"""The two ends of the stream, for trying it out: send events, and follow predictions."""

import asyncio
import logging
from collections.abc import AsyncGenerator, Iterable, Iterator, Sequence
from functools import partial

import msgspec

from needrate.common.errors import NeedrateError
from needrate.common.values import Id
from needrate.events.decoding.limits import checked, framing_hint
from needrate.events.decoding.mapping import SKIPPED, FieldMapping
from needrate.events.decoding.paths import TEXT_KEY_HEADER
from needrate.events.ids import customer_text

from .connection import opened
from .consumer import Consumer
from .fetched import Unreadable
from .kafka_settings import Kafka, Start
from .producer import Producer, new_record
from .topics import require

log = logging.getLogger(__name__)

Keyed = list[tuple[bytes, bytes | None]]
"""Values, each with its key."""


async def send(
    kafka: Kafka,
    topic: str,
    batches: Iterable[Sequence[bytes]],
    mapping: FieldMapping | None = None,
) -> int:
    """Put events on a topic, each under its customer's id. Gives the number acknowledged."""
    keyed = (list(_keyed(batch, mapping or FieldMapping())) for batch in batches)
    return await send_keyed(kafka, topic, keyed)


async def send_keyed(kafka: Kafka, topic: str, batches: Iterable[Keyed]) -> int:
    sent = 0
    async with Producer(kafka) as producer:
        await producer.write(topic, [])  # So that a slow pipe hears at once that Kafka is away.
        for keyed in batches:
            records, spellings = [], dict[bytes, bytes]()
            for event, key in keyed:
                if key and spellings.get(alike := key.lower().lstrip(b"0"), key) != key:
                    await asyncio.sleep(0.002)  # In two partitions, only timestamps order these.
                if key:
                    spellings[alike] = key
                records.append(new_record(key, event, *[TEXT_KEY_HEADER] if key else ()))
            await producer.write(topic, records)
            sent += len(records)
    return sent


async def tail(kafka: Kafka, topic: str, start: Start) -> AsyncGenerator[list[bytes]]:
    """The values on a topic, as they arrive. It joins no group and commits nothing."""
    count = (await require(kafka, topic, "--output-topic")).partitions
    async with opened(Consumer(kafka), kafka) as consumer:
        consumer.subscribe([topic])
        while len(consumer.assignment()) < count:
            await asyncio.sleep(0.01)
        await (consumer.seek_to_end() if start == "latest" else consumer.seek_to_beginning())
        while True:
            epoch, fetched = consumer.epoch, await consumer.fetch()
            if consumer.epoch != epoch:
                await consumer.seek_to_beginning()
            records = [record for part in fetched.values() for record in part]
            for record in records:
                if isinstance(record, Unreadable):
                    log.warning(
                        "The record at offset %d is left out: %s", record.offset, record.problem
                    )
                elif kafka.schemas is None and (hint := framing_hint(record.value or b"")):
                    raise NeedrateError(f'"{topic}" can\'t be printed: {hint}')
            yield [record.value for record in records if record.value]


class _Addressed(msgspec.Struct):
    customer_id: Id | None = None


def _keyed(events: Sequence[bytes], mapping: FieldMapping) -> Iterator[tuple[bytes, bytes | None]]:
    for content in events:
        event = checked(content, partial(mapping.decode, kind=_Addressed), "")
        if isinstance(event, _Addressed):
            yield content, (customer_text(event.customer_id) or "").encode() or None
        elif event is not SKIPPED:
            yield content, None
