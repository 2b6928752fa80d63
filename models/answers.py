"""What a model is asked, and what it answers."""

from collections.abc import Sequence
from typing import Literal, Protocol

from msgspec import Raw, Struct

from .attributes import Flags, Integers
from .features import Profile

DEFAULT_TOP = 10
DEFAULT_REASONS = 3

Decision = Literal["recommend", "skip", "ask"]


class Question(Protocol):
    """How would this customer rate this product, or else these, or else any?"""

    @property
    def profile(self) -> Profile | Struct: ...
    @property
    def product(self) -> object: ...
    @property
    def products(self) -> Sequence[object] | None: ...
    @property
    def top(self) -> int | None: ...


class Reason(Struct, gc=False):
    """A necessary expert, the rating it speaks for, and its share of the evidence."""

    expert: int
    when: str
    favours: str
    weight: float


class Prediction(Struct, gc=False):
    product: str | None
    rating: str | None
    probabilities: dict[str, float]
    ignorance: float
    satisfaction: float | None
    decision: Decision | None
    ask_next: str | None
    reasons: list[Reason]


class Answer(Struct, gc=False):
    unknown: list[str]
    predictions: list[Raw]
    """Each is a Prediction, already encoded."""


class Seen(Struct):
    """What a batch of questions held. Arrays have the shape (questions, attributes)."""

    codes: Integers
    unknown: Flags
    abstentions: int
