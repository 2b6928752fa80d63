"""The `fitted` method: experts and weights are chosen by likelihood.

One set of experts grows on all rows. In step with it, one more grows on each cross-validation fold.
The folds' validation loss tunes the L2 penalty, and decides when to stop early.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import islice, starmap

import numpy as np

from needrate.common.arrays import Floats
from needrate.common.values import fold
from needrate.trainer.dataset.examples import Examples
from needrate.trainer.settings import Settings

from .growth import Growth, count_evidence
from .learned import Learned
from .likelihood import Design, Fit, Point
from .memberships import Memberships
from .pruning import about_groups, with_coverage

DEFAULT_MAX_EXPERTS = 200

_MOST_ROWS_SEARCHED = 100_000
_ROWS_OF_MANY_PRODUCTS = 25_000
"""There, it is the number of ids that limits what experts can learn, and not that of rows."""
_MOST_ROWS_WEIGHED = 500_000
_FOLDS = 5
_ENOUGH_HELD_BACK = 4000
_MOST_ROUNDS = 60
_PATIENCE = 6
_COST_PER_EXPERT = 3e-5
"""By how much each expert must lower the mean log-loss."""

_FIRST_L2 = 20.0
_L2_RANGE = (0.02, 500.0)
_L2_FACTORS = np.array([1 / 3, 1, 2])
# A strong penalty pays off only rounds later, so a weaker one must be clearly better now.
_LOSS_MARGINS = np.array([1.01, 1, 1])

Splits = Sequence[tuple[Examples, Examples]]


@dataclass(frozen=True)
class _Round:
    learned: Learned
    l2: float
    cost: float


def learn(
    examples: Examples,
    settings: Settings,
    progress: Callable[[str], None],
    usable: Sequence[int] | None,
    for_new_products: bool,
) -> Learned:
    """Beside factors, experts test only the `usable` attributes. With `for_new_products`, they are
    validated on products that they have not seen, so that they don't just tell known ones apart.

    Ties go to the first attribute by name, so the order of a table's columns changes nothing.
    """
    names = [fold(attribute.name) for attribute in examples.attributes]
    order = sorted(range(len(names)) if usable is None else usable, key=names.__getitem__)
    if not order:
        return Learned([], tuple(np.log(examples.base_rates()).tolist()))
    examples = examples.reordered(order)
    searched = _sample(
        examples, _ROWS_OF_MANY_PRODUCTS if for_new_products else _MOST_ROWS_SEARCHED
    )
    best = _best_round(searched, _folds(searched, for_new_products), settings, progress)

    found = best.learned.experts
    recounted = count_evidence([expert.precondition for expert in found], Memberships(examples))
    experts = [replace(new, weight=old.weight) for new, old in zip(recounted, found, strict=True)]
    experts = with_coverage(experts, examples, settings.min_coverage)
    if usable is not None:
        experts = about_groups(experts, searched)
    weighed = Memberships(_sample(examples, _MOST_ROWS_WEIGHED))
    learned = Fit.of(Learned(experts, best.learned.catch_all), weighed, best.l2).learned
    experts = [
        replace(e, precondition=tuple(sorted((order[at], levels) for at, levels in e.precondition)))
        for e in learned.experts
    ]
    return replace(learned, experts=experts)


def _sample(examples: Examples, most: int) -> Examples:
    if len(examples) <= most:
        return examples
    return examples.take(np.sort(np.random.default_rng(0).permutation(len(examples))[:most]))


def _best_round(
    examples: Examples, splits: Splits, settings: Settings, progress: Callable[[str], None]
) -> _Round:
    limits = (settings.max_experts or DEFAULT_MAX_EXPERTS, max(settings.min_coverage, 1))
    l2 = _FIRST_L2
    whole = Growth(examples, l2, *limits)
    folds = {Growth(rest, l2, *limits): Memberships(held_back) for rest, held_back in splits}
    rows = sum(len(held_back) for _, held_back in splits)

    rounds: list[_Round] = []
    for number in range(_MOST_ROUNDS):
        for growth in (whole, *folds) if number else ():
            growth.grow(l2)
        losses = np.sum(list(starmap(_losses, folds.items())), axis=0) / rows
        step = int((losses * _LOSS_MARGINS).argmin()) if number else 1
        l2 = float(np.clip(l2 * _L2_FACTORS[step], *_L2_RANGE))
        size = len(whole.fit.learned.experts)
        rounds.append(_Round(whole.fit.learned, l2, losses[step] + _COST_PER_EXPERT * size))
        if number and number % 5 == 0:
            progress(f"  round {number}: {size} experts, log-loss {losses[step]:.3f}")
        if number - np.argmin([past.cost for past in rounds]) >= _PATIENCE:
            break
    return min(rounds, key=lambda past: past.cost)


def _folds(examples: Examples, by_product: bool) -> Splits:
    """All folds of a small table, and of a large one as many as hold back enough rows."""
    if examples.repeats_recur or len(np.unique(examples.customers)) < _FOLDS:
        examples = replace(examples, customers=np.arange(len(examples)))
    if by_product:
        wanted = -(-_ENOUGH_HELD_BACK * _FOLDS**2 // (2 * len(examples)))
        if splits := list(islice(examples.splits(_FOLDS, by_product), wanted)):
            return splits
    wanted = -(-_ENOUGH_HELD_BACK * _FOLDS // len(examples))
    return list(islice(examples.splits(_FOLDS), wanted))


def _losses(growth: Growth, held_back: Memberships) -> Floats:
    """The validation loss with a weaker L2 penalty, with the present one, and with a stronger."""
    fit = growth.fit
    design = Design.of(fit.learned.experts, held_back, growth.rows.examples.base_rates())
    weights = (fit.weights_under(fit.l2 * factor) for factor in _L2_FACTORS)
    return np.array([Point(design, each).capped_loss() for each in weights])
