"""Scores dead letters again."""

from collections import defaultdict
from dataclasses import replace
from datetime import datetime
from typing import Any

from aiokafka import TopicPartition

from needrate.registry.troubles import Troubles
from needrate.scoring.decoding.mapping_check import PROFILE_FIELDS, MappingCheck
from needrate.scoring.deployed import Deployed
from needrate.scoring.memory import Recall
from needrate.stream.kafka.connection import within_deadline
from needrate.stream.kafka.producer import Producer, TopicRecords
from needrate.stream.kafka.records import Records, Transcoded, Unreadable
from needrate.stream.kafka.scanning import scan

from .dead_letters import origin_of
from .metrics import Metrics
from .outputs import RecordScorer
from .settings import WorkerSettings, recoder


async def replay(
    settings: WorkerSettings,
    deployed: Deployed,
    since: datetime | None,
    recall: Recall | None = None,
) -> tuple[int, int, list[str]]:
    """Gives how many were scored, how many still can't be, and what did not fit the mapping.

    All stay on their topic.
    """
    kafka, topics = settings.kafka, settings.topics
    check = MappingCheck(settings.mapping, PROFILE_FIELDS)
    scorer = RecordScorer(settings, Metrics(), recall, check)
    producer = Producer(kafka, recode=recoder(settings, Troubles()))
    seen: set[tuple[TopicPartition, int]] = set()
    scored = 0

    def pass_over(*_: object) -> list[TopicRecords]:
        nonlocal scored
        scored -= 1
        return []

    try:
        async for letters in scan(kafka, topics.dead_letters, "--dead-letter-topic", since):
            for handled in scorer.score(_originals(letters, seen), deployed):
                predictions = [one for one in handled.results if one.topic == topics.output_topic]
                predictions = [replace(one, instead=pass_over) for one in predictions]
                await within_deadline(producer.deliver(predictions), kafka)
                scored += sum(len(one.records) for one in predictions)
    finally:
        await producer.close()
    return scored, len(seen) - scored, check.findings()


def _originals(letters: Records, seen: set[tuple[TopicPartition, int]]) -> Records:
    """Under their first place, so that a default event id is the one it would have been."""
    originals: dict[TopicPartition, list[Any]] = defaultdict(list)
    for place, fetched in letters.items():
        for letter in fetched:
            source, offset = origin = origin_of(place, letter)
            if origin not in seen:
                seen.add(origin)
                originals[source].append(_at(offset, letter))
    return originals


def _at(offset: int, letter: Any) -> Unreadable | Transcoded:
    if isinstance(letter, Unreadable):
        return Unreadable(offset, letter.problem)
    original = letter.original if isinstance(letter, Transcoded) else letter
    return Transcoded(offset, letter.key, letter.value, letter.headers, letter.timestamp, original)
