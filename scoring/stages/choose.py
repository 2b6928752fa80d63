"""Stage 4: which of an event's scored products it gets, and in what order."""

import numpy as np

from needrate.models.matching import ragged
from needrate.models.queries import DEFAULT_TOP
from needrate.scoring.batch import Batch
from needrate.scoring.exploring import explore


def choose(batch: Batch, explore_share: float) -> None:
    """The `top` likeliest to satisfy, with equals by name. Those that can't be sold come last."""
    predictions, predictor = batch.predictions, batch.deployed.model.predictor
    if np.diff(predictions.queries).all() and batch.explorers is None:
        return
    doubts = -predictor.decider.satisfaction(predictions.fused.probabilities)
    doubts += 2 * predictor.catalogue.unfit(predictions.known, predictions.available)
    order = np.lexsort((doubts, predictions.queries))
    ties = np.flatnonzero((np.diff(doubts[order]) == 0) & (np.diff(predictions.queries) == 0))
    for run in np.split(ties, np.flatnonzero(np.diff(ties) > 1) + 1) if len(ties) else ():
        tied = slice(run[0], run[-1] + 2)
        order[tied] = sorted(order[tied].tolist(), key=lambda row: predictions.names[row] or "")
    counts = np.bincount(predictions.queries, minlength=len(batch.messages))
    tops = [message.event.top or DEFAULT_TOP for message in batch.messages]
    if batch.explorers is not None:
        ranked = np.split(order, np.cumsum(counts)[:-1])
        how = batch.explorers, explore_share
        batch.predictions = explore(predictor, predictions, ranked, tops, *how)
        return
    _, best = ragged(np.cumsum(counts) - counts, np.minimum(counts, tops))
    batch.predictions = predictions.take(order[best])
