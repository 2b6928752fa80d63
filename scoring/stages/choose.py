"""Stage 4: which of an event's scored products it gets, and in what order."""

import numpy as np

from needrate.scoring.batch import Batch


def choose(batch: Batch) -> None:
    """The likeliest to satisfy come first, and equals go by name."""
    predictions = batch.predictions
    if np.diff(predictions.queries).all():
        return
    decider = batch.deployed.model.predictor.decider
    doubts = (-decider.satisfaction(predictions.fused.probabilities)).tolist()
    keys = list(zip(predictions.queries.tolist(), doubts, predictions.names, strict=True))
    batch.predictions = predictions.take(np.array(sorted(range(len(keys)), key=keys.__getitem__)))
