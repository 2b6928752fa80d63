"""For each question: the wanted products, a sample of their rivals, and the evidence on all.

A product that is drawn with probability p stands for 1 / p products. So the weights that best pick
each wanted product from among the drawn ones also best pick it from the catalogue.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np

from needrate.common.arrays import Flags, Floats, Integers, Singles, SingleTable
from needrate.common.kinds import DISLIKE
from needrate.common.lanes import LANES
from needrate.models.choices.choices import LEAST_REPEAT_RATE
from needrate.models.choices.past import PURCHASES, RECENCIES, REGRETS, Past, all_damped
from needrate.models.choices.terms import Terms
from needrate.models.choices.traits import OWN, length_of, own_features, own_traits
from needrate.trainer.linear_algebra import SparseRows

from .rival_kernels import MOST_ROWS, Drawn, Lists, Odds, add_words, draw, gather
from .similarities import merged, word_vectors

_MOST_NEAR = 400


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
        ones = np.ones((len(evidence.names), 1)), np.ones((len(shares), 1))
        counts, near, strengths = merged(evidence.sources, *ones, sales["customers"], _MOST_NEAR)
        self._near = SparseRows(np.append(0, counts.cumsum()), near, strengths[:, 0].clip(0))
        self._words = word_vectors(evidence.terms)
        self._traits = own_traits(evidence.traits, sales["interval"])

    def rivals(self, first: int, past: Past, wanted: Sequence[Integers], draws: Floats) -> Rivals:
        """For several questions, which are numbered from `first`."""
        counts = np.diff(past.starts)
        pasts = Lists(past.starts, past.products)
        drawn = self._drawn(past, pasts, wanted, (draws * 7919 + counts * 0.618) % 1)
        questions = np.arange(len(wanted)).repeat(np.diff(drawn.rivals.starts))
        products = drawn.rivals.products[: len(questions)]

        size, lengths = (
            len(self._popular),
            np.array([length_of(n, self._longest) for n in counts.tolist()]),
        )
        _, seen, rows = np.intersect1d(
            questions * size + products, past.owners * size + pasts.products, True, True
        )
        own, is_seen = np.zeros((len(products), len(OWN)), "f4"), np.zeros(len(products), bool)
        own[seen], is_seen[seen] = own_features(past, rows, self._longest, self._traits), True
        return Rivals(
            questions=first + questions,
            products=products,
            is_wanted=drawn.is_wanted[: len(products)],
            is_drawn=drawn.is_drawn[: len(products)],
            offsets=-np.log(drawn.chances[: len(products)]),
            sums=self._sums(past, pasts, drawn.rivals, seen, rows),
            own=own,
            is_seen=is_seen,
            lengths=lengths[questions].astype(np.float32),
        )

    def _drawn(self, past: Past, pasts: Lists, wanted: Sequence[Integers], lots: Floats) -> Drawn:
        """The likelier rivals have the higher chances."""
        weights = np.zeros(len(past.products))
        for recency in [0, RECENCIES.index("few steps")][: self._recencies]:
            each = past.weights[:, :, recency].sum(axis=1) + 1e-9
            weights += each / np.bincount(past.owners, each)[past.owners]
        is_out: Any = past.weights[
            :, [DISLIKE] if self._has_repeats else [*PURCHASES, *REGRETS], 0
        ].any(axis=1)
        odds = Odds(self._popular, self._evidence.is_head, self._near, weights, is_out)
        targets = Lists(np.cumsum([0, *map(len, wanted)]), np.concatenate(wanted, dtype=np.intp))
        room = MOST_ROWS * len(wanted)
        rivals = Lists(np.zeros_like(targets.starts), np.empty(room, np.intp))
        drawn = Drawn(rivals, np.empty(room, bool), np.empty(room, bool), np.empty(room, "f4"))
        draw(odds, pasts, targets, lots, drawn)
        return drawn

    def _sums(
        self, past: Past, pasts: Lists, rivals: Lists, seen: Integers, rows: Integers
    ) -> Singles:
        """The rivals `seen` are in these `rows` of their own question's past."""
        evidence, ways = self._evidence, len(self._roles) * self._recencies
        summed = np.ascontiguousarray(past.weights[:, self._roles, : self._recencies]).ravel()
        weights = _lanes(len(past.products), ways)
        weights[:, :ways] = all_damped(summed).reshape(len(past.products), ways)
        sums = np.zeros((rivals.starts[-1], len(evidence.all_names), ways), np.float32)
        gather(evidence.sources, pasts, weights, rivals, np.zeros(len(self._popular), "i4"), sums)
        cosines, by_term = _lanes(len(sums), ways), _lanes(self._words.shape[1], ways)
        add_words(SparseRows.of(self._words), pasts, weights, rivals, by_term, cosines)
        # A product's likeness to itself is the last source's to count.
        has_words = np.diff(self._words.indptr) > 0
        cosines[seen] -= weights[rows] * has_words[pasts.products[rows], None]
        sums[:, -2], sums[seen, -1] = cosines[:, :ways], weights[rows, :ways]
        return sums


def _lanes(rows: int, columns: int) -> SingleTable:
    return np.zeros((rows, -(-columns // LANES) * LANES), np.float32)
