"""The `fitted` method: experts and weights are chosen by likelihood.

One set of experts grows on all rows. Beside it, round by round, others grow with some rows held
back, and their loss on those rows sets the penalty and says when to stop.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import islice, starmap

import numpy as np

from needrate.models.attributes import Floats
from needrate.models.values import fold
from needrate.trainer.dataset.examples import Examples
from needrate.trainer.drafts import Learned
from needrate.trainer.pruning import with_coverage
from needrate.trainer.settings import Settings

from .growth import Growth, observed
from .likelihood import Design, Fit, best_weights, total_loss

DEFAULT_MAX_EXPERTS = 200

_MOST_ROWS_SEARCHED = 100_000
_FOLDS = 5
_ENOUGH_HELD_BACK = 4000
_MOST_ROUNDS = 60
_PATIENCE = 6
_EXPERT_PRICE = 3e-5
"""The log-loss that each expert must save a row."""

_FIRST_STRENGTH = 20.0
_STRENGTHS = (0.02, 500.0)
_STEPS = np.array([1 / 3, 1, 2])
# A strong penalty pays off only rounds later, so a weaker one must be clearly better now.
_HANDICAPS = np.array([1.01, 1, 1])


@dataclass(frozen=True)
class _Round:
    learned: Learned
    strength: float
    cost: float


def _losses(growth: Growth, held_back: Examples) -> Floats:
    """The held-back loss with a weaker penalty, with the present one, and with a stronger."""
    fit, ratings = growth.fit, growth.examples.ratings
    unseen = Design.of(fit.learned, held_back, growth.examples.base_rates())
    weights = [
        fit.weights
        if step == 1
        else best_weights(fit.design, ratings, fit.strength * step, fit.weights)
        for step in _STEPS
    ]
    return np.array([total_loss(unseen.probabilities(w), held_back.ratings) for w in weights])


def learn(examples: Examples, settings: Settings, progress: Callable[[str], None]) -> Learned:
    """Ties go to the first attribute by name, so the order of a table's columns changes nothing."""
    names = [fold(attribute.name) for attribute in examples.attributes]
    order = sorted(range(len(names)), key=names.__getitem__)
    learned = _learn(examples.reordered(order), settings, progress)
    experts = [
        replace(e, precondition=tuple(sorted((order[at], levels) for at, levels in e.precondition)))
        for e in learned.experts
    ]
    return replace(learned, experts=experts)


def _learn(examples: Examples, settings: Settings, progress: Callable[[str], None]) -> Learned:
    searched = examples
    if len(examples) > _MOST_ROWS_SEARCHED:
        sample = np.random.default_rng(0).permutation(len(examples))[:_MOST_ROWS_SEARCHED]
        searched = examples.take(np.sort(sample))
    best = _best_round(searched, settings, progress)

    drafts = best.learned.experts
    recounted = observed([expert.precondition for expert in drafts], examples)
    experts = [replace(new, weight=old.weight) for new, old in zip(recounted, drafts, strict=True)]
    experts = with_coverage(experts, examples, settings.min_coverage)
    return Fit.of(Learned(experts, best.learned.catch_all), examples, best.strength).learned


def _best_round(examples: Examples, settings: Settings, progress: Callable[[str], None]) -> _Round:
    limits = (settings.max_experts or DEFAULT_MAX_EXPERTS, max(settings.min_coverage, 1))
    strength = _FIRST_STRENGTH
    whole = Growth(examples, strength, *limits)
    trials = {Growth(rest, strength, *limits): held_back for rest, held_back in _folds(examples)}
    rows = sum(map(len, trials.values()))

    rounds: list[_Round] = []
    for number in range(_MOST_ROUNDS):
        for growth in (whole, *trials) if number else ():
            growth.grow(strength)
        losses = np.sum(list(starmap(_losses, trials.items())), axis=0) / rows
        step = int((losses * _HANDICAPS).argmin()) if number else 1
        strength = float(np.clip(strength * _STEPS[step], *_STRENGTHS))
        size = len(whole.fit.learned.experts)
        rounds.append(_Round(whole.fit.learned, strength, losses[step] + _EXPERT_PRICE * size))
        if number and number % 5 == 0:
            progress(f"  round {number}: {size} experts, log-loss {losses[step]:.3f}")
        if number - np.argmin([past.cost for past in rounds]) >= _PATIENCE:
            break
    return min(rounds, key=lambda past: past.cost)


def _folds(examples: Examples) -> Sequence[tuple[Examples, Examples]]:
    """All folds of a small table, and of a large one as many as hold back enough rows."""
    if len(np.unique(examples.customers)) < _FOLDS:
        examples = replace(examples, customers=np.arange(len(examples)))
    wanted = -(-_ENOUGH_HELD_BACK * _FOLDS // len(examples))
    return list(islice(examples.splits(_FOLDS), wanted))
