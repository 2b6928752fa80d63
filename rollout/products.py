"""Which of a customer's served products a rating names."""

import hashlib
import re
from collections.abc import Collection
from functools import lru_cache

from needrate.models.values import canonical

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


def find_product(named: str, served: Collection[str]) -> str:
    """The served product that is spelled so, or else the only one that fits; or else `named`.

    >>> [find_product(named, ["aB3x", "Ab3X", "0701"]) for named in ("Ab3X", "ab3x", "701.0")]
    ['Ab3X', 'ab3x', '0701']
    """
    if named in served:
        return named
    for spelling in key_of, _without_leading_zeros:
        wanted = spelling(named)
        if fitting := [product for product in served if spelling(product) == wanted]:
            return fitting[0] if len(fitting) == 1 else named
    return named


@lru_cache(20_000)
def _without_leading_zeros(product: str) -> str:
    return key_of(_LEADING_ZEROS.sub("", product))
