"""A history as two texts, which are read several times as fast as an object's entries."""

from collections.abc import Iterable
from typing import Self

from msgspec import Struct

SEPARATOR = "\0"


class PackedHistory(Struct, array_like=True, gc=False):
    """Each product and each rating ends in SEPARATOR. A purchase has an empty rating.

    >>> PackedHistory.of([("kiss", None), ("alibi", "5")]).entries()
    [('kiss', None), ('alibi', '5')]
    """

    products: str = ""
    ratings: str = ""

    def __post_init__(self) -> None:
        if self.products.count(SEPARATOR) != len(self):
            raise ValueError("its products and ratings differ in number")

    @classmethod
    def of(cls, entries: Iterable[tuple[str, str | None]]) -> Self:
        pairs = [(product + SEPARATOR, (rating or "") + SEPARATOR) for product, rating in entries]
        return cls(*map("".join, zip(*pairs, strict=True)))

    def __len__(self) -> int:
        return self.ratings.count(SEPARATOR)

    def keys(self) -> list[str]:
        return self.products.split(SEPARATOR)[:-1]

    def values(self) -> list[str]:
        return self.ratings.split(SEPARATOR)[:-1]

    def entries(self) -> list[tuple[str, str | None]]:
        return [(name, one or None) for name, one in zip(self.keys(), self.values(), strict=True)]
