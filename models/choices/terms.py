"""A product's terms: the words of its title and descriptions, and the values of its attributes."""

import re
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Literal, NamedTuple

import numpy as np

from needrate.common.arrays import Floats, Integers, Positions, Singles
from needrate.common.kernels import kernel
from needrate.common.ordering import ABSENT, place_of
from needrate.common.ragged import spliced, starts_of
from needrate.common.tags import tags_in
from needrate.common.values import as_number, canonical, fold, to_text
from needrate.models.attributes import Frozen
from needrate.models.blocks import Numbers, Texts

_MOST_WORDS = 40
"""Of each text, so that a long description does not drown the attributes."""
# Chinese and Japanese have no spaces, so there each character is a word.
_WORD = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]|[^\W_\u3040-\u30ff\u3400-\u9fff]{2,}")
_MARKUP = re.compile(r"<[^<>]*>|&\w+;")


class Reading(Frozen):
    """How a column's cells become terms."""

    kind: Literal["words", "value", "tags", "number"]
    separator: str = "|"
    cuts: tuple[float, ...] = ()

    def terms(self, column: str, cell: str) -> list[str]:
        """
        >>> Reading(kind="words").terms("title", "<b>Red</b> mug, red")
        ['red', 'mug']
        >>> Reading(kind="number", cuts=(5, 20)).terms("price", "9.5")
        ['5 < price ≤ 20']
        """
        if self.kind == "words":
            return list(dict.fromkeys(_WORD.findall(fold(_MARKUP.sub(" ", cell)))))[:_MOST_WORDS]
        if self.kind == "tags":
            return [f"{column} has {canonical(tag)}" for tag in tags_in(cell, self.separator) or ()]
        if self.kind == "value":
            return [f"{column} = {canonical(cell)}"] if cell else []
        if np.isnan(number := as_number(cell)):
            return []
        above = [f"{to_text(cut)} < " for cut in self.cuts[: bisect_left(self.cuts, number)]]
        up_to = [f" ≤ {to_text(cut)}" for cut in self.cuts[len(above) :]]
        return ["".join([*above[-1:], column, *up_to[:1]])]


def terms_in(readings: Mapping[str, Reading], cells: Mapping[str, Sequence[str]]) -> list[set[str]]:
    """By product, from its cells in each column."""
    columns = []
    for column, reading in readings.items():
        by_cell = {cell: reading.terms(column, cell) for cell in set(cells[column])}
        columns.append(map(by_cell.__getitem__, cells[column]))
    return [set(chain(*parts)) for parts in zip(*columns, strict=True)]


class Vocabulary(Frozen):
    readings: dict[str, Reading]
    """By column. The title's name is empty."""
    terms: Texts
    rarities: Numbers
    """By term. It is 0 for one that is too common to make two products alike."""
    effects: Numbers
    """Shape (terms, 2): what each adds to the customers and to the trend that a product can
    expect before it has any."""
    intercepts: tuple[float, float]

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {term: at for at, term in enumerate(self.terms)}

    def read(self, cells: Mapping[str, Sequence[str]], count: int) -> "Terms":
        """Of `count` products."""
        positions, rows = self._positions, list[list[int]]()
        for start in range(0, count, 10_000):  # Sets of texts take far more memory than numbers.
            some = {name: column[start : start + 10_000] for name, column in cells.items()}
            found = terms_in(self.readings, some)
            rows += (sorted(map(positions.__getitem__, each & positions.keys())) for each in found)
        counts = np.array(list(map(len, rows)) or [0] * count, np.intp)
        return Terms(self, counts, np.fromiter(chain.from_iterable(rows), np.int32))


@dataclass(frozen=True)
class Terms:
    """Of some products, each one's together."""

    vocabulary: Vocabulary
    counts: Integers
    terms: Positions

    @cached_property
    def starts(self) -> Integers:
        starts: Integers = self.counts.cumsum() - self.counts
        return starts

    @cached_property
    def owners(self) -> Integers:
        return np.arange(len(self.counts)).repeat(self.counts)

    @cached_property
    def weights(self) -> Floats:
        """A product's make a vector of length 1, so the dot product of two is their cosine."""
        rarities = self.vocabulary.rarities.astype(np.float64)[self.terms]
        lengths = np.sqrt(np.bincount(self.owners, rarities**2, len(self.counts)))
        weights: Floats = rarities / np.maximum(lengths, 1e-9)[self.owners]
        return weights

    @property
    def shares(self) -> Floats:
        """As `weights`, but the same for a common term and a rare one."""
        shares: Floats = 1 / np.sqrt(self.counts[self.owners])
        return shares

    def prospects(self) -> Floats:
        """Shape (products, 2): the customers and the trend that their terms suggest."""
        effects = self.vocabulary.effects.reshape(-1, 2)[self.terms].T * self.shares
        sums = [np.bincount(self.owners, each, len(self.counts)) for each in effects]
        prospects: Floats = np.array(sums, np.float64).T + self.vocabulary.intercepts
        return prospects

    def vectors(self) -> "TermVectors":
        """Without the terms that weigh nothing."""
        weighs = self.weights > 0
        starts = starts_of(np.bincount(self.owners[weighs], minlength=len(self.counts)))
        return TermVectors(starts, self.terms[weighs], self.weights[weighs].astype(np.float32))


class TermVectors(NamedTuple):
    """Each product's terms in rising order or, once it is transposed, each term's products."""

    starts: Integers
    members: Positions
    weights: Singles

    def transposed(self, count: int) -> "TermVectors":
        """There are `count` terms."""
        return _transposed(self, count)

    def updated(self, products: Integers, today: "TermVectors") -> "TermVectors":
        """`today` is for these products, which rise and may be new."""
        changes = products, np.diff(today.starts)
        starts, members = spliced(self.starts, self.members, *changes, today.members)
        _, weights = spliced(self.starts, self.weights, *changes, today.weights)
        return TermVectors(starts, members, weights)


@kernel
def _transposed(vectors: TermVectors, count: int) -> TermVectors:
    ends, members, weights = np.zeros(count + 2, np.intp), vectors.members, vectors.weights
    for member in members:
        ends[member + 2] += 1
    for member in range(count):
        ends[member + 2] += ends[member + 1]
    owners, moved = np.empty(len(members), np.int32), np.empty(len(members), np.float32)
    for owner in range(len(vectors.starts) - 1):
        for at in range(vectors.starts[owner], vectors.starts[owner + 1]):
            place = ends[members[at] + 1]
            owners[place], moved[place], ends[members[at] + 1] = owner, weights[at], place + 1
    return TermVectors(ends[:-1], owners, moved)


@kernel
def cosines_with(vectors: TermVectors, product: int, others: Integers) -> Floats:
    own, cosines = (
        slice(vectors.starts[product], vectors.starts[product + 1]),
        np.zeros(len(others)),
    )
    for row in range(len(others)):
        other = others[row]
        for at in range(vectors.starts[other], vectors.starts[other + 1] if other >= 0 else 0):
            place = place_of(vectors.members[own], vectors.members[at])
            if place != ABSENT:
                cosines[row] += vectors.weights[at] * vectors.weights[own][place]
    return cosines
