"""Finds the groups of profiles and contexts that choose differently from everyone."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from needrate.common.arrays import Flags, Floats, Integers
from needrate.models.attributes import Attribute, Number, Tag
from needrate.models.choices.choices import ChoiceExpert
from needrate.models.experts.expert import condition_allowing
from needrate.models.experts.matching import Clause, Precondition

from .sales import Picks

_MOST_PICKS = 500_000
_MOST_EXPERTS = 60
_MOST_COMBINED = 12
_MOST_VALUES = 30
_MOST_PRODUCTS = 300
_FEWEST_CUSTOMERS = 20
_FEWEST_CHOOSERS = 3
_PRIOR_CHOICES = 8
_LEAST_GAIN = 5
"""In the log-likelihood of the customers' choices that the lifts were not counted from."""


@dataclass(frozen=True)
class _Sample:
    customers: Integers
    products: Integers
    """Numbered among those that were chosen."""
    profiles: Integers
    is_first_half: Flags

    def counts(self, rows: Flags) -> Floats:
        return np.bincount(self.products, rows).astype(np.float64)

    def gain(self, rows: Flags, parent: Flags) -> float:
        """Of knowing that a pick is among `rows`, and not only among those of the `parent`."""
        if len(np.unique(self.customers[rows])) < _FEWEST_CUSTOMERS:
            return 0
        gain = 0.0
        for half in self.is_first_half, ~self.is_first_half:
            usual, tested = self.counts(parent & half) + 0.1, self.counts(rows & ~half)
            lifts = _lifts(self.counts(rows & half), usual)
            gain += tested @ (lifts - np.log(np.average(np.exp(lifts), weights=usual)))
        return gain


def choice_experts(
    picks: Picks, draws: Integers, attributes: Sequence[Attribute], levels: Integers
) -> tuple[ChoiceExpert, ...]:
    """`draws` is by customer, and `levels` by profile."""
    if not (levels >= 0).any() or not len(picks.customers):
        return ()
    lots = draws[picks.customers]
    kept = np.flatnonzero((lots < 2**32 * _MOST_PICKS / len(lots)) & ~picks.is_regretted)
    products, numbers = np.unique(picks.products[kept], return_inverse=True)
    sample = _Sample(picks.customers[kept], numbers, picks.profiles[kept], lots[kept] % 2 == 0)

    def rows(*clauses: Clause) -> Flags:
        holds = np.ones(len(levels), bool)
        for at, allowed in clauses:
            holds &= np.isin(levels[:, at], list(allowed))
        return np.asarray(holds[sample.profiles])

    everyone = rows()
    gains: dict[Precondition, float] = {
        (clause,): sample.gain(rows(clause), everyone) for clause in _clauses(attributes, levels)
    }
    for (first,), (second,) in combinations(_best(gains, _MOST_COMBINED), 2):
        if first[0] != second[0]:
            both = rows(first, second)
            gains[first, second] = min(sample.gain(both, rows(each)) for each in (first, second))

    experts = []
    for clauses in _best(gains, _MOST_EXPERTS):
        counts, usual = sample.counts(members := rows(*clauses)), sample.counts(everyone)
        lifts = _lifts(counts, usual)
        lifts[(lifts > 0) & (counts < _FEWEST_CHOOSERS)] = 0
        worth = np.abs(lifts) * (counts + usual * counts.sum() / usual.sum())
        listed = np.sort(
            np.argsort(-worth, kind="stable")[: min(_MOST_PRODUCTS, (worth > 0).sum())]
        )
        when = {attributes[at].name: condition_allowing(attributes[at], on) for at, on in clauses}
        customers = len(np.unique(sample.customers[members]))
        evidence = {"products": products[listed], "lifts": lifts[listed].round(3)}
        experts += [ChoiceExpert(when=when, customers=customers, **evidence)] * bool(len(listed))
    return tuple(experts)


def _lifts(counts: Floats, usual: Floats) -> Floats:
    expected = usual * counts.sum() / usual.sum()
    lifts: Floats = np.log((counts + _PRIOR_CHOICES) / (expected + _PRIOR_CHOICES))
    return lifts


def _best(gains: dict[Precondition, float], count: int) -> list[Precondition]:
    helpful = [clauses for clauses, gain in gains.items() if gain > _LEAST_GAIN]
    return sorted(helpful, key=lambda clauses: -gains[clauses])[:count]


def _clauses(attributes: Sequence[Attribute], levels: Integers) -> Iterator[Clause]:
    """Each common value, each tag, and about each quarter of a number's range."""
    for at, attribute in enumerate(attributes):
        if not (levels[:, at] >= 0).any():
            continue
        shares = np.array(attribute.shares)
        if isinstance(attribute, Number):
            quarters = (4 * (shares.cumsum() - shares / 2)).astype(int)
            groups = [np.flatnonzero(quarters == quarter) for quarter in np.unique(quarters)]
            yield from ((at, frozenset(group.tolist())) for group in groups if len(groups) > 1)
        else:
            commonest = np.argsort(-shares, kind="stable")[:_MOST_VALUES].tolist()
            for level in [1] if isinstance(attribute, Tag) else commonest:
                yield at, frozenset([level])
