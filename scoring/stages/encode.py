"""Stage 5: from the chosen predictions to each message's prediction event, as JSON."""

from itertools import islice, pairwise, repeat
from typing import get_args

import numpy as np

from needrate.events.encoding.parts import Parts, joined
from needrate.events.encoding.predictions import writer_for
from needrate.events.types import to_json
from needrate.rollout.assignment import Arm
from needrate.scoring.batch import Batch
from needrate.scoring.deployed import SHORT_DIGEST, Deployed


def encode(batch: Batch, reasons: int | None) -> None:
    """Each prediction gets at most `reasons` reasons; None gives all."""
    messages, predictions = batch.messages, batch.predictions
    events, writer = [message.event for message in messages], writer_for(batch.deployed.model)
    rows = writer.predictions(predictions, reasons)
    if not np.array_equal(predictions.queries, np.arange(len(messages))):
        starts = np.searchsorted(predictions.queries, np.arange(len(messages) + 1)).tolist()
        each = joined(rows)
        rows = [[b",".join(each[start:end]) for start, end in pairwise(starts)]]
    ends: Parts = repeat(b"]}")
    if getattr(events[0], "copied", None):
        ends = [b'],"context":%b}' % to_json(event.copied) for event in events]
    if predictions.ignored:
        ends = list(islice(ends, len(events)))
        for at, counts in predictions.ignored.items():
            ends[at] = b'%b,"ignored":%b}' % (ends[at][:-1], to_json(dict(counts)))
    if any(message.degraded for message in messages):
        ends = [
            end[:-1] + b',"degraded":true}' if message.degraded else end
            for message, end in zip(messages, ends, strict=False)
        ]
    sources = {arm: _source(batch.deployed, arm) for arm in get_args(Arm)}
    parts = [
        repeat(b'{"event_id":'),
        [to_json(event.event_id) for event in events],
        repeat(b',"customer_id":'),
        [to_json(event.customer_id) for event in events],
        [sources[message.arm] for message in messages],
        *writer.unknown(predictions.inputs.unknown),
        repeat(b'],"predictions":['),
        *rows,
        ends,
    ]
    for message, output in zip(messages, joined(parts), strict=True):
        message.output = output


def _source(deployed: Deployed, arm: Arm) -> bytes:
    """The fields that say who answered."""
    fields = {
        "model": deployed.name,
        "version": deployed.version,
        "digest": deployed.model.digest[:SHORT_DIGEST],
        "arm": arm,
        "rollout": deployed.rollout.id if deployed.rollout and arm != "live" else None,
    }
    return b',%b,"unknown":[' % to_json(fields)[1:-1]
