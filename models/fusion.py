"""What a rule that fuses experts' evidence gives back."""

from dataclasses import dataclass
from typing import Protocol

from .attributes import Flags, Floats, Integers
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


@dataclass(frozen=True)
class Rows:
    """Customers, each with a product, ready to be scored."""

    levels: Integers
    """Shape (rows, attributes)."""
    base_rates: Floats
    """Shape (rows, ratings): the product's own, where it is known."""
    blank: Flags
    """Whether nothing at all is known of the customer."""
    askable: Flags
    """Shape (rows, attributes): unknown, and allowed as a question."""


class Fusion(Protocol):
    """A rule for one model. It keeps the experts strongest first, with ties in order of id."""

    order: Integers
    """The position in the document of each expert."""
    strengths: Floats
    favours: Integers

    def fuse(self, rows: Rows) -> Fused: ...
