"""What a training method returns. `assembly.py` turns it into a model."""

from collections.abc import Sequence
from dataclasses import dataclass

from needrate.models.experts.matching import Precondition


@dataclass(frozen=True)
class LearnedExpert:
    """An expert whose precondition holds positions and levels, not yet names and values."""

    precondition: Precondition
    beliefs: tuple[float, ...]
    rows: int
    weight: float = 1.0


@dataclass(frozen=True)
class Learned:
    experts: Sequence[LearnedExpert]
    catch_all: tuple[float, ...] | None = None
