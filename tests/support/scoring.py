"""The scoring pipeline, run to its end."""

import json

from needrate.scoring.batch import Deployed, Message
from needrate.scoring.pipeline import Pipeline
from support import paper


def as_messages(events, key=None):
    contents = [one if isinstance(one, bytes) else json.dumps(one).encode() for one in events]
    return [Message(content, "topic:0", 7, key) for content in contents]


def results(pipeline, events, key=None, model=None):
    """Each event's rejection, or else its output as bytes."""
    parts = pipeline.run(as_messages(events, key), Deployed("laptops", 3, model or paper.model()))
    return [message.rejection or message.output for part in parts for message in part]


def scored(*events, key=None, model=None, **options):
    got = results(Pipeline(**options), events, key, model)
    return [json.loads(one) if isinstance(one, bytes) else one for one in got]
