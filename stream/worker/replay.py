"""Scores dead letters again."""

import asyncio
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import replace
from datetime import datetime
from typing import Any

from aiokafka import TopicPartition

from needrate.common.troubles import Troubles
from needrate.events.decoding.mapping_check import PROFILE_FIELDS, MappingCheck
from needrate.registry.redis_client import translated_errors
from needrate.registry.registry import Registry
from needrate.scoring.batch import Deployed, Recall
from needrate.stream.kafka.connection import ACKNOWLEDGE_SECONDS, explain
from needrate.stream.kafka.fetched import Records, Transcoded, Unreadable
from needrate.stream.kafka.producer import Producer, TopicRecords
from needrate.stream.kafka.record_format import ProducerRecord
from needrate.stream.kafka.scanning import scan

from .answer_records import id_of
from .dead_letters import origin_of, record_id_of
from .metrics import Metrics
from .outputs import RecordScorer
from .worker_settings import WorkerSettings, recoder


class Replayed:
    """The ids of the dead letters that have been scored, in Redis."""

    def __init__(self, registry: Registry, again: bool) -> None:
        self._client, self._key = registry.client, registry.keys.replayed
        with translated_errors(self._client):
            self._client.srem(self._key, "")  # A missing right must show before any is scored.
            self._earlier = set() if again else set(self._client.sscan_iter(self._key, count=1000))
        self.skipped: set[str] = set()

    def skips(self, record_id: str) -> bool:
        if record_id.encode() in self._earlier:
            self.skipped.add(record_id)
        return record_id in self.skipped

    def add(self, record_ids: Collection[str]) -> None:
        if record_ids:
            with translated_errors(self._client):
                self._client.sadd(self._key, *record_ids)


async def replay(
    settings: WorkerSettings,
    deployed: Deployed,
    since: datetime | None,
    recall: Recall | None = None,
    replayed: Replayed | None = None,
) -> tuple[int, int, list[str]]:
    """Gives how many were scored, how many still can't be, and what did not fit the mapping.

    All stay on their topic. If the store can't be read, it stops with an error.
    """
    kafka, topics = settings.kafka, settings.topics
    check = MappingCheck(settings.mapping, PROFILE_FIELDS)
    scorer = RecordScorer(settings, Metrics(), recall, check)
    producer = Producer(kafka, recode=recoder(settings, Troubles()))
    seen: set[str] = set()
    refused: set[str] = set()
    scored = 0

    def pass_over(prediction: ProducerRecord, _: str) -> list[TopicRecords]:
        refused.add(id_of(prediction))
        return []

    try:
        async for letters in scan(kafka, topics.dead_letters, "--dead-letter-topic", since):
            for originals in _originals(letters, seen, replayed):
                async for handled in scorer.score(originals, deployed, _record_ids):
                    predictions = [
                        replace(writes, instead=pass_over)
                        for writes in handled.results
                        if writes.topic == topics.output_topic
                    ]
                    await asyncio.wait_for(producer.deliver(predictions), ACKNOWLEDGE_SECONDS)
                    sent = {id_of(r) for writes in predictions for r in writes.records} - refused
                    scored += len(sent)
                    if replayed:
                        replayed.add(sent)
    except TimeoutError as error:
        raise explain(error, kafka) from None
    finally:
        await producer.close()
    return scored, len(seen) - scored, check.findings()


def _originals(letters: Records, seen: set[str], replayed: Replayed | None) -> Iterator[Records]:
    """Under their first place, so that a default event id is the one it would have been.

    A topic that is made again repeats its offsets, which one batch must not.
    """
    batch: dict[TopicPartition, list[Any]] = defaultdict(list)
    places: set[tuple[TopicPartition, int]] = set()
    for place, fetched in letters.items():
        for letter in fetched:
            source, offset = origin = origin_of(place, letter)
            record_id = record_id_of(source, original := _at(offset, letter))
            if record_id in seen or (replayed and replayed.skips(record_id)):
                continue
            if origin in places:
                yield batch
                batch, places = defaultdict(list), set()
            seen.add(record_id)
            places.add(origin)
            batch[source].append(original)
    yield batch


def _record_ids(source: TopicPartition, letters: list[Any]) -> list[str]:
    return [record_id_of(source, letter) for letter in letters]


def _at(offset: int, letter: Any) -> Unreadable | Transcoded:
    if isinstance(letter, Unreadable):
        return Unreadable(offset, letter.problem, headers=letter.headers)
    original = letter.original if isinstance(letter, Transcoded) else letter
    return Transcoded(offset, letter.key, letter.value, letter.headers, letter.timestamp, original)
