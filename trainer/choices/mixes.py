"""The weights of the lists that go by their anchors: `together` and `similar`."""

from dataclasses import replace

import numpy as np

from needrate.common.arrays import Flags, Integers
from needrate.common.kinds import PURCHASE
from needrate.common.lookup import UNKNOWN
from needrate.models.choices.choices import Mix, vector
from needrate.models.choices.past import Past, past_of
from needrate.models.choices.traits import GAINS, TRAITS
from needrate.recommend.actions import Actions

from .choices_builder import mix_of
from .questions import Questions, baskets
from .rivals import Evidence, Rivals, Sampler
from .similarities import often_together
from .timeline import Timeline
from .weighing import Likelihood, Weights

_FEWEST_BASKETS = 20
_ROUNDS = 80
_AT_ONCE = 500
_MOST_TOGETHER, _MOST_SIMILAR = 150, 40

_SIMILAR = {"words": 0.8, "near words": 0.6, "cosine": 0.1, "factors": 0.1}
"""No log says which products stand in for each other, so these are not fitted."""
_TOGETHER = {"same order": 0.5, "cosine": 0.4, "next": 0.3, "previous": 0.1, "words": 0.05}
"""For a log with too few orders of several products."""


def together_weights(
    timeline: Timeline, is_held: Flags, evidence: Evidence, is_hidden: Flags, end: float | None
) -> Weights | None:
    """Fitted to complete held-back orders from a few of their products."""
    is_wanted = timeline.actions.kinds == PURCHASE
    asked = baskets(timeline, is_held & is_wanted, ~is_hidden[timeline.actions.products])
    if len(asked) < _FEWEST_BASKETS:
        return None
    questions, parts = Questions.of(timeline, asked, is_wanted), list[Rivals]()
    sampler = Sampler(evidence, [PURCHASE], 1, int(questions.pasts.counts.max()), repeats=False)
    for first in range(0, len(questions), _AT_ONCE):
        some = questions.take(np.arange(first, min(first + _AT_ONCE, len(questions))))
        parts.append(sampler.rivals(first, _as_anchors(some.pasts), some.wanted, some.draws))
    if not any(len(part.products) for part in parts):
        return None
    rivals, usual = Rivals.joined(parts), Weights.usual(evidence.all_names, [PURCHASE], 1, False)
    traits, is_earlier = evidence.traits[rivals.products], questions.times < (end or -np.inf)
    flags = is_hidden[rivals.products], is_earlier[rivals.questions]
    likelihood = Likelihood(rivals, traits, np.zeros(len(traits)), *flags)
    return likelihood.fitted(usual, [PURCHASE], usual, np.ones(len(likelihood.questions)), _ROUNDS)


def mixes_of(timeline: Timeline, evidence: Evidence, together: Weights | None) -> dict[str, Mix]:
    together = together or _one_channel(evidence, _TOGETHER, gain=1.5, weight=3, popularity=0.5)
    mix = mix_of(evidence, together, _MOST_TOGETHER)
    anchors: Integers = np.arange(len(mix.neighbours.counts)).repeat(mix.neighbours.counts)
    is_often = often_together(
        timeline, evidence.sales["customers"], anchors, mix.neighbours.products
    )
    similar = _one_channel(evidence, _SIMILAR, gain=1, weight=5, popularity=0.2)
    return {
        "together": mix.model_copy(update={"is_often": is_often.astype(np.int32)}),
        "similar": mix_of(evidence, similar, _MOST_SIMILAR),
    }


def _as_anchors(pasts: Actions) -> Past:
    unrated = replace(pasts, ratings=np.full(len(pasts.products), UNKNOWN))
    nows, no_heads = np.full(len(pasts.counts), np.nan), np.zeros(0, np.intp)
    return past_of(unrated.columns, nows, np.ones(2), np.zeros(0, bool), no_heads)


def _one_channel(
    evidence: Evidence, sources: dict[str, float], gain: float, weight: float, popularity: float
) -> Weights:
    linear = np.zeros_like(Weights.usual(evidence.all_names, [PURCHASE], 1, False).linear)
    linear[TRAITS.index("customers")] = popularity
    columns = vector(sources, evidence.all_names)[:, None], vector({"always": gain}, GAINS)[:, None]
    return Weights(np.ones(1), np.ones((1, 1)), *columns, np.array([float(weight)]), linear)
