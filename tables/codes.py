"""Tells from a column's name that its digits are codes, not amounts."""

import re

from needrate.common.values import fold

_NAMES_A_CODE = re.compile(
    r"(?:.*[\W_])?(?:id|sku|zip|(?:zip|post|postal|bar)?code|(?:ean|isbn|upc|gtin)[\W_]?\d{0,2})"
    r"|.*(?:user|customer|client|visitor|order|session|product|item|place|store|review|row)id"
)
_CAMEL_HUMP = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")


def names_a_code(name: str) -> bool:
    """
    >>> [names_a_code(name) for name in ("shopId", "Area code", "ISBN-13", "paid", "mean")]
    [True, True, True, False, False]
    """
    return any(_NAMES_A_CODE.fullmatch(fold(one)) for one in (name, _CAMEL_HUMP.sub(" ", name)))
