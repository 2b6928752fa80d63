"""Writes the counted evidence and its fitted weights as a model's `Choices`."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from needrate.common.arrays import Floats
from needrate.common.kinds import PURCHASE
from needrate.models.blocks import MOST_ROWS_WRITTEN_OUT
from needrate.models.choices.choices import Channel, ChoiceExpert, Choices, Mix, Neighbours
from needrate.models.choices.past import RECENCIES, ROLES
from needrate.models.choices.traits import CONTEXTS, GAINS, OWN, PRODUCT_GAINS, TRAITS, gain_traits

from .habits import Habits
from .rivals import Evidence
from .sales import HALF_LIVES
from .similarities import merged
from .weighing import USUAL_ROLES, Weights

SATISFACTION_POWER = 1.5
"""Above 1, since a disappointment costs a shop more than a sale that it missed."""

_CARRIED = 0.5
"""About how far a trend moves with the next longer one."""
_MOST_NEIGHBOURS = 300


@dataclass(frozen=True)
class Counted:
    evidence: Evidence
    experts: tuple[ChoiceExpert, ...]
    end: float | None


def choices_of(counted: Counted, weights: Weights, habits: Habits) -> Choices:
    evidence, sales = counted.evidence, counted.evidence.sales
    weights = _for_new_visitors(evidence, weights)
    roles = USUAL_ROLES / USUAL_ROLES[habits.roles[0]]
    roles[habits.roles] = weights.roles
    if has_no_looks := min(habits.roles) >= PURCHASE:
        weights = weights.with_visit_channel(evidence.all_names)
    channels = [_channel(weights, at) for at in range(len(weights.channels))]
    if has_no_looks:
        channels[-1] = channels[-1].model_copy(update={"roles": {"view": 1.0, "cart": 2.0}})
    return Choices(
        satisfaction_power=SATISFACTION_POWER,
        end=counted.end,
        gaps=habits.gaps,
        longest=habits.longest,
        roles=_named(ROLES, roles),
        popularity=_popularity(weights),
        own=_named(OWN, weights.own),
        channels=tuple(channels),
        expert_weights=_named(CONTEXTS, weights.by_context[:, -1]),
        experts=counted.experts,
        sales={name: _stored(counts, "f4") for name, counts in sales.items() if counts.any()},
        neighbours=_neighbours(evidence, weights, _MOST_NEIGHBOURS),
        vocabulary=evidence.terms.vocabulary if len(evidence.terms.terms) else None,
    )


def mix_of(evidence: Evidence, weights: Weights, most_neighbours: int) -> Mix:
    return Mix(
        popularity=_popularity(weights),
        channels=tuple(_channel(weights, at) for at in range(len(weights.channels))),
        neighbours=_neighbours(evidence, weights, most_neighbours),
        is_often=np.zeros(0, np.int32),
    )


def _popularity(weights: Weights) -> dict[str, dict[str, float]]:
    rows = zip(CONTEXTS, weights.by_context, strict=True)
    return {context: _named(TRAITS, row[:-1]) for context, row in rows}


def _for_new_visitors(evidence: Evidence, weights: Weights) -> Weights:
    """Selling lately never counts against a product, and none that is unsold comes before the most
    popular tenth.

    Few new visitors are held back, so the fit can be wrong on the first. And it thinks too well of
    the unsold: in its catalogue, many are there only because they sold later.
    """
    weights = weights._replace(linear=weights.linear.copy())
    always, no_past = (weights.by_context[CONTEXTS.index(n), :-1] for n in ("always", "no past"))
    for shorter, longer in pairwise(map(TRAITS.index, [*HALF_LIVES, "customers"])):
        below = min(always[shorter] + no_past[shorter], 0)
        no_past[shorter] -= below
        no_past[longer] += below * _CARRIED
    popularity, is_sold = evidence.traits @ (always + no_past), evidence.sales["customers"] > 0
    if is_sold.any() and not is_sold.all():
        excess = popularity[~is_sold].max() - np.quantile(popularity[is_sold], 0.9)
        no_past[TRAITS.index("new")] -= max(excess, 0)
    return weights


def _channel(weights: Weights, at: int) -> Channel:
    words, itself = weights.sources[-2:, at].round(4).tolist()
    return Channel(
        weight=round(weights.channels[at], 4),
        recencies=_named(RECENCIES, weights.recencies[:, at]),
        gains=_named(GAINS, weights.gains[:, at]),
        words=words,
        itself=itself,
    )


def _neighbours(evidence: Evidence, weights: Weights, most: int) -> Neighbours:
    """The sources as the channels weigh them, with the cells that can move a list most."""
    gains = np.exp(weights.gains[0] + gain_traits(evidence.traits) @ weights.gains[PRODUCT_GAINS])
    popularity = evidence.traits @ weights.by_context[0, :-1]
    reach = np.abs(weights.channels) * weights.recencies.sum(axis=0)
    worth = np.sqrt(gains * np.exp(popularity - popularity.max())[:, None]) * reach
    counts, products, strengths = merged(
        evidence.sources, weights.sources[:-2], worth, evidence.sales["customers"], most
    )
    # A strength is good to about 1%, and further digits would only make the file larger.
    fractions, exponents = np.frexp(strengths)
    strengths = np.ldexp(np.rint(fractions * 64) / 64, exponents) * (np.abs(strengths) > 1e-4)
    return Neighbours(counts=counts, products=products, strengths=_stored(strengths, "f2"))


def _stored(numbers: Any, kind: str) -> NDArray[Any]:
    """So that a short table is easy to read, and a long one is small."""
    if len(numbers) <= MOST_ROWS_WRITTEN_OUT:
        return np.asarray(numbers, np.float64).round(4) + 0.0
    return np.asarray(numbers, kind)


def _named(names: Sequence[str], weights: Floats) -> dict[str, float]:
    pairs = zip(names, weights.astype(np.float64).round(4).tolist(), strict=False)
    return {name: weight for name, weight in pairs if weight}
