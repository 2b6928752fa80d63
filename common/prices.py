"""Each shop has its own name for the price. In a filter or an update, `price` will do for it."""

import re
from collections.abc import Iterable

from .values import bare

PRICE = "price"

_NAMES_A_PRICE = re.compile("(unit|variants?|regular|(line)?items?)?price|itemcost")


def names_a_price(name: str) -> bool:
    return bool(_NAMES_A_PRICE.fullmatch(bare(name)))


def price_column(columns: Iterable[str]) -> str | None:
    """
    >>> price_column(["Sale price", "Regular price"]), price_column(["UnitPrice", "Price"])
    ('Regular price', 'Price')
    """
    return min(filter(names_a_price, columns), key=lambda name: bare(name) != PRICE, default=None)
