"""What a user can choose about training."""

from typing import Any, Self

from pydantic import Field, ValidationError, model_validator

from needrate.common.errors import NeedrateError, first_problem
from needrate.models.attributes import Frozen
from needrate.models.document import Method

_PAPER_ONLY = {
    "min_support",
    "min_confidence",
    "max_conditions",
    "max_candidates",
    "tolerance",
    "min_coverage",
    "bins",
}


class Settings(Frozen):
    rating: str
    product: str | None = None
    customer: str | None = None
    time: str | None = None
    tags: tuple[str, ...] = ()
    scale: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    ask: tuple[str, ...] = ()
    satisfied: tuple[str, ...] = ()
    recommend_at: float = Field(0.5, ge=0, le=1)
    method: Method = "fitted"
    max_experts: int | None = Field(None, ge=1)
    no_history: bool = False

    min_support: float = Field(0.05, gt=0, le=1)
    min_confidence: float = Field(0.10, ge=0, le=1)
    max_conditions: int = Field(3, ge=1, le=8)
    max_candidates: int = Field(500_000, ge=1)
    tolerance: float = Field(0.005, ge=0, le=1)
    min_coverage: int = Field(4, ge=0)
    bins: int = Field(4, ge=2, le=100)

    @model_validator(mode="after")
    def _fit_the_method(self) -> Self:
        changed = _PAPER_ONLY.intersection(self.model_dump(exclude_defaults=True))
        if changed and self.method != "paper":
            raise ValueError(f"--{min(changed).replace('_', '-')} applies only with --method paper")
        return self

    def as_used(self) -> dict[str, Any]:
        unused = set() if self.method == "paper" else _PAPER_ONLY
        return self.model_dump(mode="json", exclude=unused, exclude_none=True)

    @classmethod
    def checked(cls, **chosen: Any) -> Self:
        try:
            return cls(**chosen)
        except ValidationError as error:
            name, problem = first_problem(error)
            place = f"{name} is {chosen.get(name)!r}: " if name else ""
            raise NeedrateError(place + problem) from None
