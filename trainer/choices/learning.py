"""Learns what customers choose.

1. Hold back some choices, and count the evidence from the rest.
2. Fit the evidence's weights on most of those choices, and measure lists on the others.
3. Fit on all of them, and count the evidence again from the whole log.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from needrate.common.arrays import Flags, Floats, Integers
from needrate.common.kinds import PURCHASE
from needrate.models import Model
from needrate.models.choices.choices import ChoiceExpert, Choices
from needrate.models.choices.past import ROLES, past_of
from needrate.models.choices.terms import Terms
from needrate.models.choices.traits import (
    OWN,
    traits_of,
)
from needrate.models.document import Document, ListQuality
from needrate.models.experts.necessity import Preconditions, necessities
from needrate.recommend.actions import latest_times
from needrate.trainer.dataset.preparation import Prepared
from needrate.trainer.evaluation.list_quality import list_quality
from needrate.trainer.linear_algebra import SparseRows

from .choice_experts import choice_experts
from .choices_builder import Counted, choices_of
from .habits import Habits
from .mixes import mixes_of, together_weights
from .questions import EARLIEST_DATE, Question, Questions, hold_back, wanted_in, with_whole_pasts
from .rivals import Evidence, Rivals, Sampler
from .sales import Picks, sales_of
from .similarities import sources_of
from .timeline import Timeline, pooled
from .vocabulary_builder import terms_of, with_effects
from .weighing import Likelihood, Weights

_TESTED_SHARE = 0.2
_FEWEST_TESTED = 20
_MOST_TESTED = 1500
_ENOUGH_NEW_VISITORS = 30
_HIDDEN_SHARE = 0.04
_FEWEST_TO_HIDE = 200
_LEAST_EXPERTS_GAIN = 3
_ROUNDS = (100, 50)
_AT_ONCE = 200
_UNTIMED_OWN = ("once", "ever", "length", "customers", "repeat rate", "returned")


def with_choices(
    model: Document, prepared: Prepared, progress: Callable[[str], None], since: float | None = None
) -> Document:
    """Evidence is counted only from the rows `since` that time. Customers' pasts stay whole."""
    assert prepared.log and model.training
    log, heads = pooled(prepared.log, model)
    timeline = Timeline.of(log, model.ratings.satisfying())
    progress(f"Learning choices from {len(timeline.roles):,} rows")
    profiles: Any = prepared.log.levels
    levels = replace(prepared.examples, levels=profiles).levels_under(model.attributes)
    habits, is_recent = Habits.of(timeline), None
    if since is not None and (flags := timeline.actions.times >= since).any():
        is_recent = flags
    choices, lists = _Learner(
        model, timeline, habits, levels, heads == np.arange(len(heads))
    ).learn(is_recent)
    if log is not prepared.log:
        keys = np.unique(
            prepared.log.customers.astype(np.intp) * len(heads) + prepared.log.products
        )
        counts = np.bincount(keys % len(heads), minlength=len(heads)).astype(np.int32)
        choices = choices.model_copy(update={"sales": choices.sales | {"variant": counts}})
    training: dict[str, object] = {"lists": lists, "log_rows": len(timeline.roles)}
    training["notes"] = *model.training.notes, *_notes(choices, habits.roles)
    return model.model_copy(
        update={"choices": choices, "training": model.training.model_copy(update=training)}
    )


class _Learner:
    def __init__(
        self, model: Document, timeline: Timeline, habits: Habits, levels: Integers, is_head: Flags
    ) -> None:
        self._model, self._timeline, self._habits, self._levels = model, timeline, habits, levels
        self._terms = terms_of(model.catalogue(), model.attributes_by_column)
        self._is_head = is_head
        self._span: float | None = None

    def learn(self, is_recent: Flags | None) -> tuple[Choices, ListQuality | None]:
        whole = self._timeline
        timeline = whole if is_recent is None else whole.where(is_recent)
        self._span = None if timeline.end is None else timeline.span
        asked, is_held, end = hold_back(timeline, is_wanted := wanted_in(timeline))
        if is_recent is not None:
            asked, is_wanted = with_whole_pasts(whole, is_recent, asked, is_wanted)
        is_hidden = _hidden(self._terms)
        is_shown = ~is_hidden[whole.actions.products]
        asked = [Question(past[is_shown[past]], later) for past, later in asked]
        questions = Questions.of(whole, asked, is_wanted)
        weights, together, lists, has_experts, names = None, None, None, False, None
        if len(questions) and (rest := ~is_hidden[timeline.actions.products] & ~is_held).any():
            counted = self._counted(timeline.where(rest), end, with_experts=True)
            is_hidden &= np.bincount(timeline.actions.products[~is_held], None, len(is_hidden)) > 0
            weights, lists, has_experts = self._weighed(counted, questions, is_hidden)
            together = together_weights(timeline, is_held, counted.evidence, is_hidden, counted.end)
            names = counted.evidence.names
            del counted
        counted = self._counted(timeline, timeline.end, has_experts, names)
        choices = choices_of(counted, weights or self._usual(counted.evidence), self._habits)
        mixes = mixes_of(timeline, counted.evidence, together)
        return choices.model_copy(update={"lists": mixes}), lists

    def _counted(
        self,
        timeline: Timeline,
        end: float | None,
        with_experts: bool,
        names: Sequence[str] | None = None,
    ) -> Counted:
        """With the sources that `names` lists, if it is given."""
        picks, count = Picks.of(timeline, end), len(self._terms.counts)
        sales = sales_of(picks, count, self._span)
        terms = with_effects(self._terms, sales)
        sources = sources_of(timeline, picks, terms, self._span)
        names, empty = names or list(sources), sparse.csr_array((count, count), dtype="f4")
        stacked = SparseRows.of(sparse.vstack([sources.pop(name, empty) for name in names]))
        traits = traits_of(sales, terms.prospects())
        evidence = Evidence(names, stacked, terms, sales, traits, self._is_head)
        experts: tuple[ChoiceExpert, ...] = ()
        if with_experts:
            draws = timeline.draws.astype(np.intp)
            experts = choice_experts(picks, draws, self._model.attributes, self._levels)
        return Counted(evidence, experts, end if end and end > EARLIEST_DATE else None)

    def _usual(self, evidence: Evidence) -> Weights:
        habits = self._habits
        sees_own = evidence.has_repeats or min(habits.roles) < PURCHASE
        return Weights.usual(evidence.all_names, habits.roles, habits.recencies, sees_own)

    def _weighed(
        self, counted: Counted, questions: Questions, is_hidden: Flags
    ) -> tuple[Weights | None, ListQuality | None, bool]:
        """And the quality of lists, and whether the experts help."""
        evidence, usual, dated = counted.evidence, self._usual(counted.evidence), questions
        # An event from a file has no time of its own, so half are asked without theirs.
        is_undated = (questions.draws * 1000 % 1 < 0.5) & (questions.pasts.counts > 0)
        questions = replace(questions, times=np.where(is_undated, np.nan, questions.times))
        rivals = Rivals.joined(list(self._rivals(evidence, questions)))
        if not len(rivals.products):
            return None, None, False
        if not self._span:
            rivals.own[:, [not name.endswith(_UNTIMED_OWN) for name in OWN]] = 0
        lifts = self._lifts(counted.experts, questions, rivals)
        products = rivals.products
        times = np.fmax(questions.times, latest_times(questions.pasts.columns))
        is_earlier = times < (counted.end or -np.inf)
        bygone = _bygone_share(is_earlier[questions.pasts.counts == 0])
        traits = evidence.traits[products]
        likelihood = Likelihood(
            rivals, traits, lifts, is_hidden[products], is_earlier[rivals.questions]
        )
        is_tested = questions.draws < _TESTED_SHARE
        counts, lists = np.where(is_tested[likelihood.questions], 0.0, 1.0), None
        weights = likelihood.fitted(usual, self._habits.roles, usual, counts, _ROUNDS[0])
        if is_tested.sum() >= _FEWEST_TESTED:
            # Satisfaction was learned from these very choices, so it takes no part in the test.
            choices = choices_of(counted, weights.with_bygone_visitors(bygone), self._habits)
            choices = choices.model_copy(update={"satisfaction_power": 0})
            model = Model(self._model.model_copy(update={"choices": choices}))
            tested = dated.take(np.flatnonzero(is_tested)[:_MOST_TESTED])
            lists = list_quality(model, tested, self._levels, self._is_head & ~is_hidden)
        counts = np.ones(len(counts))
        weights = likelihood.fitted(usual, self._habits.roles, weights, counts, _ROUNDS[1])
        without = weights._replace(linear=weights.linear.copy())
        without.by_context[:, -1] = 0
        gain = likelihood.loss(without, counts)[0] - likelihood.loss(weights, counts)[0]
        helps = gain > _LEAST_EXPERTS_GAIN
        weights = (weights if helps else without).with_bygone_visitors(bygone)
        return weights, lists and lists.model_copy(update={"regret": None}), helps

    def _rivals(self, evidence: Evidence, questions: Questions) -> Iterable[Rivals]:
        habits = self._habits
        sampler = Sampler(
            evidence, habits.roles, habits.recencies, habits.longest, evidence.has_repeats
        )
        satisfying, gaps = self._model.ratings.satisfying(), np.array(habits.gaps, float)
        for first in range(0, len(questions), _AT_ONCE):
            some = questions.take(np.arange(first, min(first + _AT_ONCE, len(questions))))
            past = past_of(some.pasts.columns, some.times, gaps, satisfying, np.zeros(0, np.intp))
            yield sampler.rivals(first, past, some.wanted, some.draws)

    def _lifts(self, experts: Sequence[ChoiceExpert], asked: Questions, rivals: Rivals) -> Floats:
        """By rival, the sum of its question's necessary experts'."""
        lifts, model = np.zeros(len(rivals.products)), self._model
        if not experts:
            return lifts
        whens = Preconditions.of(
            model.attributes, [model.precondition(each.when) for each in experts]
        )
        levels = np.ascontiguousarray(self._levels[asked.profiles], np.intp)
        is_necessary = necessities(whens, levels, True) > 0
        for at, expert in enumerate(experts):
            by_product = np.bincount(expert.products, expert.lifts, len(self._terms.counts))
            rows = is_necessary[rivals.questions, at]
            lifts[rows] += by_product[rivals.products[rows]]
        return lifts


def _bygone_share(is_earlier: Flags) -> float:
    """How far new visitors of long ago must stand in for the latest. The flags are by visitor."""
    enough = min(_ENOUGH_NEW_VISITORS, int(is_earlier.sum()))
    return max(1 - int((~is_earlier).sum()) / enough, 0) if enough else 0


def _hidden(terms: Terms) -> Flags:
    """Products that the evidence is to lack, so that the fit sees how new ones are chosen."""
    count = len(terms.counts)
    if count < _FEWEST_TO_HIDE or not len(terms.terms):
        return np.zeros(count, bool)
    return np.random.default_rng(0).random(count) < _HIDDEN_SHARE


def _notes(choices: Choices, learned: Sequence[int]) -> list[str]:
    """On the roles whose weights were fitted."""
    purchase = choices.roles.get("purchase", 0)
    if len(learned) < 2 or PURCHASE not in learned or purchase < 0.05:
        return []
    others = [ROLES[role] for role in sorted(learned) if role != PURCHASE]
    worth = ", ".join(f"a {name} {choices.roles.get(name, 0) / purchase:.2f}" for name in others)
    return [f"where a purchase in a customer's past counts 1, {worth}"]
