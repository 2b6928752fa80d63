import asyncio
import json

import pytest

from needrate.events.types import Rejection
from needrate.models import NeedrateError
from needrate.scoring.batch import Deployed, Message
from needrate.stream.kafka.kafka_settings import Topics
from needrate.stream.kafka.producer import Producer
from needrate.stream.worker.dead_letters import dead_letters
from needrate.stream.worker.replay import replay
from needrate.stream.worker.worker_settings import WorkerSettings
from support import paper
from support.pipeline import event


def test_replay_scores_each_dead_letter_once_under_its_first_place(pipeline):
    (place,) = pipeline.produce([b"still not json"], partition=1)
    pipeline.start()
    pipeline.drained(1)

    victim = Message(event(0, event_id=None), "", 41, b"k")
    victim.rejection = Rejection("ScoringFailed", "a mended bug")
    letters = dead_letters(place.topic_partition, pipeline.dead_letters, [victim, victim])

    async def write_twice():
        producer = Producer(pipeline.kafka)
        await producer.deliver([letters])
        await producer.close()

    asyncio.run(write_twice())
    assert "scored: 0; still" in pipeline.run("replay", pipeline.name, "--since=2999-01-01").stdout
    done = pipeline.run("replay", pipeline.name)
    assert done.stdout == "Dead letters scored: 1; still rejected: 1\n"
    second = pipeline.run("replay", pipeline.name)
    assert second.stdout == "Dead letters scored: 0; still rejected: 1\n"
    assert "Left out 1 that an earlier replay scored" in second.stderr
    (record,) = pipeline.read()
    assert (record.key, record.partition) == (b"k", 1)
    assert json.loads(record.value)["event_id"] == f"{pipeline.input}:1:41"
    assert len(pipeline.read(pipeline.dead_letters)) == 3
    assert "scored: 1;" in pipeline.run("replay", pipeline.name, "--again").stdout


def test_replay_fails_if_the_store_cannot_be_read(pipeline):
    def recall(_):
        raise NeedrateError("Redis is away")

    pipeline.create(pipeline.dead_letters, 1)
    pipeline.produce([event(0)], pipeline.dead_letters)
    topics = Topics(input_topic=pipeline.input, output_topic=pipeline.output)
    settings = WorkerSettings(kafka=pipeline.kafka, topics=topics, group="", remember=True)
    with pytest.raises(NeedrateError, match="Redis is away"):
        asyncio.run(replay(settings, Deployed(pipeline.name, 1, paper.model()), None, recall))
