"""Which of a customer's served products a rating names."""

import hashlib
import re
from collections.abc import Callable, Collection
from functools import cached_property, lru_cache

from needrate.common.values import canonical

_LONGEST_NAME = 500
_LEADING_ZEROS = re.compile(r"^0+(?=[0-9]+(\.[0-9]+)?$)")
_remembered_canonical = lru_cache(20_000)(canonical)


def key_of(name: str) -> str:
    """The same for all spellings of a value."""
    return _remembered_canonical(name[:_LONGEST_NAME])


def exact_key(product: str) -> str:
    """Different for different ids, and never long."""
    if len(product) <= _LONGEST_NAME:
        return product
    return hashlib.sha256(product.encode()).hexdigest()


class ServedProducts:
    def __init__(self, products: Collection[str]) -> None:
        self._products = products

    def find(self, named: str) -> str:
        """The product that is spelled so, or else the only one that fits; or else `named`.

        >>> list(map(ServedProducts({"aB3x", "Ab3X", "0701"}).find, ["Ab3X", "ab3x", "701.0"]))
        ['Ab3X', 'ab3x', '0701']
        """
        if named in self._products:
            return named
        for spelling, products in self._by_spelling.items():
            if fitting := products.get(spelling(named)):
                return fitting[0] if len(fitting) == 1 else named
        return named

    @cached_property
    def _by_spelling(self) -> dict[Callable[[str], str], dict[str, list[str]]]:
        index: dict[Callable[[str], str], dict[str, list[str]]]
        index = {key_of: {}, _without_leading_zeros: {}}
        for spelling, products in index.items():
            for product in self._products:
                products.setdefault(spelling(product), []).append(product)
        return index


@lru_cache(20_000)
def _without_leading_zeros(product: str) -> str:
    return key_of(_LEADING_ZEROS.sub("", product))
