"""Now and then puts first a product that the model would not have, to find out how it is rated."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from needrate.common.arrays import Flags, Floats, Integers
from needrate.events.types import to_json
from needrate.models.predictor import Predictor
from needrate.models.queries import Predictions

from .batch import Message

_EVEN_SHARE = 0.4
"""Of exploring, this much ignores the model, which may be sure and wrong."""
_TEMPERATURE = 0.2


def explorers(messages: Sequence[Message], share: float) -> dict[int, int]:
    """By position, a seed for each event that explores. Both follow from its ids alone."""
    seeds = {}
    for at, message in enumerate(messages):
        if (event := message.event).product is None:
            ids = to_json((event.customer_id, event.event_id))
            digest = hashlib.blake2b(ids, digest_size=16).digest()
            if int.from_bytes(digest[:8]) < share * 2**64:
                seeds[at] = int.from_bytes(digest[8:])
    return seeds


def explore(
    predictor: Predictor,
    predictions: Predictions,
    ranked: Sequence[Integers],
    tops: Sequence[int],
    seeds: dict[int, int],
    share: float,
) -> Predictions:
    """`ranked` has each query's rows, the best first. In the result, `chances` are propensities.

    The product comes from beyond the list, whose last then makes way. If the list has all that
    there are, only their order changes.
    """
    assert predictions.chances is not None
    is_fit = ~predictor.catalogue.unfit(predictions.known, predictions.available)
    shown: list[int] = []
    propensities: list[float] = []
    explored: list[int] = []
    for at, (rows, top) in enumerate(zip(ranked, tops, strict=True)):
        listed, beyond = rows[:top].tolist(), rows[top:][is_fit[rows[top:]]]
        own = [1.0] * len(listed)
        others = beyond if len(beyond) else rows[1:][is_fit[rows[1:]]]
        if at in seeds and len(others):
            weights = _weights(predictor, predictions, others)
            pick = np.random.default_rng([seeds[at], 1]).choice(len(others), p=weights)
            listed = [row := others[pick], *(one for one in listed if one != row)][:top]
            own[0] = share * weights[pick] * predictions.chances[row] if len(beyond) else 1
            explored.append(len(shown))
        elif len(beyond):
            own[-1] = 1 - share
        shown += listed
        propensities += own
    flags: Flags = np.isin(np.arange(len(shown)), explored)
    chosen = predictions.take(np.array(shown, np.intp))
    return replace(chosen, chances=np.array(propensities), explored=flags)


def _weights(predictor: Predictor, predictions: Predictions, rows: Integers) -> Floats:
    """Higher where a rating is uncertain, and would be high if that turned out well."""
    fused, rarity = predictions.fused, predictor.catalogue.attribute_shares
    doubts = np.sqrt(np.maximum(fused.ignorance[rows], rarity[predictions.products[rows]])) / 2
    hopes = predictor.decider.satisfaction(fused.probabilities[rows]) + doubts
    promise = (doubts + 0.01) * np.exp(np.minimum(hopes, 1) / _TEMPERATURE)
    weights: Floats = _EVEN_SHARE / len(rows) + (1 - _EVEN_SHARE) * promise / promise.sum()
    return weights
