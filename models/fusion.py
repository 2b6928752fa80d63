"""What a rule that fuses experts' evidence gives back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np

from needrate.common.arrays import Flags, Floats, Integers

from .matching import Pairs

NOTHING = -1


@dataclass(frozen=True)
class Fused:
    """Arrays over a batch's rows."""

    probabilities: Floats
    """Shape (rows, ratings)."""
    ignorance: Floats
    abstains: Flags
    ask_next: Integers
    """For an abstention or a close call, the attribute to ask about; otherwise NOTHING."""
    necessary: Pairs
    effects: Floats
    features: Floats
    """These two are those of `Personal`. A model with no history gives them no columns."""

    def take(self, rows: Integers) -> Self:
        return type(self)(
            self.probabilities[rows],
            self.ignorance[rows],
            self.abstains[rows],
            self.ask_next[rows],
            self.necessary.take(rows),
            self.effects[rows],
            self.features[rows],
        )

    @classmethod
    def joined(cls, chunks: Sequence[Self]) -> Self:
        if len(chunks) == 1:
            return chunks[0]
        return cls(
            np.concatenate([chunk.probabilities for chunk in chunks]),
            np.concatenate([chunk.ignorance for chunk in chunks]),
            np.concatenate([chunk.abstains for chunk in chunks]),
            np.concatenate([chunk.ask_next for chunk in chunks]),
            Pairs.joined([chunk.necessary for chunk in chunks]),
            np.concatenate([chunk.effects for chunk in chunks]),
            np.concatenate([chunk.features for chunk in chunks]),
        )


@dataclass(frozen=True)
class Rows:
    """Customers, each with a product, ready to be scored."""

    levels: Integers
    """Shape (rows, attributes)."""
    base_rates: Floats
    """Shape (rows, ratings): the product's own, where it is known."""
    attribute_shares: Floats
    """How much of those base rates is smoothing, which the product's attributes may replace."""
    blank: Flags
    """Whether nothing at all is known of the customer."""
    askable: Flags
    """Shape (rows, attributes): unknown, and allowed as a question."""


@dataclass(frozen=True)
class Personal:
    """The experts' evidence, fused with reputation and taste."""

    probabilities: Floats
    """Shape (ratings, rows)."""
    ignorance: Floats
    effects: Floats
    """Shape (rows, causes). They add up to the expected rating."""
    features: Floats
    """Shape (rows, size). Times a past rating's pull, they give its effect."""


Personaliser = Callable[[Floats, Floats], Personal]
"""Takes the experts' probabilities and ignorance."""


class Fusion(Protocol):
    """A rule for one model. It keeps the experts strongest first, with ties in order of id."""

    order: Integers
    """The position in the document of each expert."""
    strengths: Floats
    favours: Integers
    row_seconds: float
    """Roughly how long one row takes to fuse."""

    def fuse(self, rows: Rows, personalise: Personaliser | None = None) -> Fused: ...


def row_sums(terms: Floats) -> Floats:
    """From shape (ratings, rows), a rating at a time: NumPy's order changes for a single row."""
    sums: Floats = sum(terms[1:], start=terms[0])
    return sums


def softmax(scores: Floats) -> Floats:
    """Shape (ratings, rows), in and out."""
    odds = np.exp(scores - scores.max(axis=0))
    probabilities: Floats = odds / row_sums(odds)
    return probabilities
