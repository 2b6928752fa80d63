"""What a user can choose about training."""

from typing import Any, Self

from pydantic import Field, ValidationError

from needrate.models.attributes import Frozen
from needrate.models.document import Method
from needrate.models.errors import NeedrateError, first_problem


class Settings(Frozen):
    rating: str
    product: str | None = None
    customer: str | None = None
    ignore: tuple[str, ...] = ()
    ask: tuple[str, ...] = ()
    satisfied: tuple[str, ...] = ()
    recommend_at: float = Field(0.5, ge=0, le=1)
    method: Method = "paper"
    max_experts: int | None = Field(None, ge=1)

    min_support: float = Field(0.05, gt=0, le=1)
    min_confidence: float = Field(0.10, ge=0, le=1)
    max_conditions: int = Field(3, ge=1, le=8)
    max_candidates: int = Field(500_000, ge=1)
    tolerance: float = Field(0.005, ge=0, le=1)
    min_coverage: int = Field(4, ge=0)
    bins: int = Field(4, ge=2, le=100)

    @classmethod
    def checked(cls, **chosen: Any) -> Self:
        try:
            return cls(**chosen)
        except ValidationError as error:
            name, problem = first_problem(error)
            raise NeedrateError(f"{name}: {problem}; got {chosen.get(name)!r}") from None
