"""Stage 5: from the chosen predictions to each message's prediction event, as JSON."""

from itertools import pairwise

import numpy as np
from msgspec import UNSET

from needrate.scoring.batch import Batch
from needrate.scoring.deployed import SHORT_DIGEST
from needrate.scoring.events import PredictionEvent, to_json
from needrate.scoring.prediction_json import writer_for


def encode(batch: Batch, reasons: int | None) -> None:
    """Each prediction gets at most `reasons` reasons; None gives all."""
    deployed, predictions = batch.deployed, batch.predictions
    writer = writer_for(deployed.model)
    rows = writer.predictions(predictions, reasons)
    starts = np.searchsorted(predictions.queries, np.arange(len(batch.messages) + 1)).tolist()
    name, version, digest = deployed.name, deployed.version, deployed.model.digest[:SHORT_DIGEST]
    rollout = deployed.rollout.id if deployed.rollout else None
    unknowns = writer.unknown(predictions.inputs.unknown)
    for message, unknown, (start, end) in zip(
        batch.messages, unknowns, pairwise(starts), strict=True
    ):
        event, arm = message.event, message.arm
        message.output = to_json(
            PredictionEvent(
                event.event_id,
                event.customer_id,
                name,
                version,
                digest,
                arm,
                None if arm == "live" else rollout,
                unknown,
                rows[start:end],
                getattr(event, "copied", UNSET),
            )
        )
