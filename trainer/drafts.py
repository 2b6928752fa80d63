"""What a method hands over, before it is put into a model."""

from collections.abc import Sequence
from dataclasses import dataclass

from needrate.models.matching import Precondition


@dataclass(frozen=True)
class Draft:
    """An expert, in numbers."""

    precondition: Precondition
    beliefs: tuple[float, ...]
    rows: int
    weight: float = 1.0


@dataclass(frozen=True)
class Learned:
    experts: Sequence[Draft]
    catch_all: tuple[float, ...] | None = None
