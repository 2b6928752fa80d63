"""Which product an id means: the one with exactly that id, or else its only other spelling."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Self

from needrate.models.document import ProductTable
from needrate.tables.numbering import loose

from .facts import Fact
from .records import Change, Record


class Spellings:
    """
    >>> known = Spellings(["aB3x", "Ab3X", "Otter", "007"])
    >>> [known.find(name) for name in ("Ab3X", "ab3x", "OTTER", "7")]
    ['Ab3X', None, 'Otter', '007']
    """

    def __init__(self, products: Iterable[str] = (), aliases: Mapping[str, str] = {}) -> None:
        self.aliases = aliases
        self._exact: dict[str, None] = {}
        self._loose: dict[str, str | None] = {}
        for product in products:
            self.add(product)

    @classmethod
    def of(cls, trained: ProductTable | None) -> Self:
        return cls(trained.ids, trained.by_alias) if trained else cls()

    def __iter__(self) -> Iterator[str]:
        return iter(self._exact)

    def add_stored(self, records: Mapping[str, Record]) -> None:
        for product, record in records.items():
            if (other := self.find_or_add(product)) != product and are_two(
                record, records.get(other)
            ):
                self.add(product)

    def __contains__(self, name: str) -> bool:
        return name in self._exact

    def add(self, product: str) -> None:
        if product not in self._exact:
            self._exact[product] = None
            key = loose(product)
            self._loose[key] = None if key in self._loose else product

    def find(self, name: str) -> str | None:
        if name in self._exact:
            return name
        return self.aliases.get(name) or self._loose.get(loose(name))

    def find_or_add(self, name: str) -> str:
        self.add(product := self.find(name) or name)
        return product

    def respelled(self, changes: list[Change]) -> list[Change]:
        """One customer's. A product that is not known keeps the first spelling that they gave."""
        unknown = Spellings()
        return [
            change._replace(name=self.find(change.name) or unknown.find_or_add(change.name))
            if isinstance(change, Fact) and change.kind != "attribute" and change.name not in self
            else change
            for change in changes
        ]


def are_two(*records: Record | None) -> bool:
    """Whether the records of two spellings are of two products: tables had both."""
    return all(record and any(fact.is_loaded for fact in record.facts()) for record in records)
