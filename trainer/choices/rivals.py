"""For each question: the wanted products, a sample of their rivals, and the evidence on all.

A product that is drawn with probability p stands for 1 / p products. So the weights that best pick
each wanted product from among the drawn ones also best pick it from the catalogue.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np

from needrate.common.arrays import Flags, Floats, Integers, Singles
from needrate.common.kinds import DISLIKE
from needrate.common.lookup import UNKNOWN
from needrate.models.choices.choices import LEAST_REPEAT_RATE
from needrate.models.choices.past import PURCHASES, RECENCIES, REGRETS, Past
from needrate.models.choices.terms import Terms
from needrate.models.choices.traits import OWN, length_of, own_features
from needrate.trainer.linear_algebra import SparseRows

from . import kernels

_RIVALS = 70
_MOST_WANTED = 40


@dataclass(frozen=True)
class Evidence:
    """All that was counted from some actions."""

    names: Sequence[str]
    sources: SparseRows
    """One below another."""
    terms: Terms
    sales: Mapping[str, Floats]
    traits: Floats
    is_head: Flags
    """By product, whether it stands for itself, and not for a variant of another."""

    @property
    def all_names(self) -> list[str]:
        """With the two sources that are worked out for each past, and not stored."""
        return [*self.names, "words", "itself"]

    @property
    def has_repeats(self) -> bool:
        return bool((self.sales["repeat rate"] >= LEAST_REPEAT_RATE).any())


@dataclass(frozen=True)
class Rivals:
    """A row for each question and product."""

    questions: Integers
    products: Integers
    is_wanted: Flags
    is_drawn: Flags
    offsets: Singles
    """The logarithm of how many products it stands for."""
    sums: Singles
    """Shape (rows, sources, roles × recencies). The last two sources are words and itself."""
    own: Singles
    is_seen: Flags
    lengths: Singles

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        names = [field.name for field in fields(cls)]
        return cls(*(np.concatenate([getattr(part, name) for part in parts]) for name in names))


class Sampler:
    def __init__(
        self, evidence: Evidence, roles: list[int], recencies: int, longest: int, repeats: bool
    ) -> None:
        """Only these roles, and so many of the first recencies, are summed."""
        self._evidence, self._roles, self._recencies = evidence, roles, recencies
        self._longest, self._has_repeats = longest, repeats
        sales = evidence.sales
        parts = sales["customers"], sales["trend"], sales["trend"], evidence.is_head
        shares = np.sum([part / (part.sum() or 1) for part in parts], axis=0)
        self._popular: Singles = (shares / shares.sum()).astype(np.float32)
        self._slots = np.full(len(self._popular), UNKNOWN, np.int32)

    def rivals(
        self, first: int, past: Past, wanted: Sequence[Integers], draws: Floats
    ) -> Iterator[Rivals]:
        """For several questions, which are numbered from `first`."""
        evidence, products = self._evidence, past.products
        lengths = length_of(np.bincount(past.owners, minlength=len(wanted)), self._longest)
        intervals = evidence.sales["interval"][products]
        own = own_features(past, lengths[past.owners], evidence.traits[products], intervals)
        owns = np.split(own, past.owners.searchsorted(np.arange(1, len(wanted))))
        for at, question in enumerate(past.split(len(wanted))):
            random = np.random.default_rng([int(draws[at] * 2**53), len(question)])
            chances, targets = self._chances(question), wanted[at]
            if not len(targets := targets[chances[targets] > 0]):
                continue
            # One random start and even strides give each product its own chance of being drawn.
            drawn = np.diff((chances.cumsum(dtype=float) + random.random()).astype(int), prepend=0)
            targets = random.permutation(targets)[:_MOST_WANTED]
            sample = np.union1d(np.flatnonzero(drawn), targets)
            flags = np.isin(sample, targets, kind="sort"), drawn[sample] > 0
            sums, own, is_seen = self._evidence_on(sample, question, owns[at])
            each = np.full(len(sample), first + at), sample, *flags, -np.log(chances[sample])
            yield Rivals(*each, sums, own, is_seen, np.full(len(sample), lengths[at], "f4"))

    def _chances(self, past: Past) -> Singles:
        """Higher for the likelier rivals."""
        shares = self._popular.copy()
        if len(past):
            weights = past.weights.sum(axis=1)[:, [0, RECENCIES.index("few steps")]] + 1e-9
            weights = (weights / weights.sum(axis=0))[:, : self._recencies].sum(axis=1)
            sums = np.zeros(len(shares), np.float32)
            kernels.spread(self._evidence.sources, past.products, weights, sums)
            sums *= np.sqrt(sums)
            shares += sums * (2 / (sums.sum() or 1))
            shares[past.products] += weights / weights.sum()
            is_out = past.has([DISLIKE] if self._has_repeats else [*PURCHASES, *REGRETS])
            shares[past.products[is_out]] = 0
            shares *= self._evidence.is_head
        shares *= _RIVALS / (shares.sum() or 1)
        return shares.clip(max=1)

    def _evidence_on(self, sample: Integers, past: Past, own: Floats) -> tuple[Any, Any, Flags]:
        evidence, slots, ways = self._evidence, self._slots, len(self._roles) * self._recencies
        weights = past.damped()[:, self._roles, : self._recencies].reshape(len(past), ways)
        weights = np.ascontiguousarray(weights, np.float32)
        sums = np.zeros((len(sample), len(evidence.all_names), ways), np.float32)
        slots[sample] = np.arange(len(sample))
        kernels.gather(evidence.sources, past.products, weights, slots, sums)
        rows = np.flatnonzero(slots[past.products] >= 0)
        seen, slots[sample] = slots[past.products[rows]], UNKNOWN
        sums[seen, -1] = weights[rows]
        if len(evidence.terms.terms) and len(past):
            cosines = evidence.terms.take(sample).cosines(evidence.terms.take(past.products))
            cosines[seen, rows] = 0
            sums[:, -2] = cosines @ weights
        features, is_seen = np.zeros((len(sample), len(OWN)), "f4"), np.zeros(len(sample), bool)
        features[seen], is_seen[seen] = own[rows], True
        return sums, features, is_seen
