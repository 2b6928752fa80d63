"""What a user can choose about training."""

from typing import Any, Self

from pydantic import Field, ValidationError, model_validator

from needrate.common.errors import MissingRole, NeedrateError, first_problem
from needrate.common.kinds import Meaning
from needrate.models.attributes import Frozen
from needrate.models.document import LogColumns, Method
from needrate.tables.shops.exports import Exports, named_columns

LOG_ROLES = ("kind", "order", "quantity", "value", "price")
ROLES = ("rating", "product", "customer", "time", *LOG_ROLES)
"""The settings that name a column."""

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
    rating: str | None = None
    product: str | None = None
    customer: str | None = None
    time: str | None = None
    kind: str | None = None
    kind_means: dict[str, Meaning] = Field(default_factory=dict)
    order: str | None = None
    quantity: str | None = None
    value: str | None = None
    price: str | None = None
    parent: str | None = None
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

    @model_validator(mode="after")
    def _fit_the_tables(self) -> Self:
        needs = "--product, with --customer or --order"
        needs += ", and no --no-history" * self.no_history
        if self.rating is None and not self.has_log:
            raise MissingRole(f"give --rating to learn from ratings; orders and views need {needs}")
        for name in (*LOG_ROLES, "kind_means", "parent"):
            if getattr(self, name) and not self.has_log:
                raise MissingRole(f"--{name.replace('_', '-')} needs {needs}")
        for name in ("scale", "satisfied"):
            if getattr(self, name) and self.rating is None:
                raise MissingRole(f"--{name} applies only with --rating")
        if self.value and self.price:
            raise ValueError(
                "give --value for a line's total or --price for each unit's, but not both"
            )
        return self

    @property
    def has_log(self) -> bool:
        """Whether choices are learned, from every row."""
        return bool(self.product and (self.customer or self.order) and not self.no_history)

    def exports(self) -> Exports:
        roles = self.model_dump(include=set(ROLES), exclude_none=True)
        return Exports(roles, named_columns(self.as_used()), self.kind_means, bool(self.parent))

    def log_columns(self) -> LogColumns:
        return LogColumns(**self.model_dump(include=set(LogColumns.model_fields)))

    def as_used(self) -> dict[str, Any]:
        unused = set() if self.method == "paper" else set(_PAPER_ONLY)
        unused |= set() if self.kind_means else {"kind_means"}
        return self.model_dump(mode="json", exclude=unused, exclude_none=True)

    @classmethod
    def checked(cls, **chosen: Any) -> Self:
        try:
            return cls(**chosen)
        except ValidationError as error:
            if isinstance(cause := error.errors()[0].get("ctx", {}).get("error"), MissingRole):
                raise cause from None
            name, problem = first_problem(error)
            place = f"{name} is {chosen.get(name)!r}: " if name else ""
            raise NeedrateError(place + problem) from None
