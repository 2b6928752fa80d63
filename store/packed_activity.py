"""A customer's activity as a record holds it."""

from collections.abc import Sequence
from typing import Self

from msgspec import Struct

from needrate.common.kinds import KINDS, PURCHASE

from .facts import Fact, FactKind

SEPARATOR = "\0"

_CODES: dict[FactKind, int] = {"rating": PURCHASE, **{kind: at for at, kind in enumerate(KINDS)}}


class PackedActivity(Struct, array_like=True, omit_defaults=True, gc=False):
    """Texts are read several times as fast as lists. Each of their entries ends in SEPARATOR."""

    products: str
    ratings: str
    """A rating is a purchase that has one of these. All other entries have an empty one."""
    kinds: bytes = b""
    """Positions in KINDS. With none, all are purchases, and those without a rating come first."""
    orders: str = ""
    """Empty if no entry has one."""

    def __post_init__(self) -> None:
        if self.products.count(SEPARATOR) != len(self):
            raise ValueError("its products and ratings differ in number")

    @classmethod
    def of(cls, facts: Sequence[Fact]) -> Self:
        orders = [fact.order for fact in facts]
        return cls(
            _joined([fact.name for fact in facts]),
            _joined([fact.value or "" for fact in facts]),
            bytes([_CODES[fact.kind] for fact in facts]),
            _joined(orders) if any(orders) else "",
        )

    def __len__(self) -> int:
        return self.ratings.count(SEPARATOR)

    def columns(self) -> tuple[list[str], list[int], list[str], list[str]]:
        """The products, kinds, orders and ratings."""
        count = len(ratings := _split(self.ratings))
        kinds = list(self.kinds) or [PURCHASE] * count
        orders = _split(self.orders) if self.orders else [""] * count
        if not count == len(kinds) == len(orders):
            raise ValueError("its products, kinds and orders differ in number")
        return _split(self.products), kinds, orders, ratings


def _joined(texts: list[str]) -> str:
    return SEPARATOR.join([*texts, ""])


def _split(joined: str) -> list[str]:
    (texts := joined.split(SEPARATOR)).pop()
    return texts
