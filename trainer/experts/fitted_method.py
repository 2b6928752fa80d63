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
from needrate.models.experts.matching import Matcher, Precondition, packed
from needrate.trainer.dataset.examples import Examples
from needrate.trainer.settings import Settings

from .learned import Learned, LearnedExpert
from .likelihood import PRIOR_ROWS, Design, Fit, best_weights, total_loss
from .pruning import about_groups, with_coverage, without_duplicates
from .search import Search
from .selection import Selection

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
    recounted = _count_evidence([expert.precondition for expert in found], examples)
    experts = [replace(new, weight=old.weight) for new, old in zip(recounted, found, strict=True)]
    experts = with_coverage(experts, examples, settings.min_coverage)
    if usable is not None:
        experts = about_groups(experts, searched)
    weighed = _sample(examples, _MOST_ROWS_WEIGHED)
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
    folds = {Growth(rest, l2, *limits): held_back for rest, held_back in splits}
    rows = sum(map(len, folds.values()))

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


class Growth:
    """Grows a set of experts a round at a time: search, select, and fit the weights again."""

    def __init__(self, examples: Examples, l2: float, most_experts: int, least_rows: int) -> None:
        self.examples = examples
        self.fit = Fit.of(Learned([]), examples, l2)
        self._most_experts = most_experts
        self._least_rows = least_rows
        self._search = Search(examples, least_rows)
        # A removed expert may not return, or two could replace each other for ever.
        self._tried: set[Precondition] = set()

    def grow(self, l2: float) -> None:
        present = self.fit.learned.experts
        preconditions = [expert.precondition for expert in present]
        found = self._search.candidates(self.fit, preconditions, self._tried)
        found = without_duplicates(found, preconditions, self.examples)
        candidates = [
            c for c in _count_evidence(found, self.examples) if c.rows >= self._least_rows
        ]
        if candidates:
            selection = Selection(self.fit, candidates, self.examples)
            removed = selection.to_remove()
            present = [expert for at, expert in enumerate(present) if at not in removed]
            room = min(2 + len(present) // 3, self._most_experts - len(present))
            added = selection.to_add(room, removed)
            self._tried.update(expert.precondition for expert in added)
            present += added
        self.fit = Fit.of(Learned(present, self.fit.learned.catch_all), self.examples, l2)


def _losses(growth: Growth, held_back: Examples) -> Floats:
    """The validation loss with a weaker L2 penalty, with the present one, and with a stronger."""
    fit, ratings = growth.fit, growth.examples.ratings
    validation = Design.of(fit.learned, held_back, growth.examples.base_rates())
    weights = [
        fit.weights if step == 1 else best_weights(fit.design, ratings, fit.l2 * step, fit.weights)
        for step in _L2_FACTORS
    ]
    return np.array([total_loss(validation.probabilities(w), held_back.ratings) for w in weights])


def _count_evidence(
    preconditions: Sequence[Precondition], examples: Examples
) -> list[LearnedExpert]:
    """Experts of weight 0, whose beliefs are the smoothed ratings of the rows that surely match."""
    matches = Matcher(examples.attributes, preconditions).matching_bits(examples.levels)
    rated = packed(np.arange(examples.rating_count)[:, None] == examples.ratings)
    counts = np.array([np.bitwise_count(matches & rows).sum(axis=1) for rows in rated]).T
    totals = counts.sum(axis=1)
    beliefs = (counts + PRIOR_ROWS * examples.base_rates()) / (totals[:, None] + PRIOR_ROWS)
    return [
        LearnedExpert(precondition, tuple(shares), rows, weight=0)
        for precondition, shares, rows in zip(
            preconditions, beliefs.tolist(), totals.tolist(), strict=True
        )
    ]
