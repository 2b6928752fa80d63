"""Learns what customers choose.

1. Hold back some choices, and count the evidence from the rest.
2. Fit the evidence's weights on most of those choices, and measure lists on the others.
3. Fit on all of them, and count the evidence again from the whole log.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from needrate.common.arrays import Flags, Floats, Integers
from needrate.common.kinds import PURCHASE
from needrate.models import Model
from needrate.models.blocks import MOST_ROWS_WRITTEN_OUT
from needrate.models.choices.choices import Channel, ChoiceExpert, Choices, Neighbours
from needrate.models.choices.past import RECENCIES, ROLES, Past
from needrate.models.choices.terms import Terms
from needrate.models.choices.traits import (
    CONTEXTS,
    GAINS,
    OWN,
    PRODUCT_GAINS,
    TRAITS,
    gain_traits,
    traits_of,
)
from needrate.models.document import Document, ListQuality
from needrate.models.experts.matching import Matcher
from needrate.trainer.dataset.preparation import Prepared
from needrate.trainer.evaluation.list_quality import list_quality

from . import kernels
from .choice_experts import choice_experts
from .questions import EARLIEST_DATE, Question, Questions, hold_back, wanted_in
from .rivals import Evidence, Rivals, Sampler
from .sales import Picks, sales_of
from .similarities import as_arrays, quotas_of, sources_of
from .timeline import Timeline
from .vocabulary_builder import terms_of, with_effects
from .weighing import USUAL_ROLES, Likelihood, Weights

SATISFACTION_POWER = 1.5
"""Above 1, since a disappointment costs a shop more than a sale that it missed."""

_TESTED_SHARE = 0.2
_FEWEST_TESTED = 20
_MOST_TESTED = 1500
_HIDDEN_SHARE = 0.04
_FEWEST_TO_HIDE = 200
_LEAST_ROLE_SHARE = 0.02
_LEAST_EXPERTS_GAIN = 3
_MOST_NEIGHBOURS = 300
_MOST_CELLS = 3_000_000
_ROUNDS = (100, 50)
_AT_ONCE = 200
_UNTIMED_OWN = ("once", "ever", "length", "customers", "repeat rate", "returned")


def with_choices(model: Document, prepared: Prepared, progress: Callable[[str], None]) -> Document:
    assert prepared.log and model.training
    notes: list[str] = []
    timeline = Timeline.of(prepared.log, model.ratings.satisfying(), notes)
    progress(f"Learning choices from {len(timeline.roles):,} rows")
    profiles: Any = prepared.log.levels
    levels = replace(prepared.examples, levels=profiles).levels_under(model.attributes)
    choices, lists = _Learner(model, timeline, levels).learn()
    notes += _notes(choices, timeline)
    for note in notes:
        progress(note)
    training: dict[str, object] = {"lists": lists, "log_rows": len(timeline.roles)}
    training["notes"] = *model.training.notes, *notes
    if groups := model.training.by_group:
        # Those lists went by satisfaction alone, and this model's do not.
        unranked = {"ndcg": None, "coverage": None}
        training["by_group"] = {
            group: {name: figures.model_copy(update=unranked) for name, figures in each.items()}
            for group, each in groups.items()
        }
    return model.model_copy(
        update={"choices": choices, "training": model.training.model_copy(update=training)}
    )


@dataclass(frozen=True)
class _Counted:
    evidence: Evidence
    experts: tuple[ChoiceExpert, ...]
    end: float | None


class _Learner:
    def __init__(self, model: Document, timeline: Timeline, levels: Integers) -> None:
        self._model, self._timeline, self._levels = model, timeline, levels
        self._terms = terms_of(model.catalogue(), model.attributes_by_column)
        self._span = None if timeline.end is None else timeline.span
        self._recencies = len(RECENCIES) if self._span else 1
        self._gaps = timeline.gaps()
        self._longest = max(int(np.quantile(timeline.actions.counts, 0.999)), 1)
        shares = np.bincount(timeline.roles, minlength=len(ROLES)) / len(timeline.roles)
        by_share = np.argsort(-shares * (USUAL_ROLES > 0), kind="stable").tolist()
        self._roles = [
            role for role in by_share if shares[role] >= _LEAST_ROLE_SHARE or role == by_share[0]
        ]
        """Those whose weights are learned. The first one's is 1."""

    def learn(self) -> tuple[Choices, ListQuality | None]:
        timeline, is_wanted = self._timeline, wanted_in(self._timeline)
        asked, is_held, end = hold_back(timeline, is_wanted)
        is_hidden = _hidden(self._terms)
        is_shown = ~is_hidden[timeline.actions.products]
        asked = [Question(past[is_shown[past]], later) for past, later in asked]
        questions = Questions.of(timeline, asked, is_wanted)
        weights, lists, has_experts, names = None, None, False, None
        if len(questions) and (rest := is_shown & ~is_held).any():
            counted = self._counted(timeline.where(rest), end, with_experts=True)
            is_hidden &= np.bincount(timeline.actions.products[~is_held], None, len(is_hidden)) > 0
            weights, lists, has_experts = self._weighed(counted, questions, is_hidden)
            names = counted.evidence.names
            del counted
        counted = self._counted(timeline, timeline.end, has_experts, names)
        return self._choices(counted, weights or self._usual(counted.evidence)), lists

    def _counted(
        self,
        timeline: Timeline,
        end: float | None,
        with_experts: bool,
        names: Sequence[str] | None = None,
    ) -> _Counted:
        """With the sources that `names` lists, if it is given."""
        picks, count = Picks.of(timeline, end), len(self._terms.counts)
        sales = sales_of(picks, count, self._span)
        terms = with_effects(self._terms, sales)
        sources = sources_of(timeline, picks, terms, self._span)
        names, empty = names or list(sources), sparse.csr_array((count, count), dtype="f4")
        stacked = as_arrays(sparse.vstack([sources.pop(name, empty) for name in names]))
        evidence = Evidence(names, stacked, terms, sales, traits_of(sales, terms.prospects()))
        experts: tuple[ChoiceExpert, ...] = ()
        if with_experts:
            draws = timeline.draws.astype(np.intp)
            experts = choice_experts(picks, draws, self._model.attributes, self._levels)
        return _Counted(evidence, experts, end if end and end > EARLIEST_DATE else None)

    def _usual(self, evidence: Evidence) -> Weights:
        sees_own = evidence.has_repeats or min(self._roles) < PURCHASE
        sources = [*evidence.names, "words", "itself"]
        return Weights.usual(sources, self._roles, self._recencies, sees_own)

    def _weighed(
        self, counted: _Counted, questions: Questions, is_hidden: Flags
    ) -> tuple[Weights | None, ListQuality | None, bool]:
        """And the quality of lists, and whether the experts help."""
        evidence, usual, dated = counted.evidence, self._usual(counted.evidence), questions
        # An event from a file has no time of its own, so half are asked without theirs.
        is_undated = (questions.draws * 1000 % 1 < 0.5) & (questions.pasts.counts > 0)
        questions = replace(questions, times=np.where(is_undated, np.nan, questions.times))
        if not (parts := list(self._rivals(evidence, questions))):
            return None, None, False
        rivals = Rivals.joined(parts)
        del parts
        if not self._span:
            rivals.own[:, [not name.endswith(_UNTIMED_OWN) for name in OWN]] = 0
        lifts = self._lifts(counted.experts, questions, rivals)
        products = rivals.products
        times = np.fmax(questions.times, questions.pasts.latest_times())
        is_earlier = times[rivals.questions] < (counted.end or -np.inf)
        traits = evidence.traits[products]
        likelihood = Likelihood(rivals, traits, lifts, is_hidden[products], is_earlier)
        is_tested = questions.draws < _TESTED_SHARE
        counts, lists = np.where(is_tested[likelihood.questions], 0.0, 1.0), None
        weights = likelihood.fitted(usual, self._roles, usual, counts, _ROUNDS[0])
        if is_tested.sum() >= _FEWEST_TESTED:
            # Satisfaction was learned from these very choices, so it takes no part in the test.
            choices = self._choices(counted, weights).model_copy(update={"satisfaction_power": 0})
            model = Model(self._model.model_copy(update={"choices": choices}))
            tested = dated.take(np.flatnonzero(is_tested)[:_MOST_TESTED])
            lists = list_quality(model, tested, self._levels, ~is_hidden)
        counts = np.ones(len(counts))
        weights = likelihood.fitted(usual, self._roles, weights, counts, _ROUNDS[1])
        without = weights._replace(linear=weights.linear.copy())
        without.by_context[:, -1] = 0
        gain = likelihood.loss(without, counts)[0] - likelihood.loss(weights, counts)[0]
        helps = gain > _LEAST_EXPERTS_GAIN
        return (
            weights if helps else without,
            lists and lists.model_copy(update={"regret": None}),
            helps,
        )

    def _rivals(self, evidence: Evidence, questions: Questions) -> Iterable[Rivals]:
        sampler = Sampler(evidence, self._roles, self._recencies, self._longest)
        satisfying, gaps = self._model.ratings.satisfying(), np.array(self._gaps)
        for first in range(0, len(questions), _AT_ONCE):
            some = questions.take(np.arange(first, min(first + _AT_ONCE, len(questions))))
            past = Past.of(some.pasts, some.times, gaps, satisfying)
            past = replace(past, products=past.products.astype(np.intp))
            yield from sampler.rivals(first, past, some.wanted, some.draws)

    def _lifts(self, experts: Sequence[ChoiceExpert], asked: Questions, rivals: Rivals) -> Floats:
        """By rival, the sum of its question's necessary experts'."""
        lifts, model = np.zeros(len(rivals.products)), self._model
        if not experts:
            return lifts
        matcher = Matcher(model.attributes, [model.precondition(each.when) for each in experts])
        pairs = matcher.necessary(self._levels[asked.profiles].astype(np.intp))
        for at, expert in enumerate(experts):
            by_product = np.bincount(expert.products, expert.lifts, len(self._terms.counts))
            rows = np.isin(rivals.questions, pairs.rows[pairs.experts == at])
            lifts[rows] += by_product[rivals.products[rows]]
        return lifts

    def _choices(self, counted: _Counted, weights: Weights) -> Choices:
        evidence, sales = counted.evidence, counted.evidence.sales
        roles = USUAL_ROLES / USUAL_ROLES[self._roles[0]]
        roles[self._roles] = weights.roles
        if has_no_looks := min(self._roles) >= PURCHASE:
            weights = weights.with_visit_channel([*evidence.names, "words", "itself"])
        channels = [_channel(weights, at) for at in range(len(weights.channels))]
        if has_no_looks:
            channels[-1] = channels[-1].model_copy(update={"roles": {"view": 1.0, "cart": 2.0}})
        return Choices(
            satisfaction_power=SATISFACTION_POWER,
            end=counted.end,
            gaps=self._gaps,
            longest=self._longest,
            roles=_named(ROLES, roles),
            popularity={
                context: _named(TRAITS, row[:-1])
                for context, row in zip(CONTEXTS, weights.by_context, strict=True)
            },
            own=_named(OWN, weights.own),
            channels=tuple(channels),
            expert_weights=_named(CONTEXTS, weights.by_context[:, -1]),
            experts=counted.experts,
            sales={name: _stored(counts, "f4") for name, counts in sales.items() if counts.any()},
            neighbours=_neighbours(evidence, weights),
            vocabulary=evidence.terms.vocabulary if len(evidence.terms.terms) else None,
        )


def _hidden(terms: Terms) -> Flags:
    """Products that the evidence is to lack, so that the fit sees how new ones are chosen."""
    count = len(terms.counts)
    if count < _FEWEST_TO_HIDE or not len(terms.terms):
        return np.zeros(count, bool)
    return np.random.default_rng(0).random(count) < _HIDDEN_SHARE


def _channel(weights: Weights, at: int) -> Channel:
    words, itself = weights.sources[-2:, at].round(4).tolist()
    return Channel(
        weight=round(weights.channels[at], 4),
        recencies=_named(RECENCIES, weights.recencies[:, at]),
        gains=_named(GAINS, weights.gains[:, at]),
        words=words,
        itself=itself,
    )


def _neighbours(evidence: Evidence, weights: Weights) -> Neighbours:
    """The sources as the channels weigh them, with the cells that can move a list most."""
    gains = np.exp(weights.gains[0] + gain_traits(evidence.traits) @ weights.gains[PRODUCT_GAINS])
    popularity = evidence.traits @ weights.by_context[0, :-1]
    reach = np.abs(weights.channels) * weights.recencies.sum(axis=0)
    worth = np.sqrt(gains * np.exp(popularity - popularity.max())[:, None]) * reach
    starts, products, strengths = kernels.merged(
        evidence.sources,
        np.ascontiguousarray(weights.sources[:-2], np.float32),
        np.ascontiguousarray(worth, np.float32),
        quotas_of(evidence.sales["customers"], _MOST_NEIGHBOURS, _MOST_CELLS),
    )
    # A strength is good to about 1%, and further digits would only make the file larger.
    fractions, exponents = np.frexp(strengths)
    strengths = np.ldexp(np.rint(fractions * 64) / 64, exponents) * (np.abs(strengths) > 1e-4)
    counts = np.diff(starts).astype(np.int32)
    return Neighbours(counts=counts, products=products, strengths=_stored(strengths, "f2"))


def _stored(numbers: Any, kind: str) -> NDArray[Any]:
    """So that a short table is easy to read, and a long one is small."""
    if len(numbers) <= MOST_ROWS_WRITTEN_OUT:
        return np.asarray(numbers, np.float64).round(4) + 0.0
    return np.asarray(numbers, kind)


def _named(names: Sequence[str], weights: Floats) -> dict[str, float]:
    pairs = zip(names, weights.astype(np.float64).round(4).tolist(), strict=False)
    return {name: weight for name, weight in pairs if weight}


def _notes(choices: Choices, timeline: Timeline) -> list[str]:
    seen, purchase = np.unique(timeline.roles).tolist(), choices.roles.get("purchase", 0)
    if len(seen) < 2 or purchase < 0.05:
        return []
    others = [ROLES[role] for role in seen if role != PURCHASE]
    worth = ", ".join(f"a {name} {choices.roles.get(name, 0) / purchase:.2f}" for name in others)
    return [f"where a purchase in a customer's past counts 1, {worth}"]
