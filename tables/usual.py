"""What the rows of a log usually say of each product: its title, its price, or any other cell."""

import re

import numpy as np

from needrate.common.arrays import Floats, Integers
from needrate.common.lookup import UNKNOWN
from needrate.common.values import fold, to_text

from .numbering import Ids

_NAMES_TEXT = re.compile(
    r"(?P<of_product>(product|(line[\W_]?)?item|article)[\W_]?)?(title|name|desc(ription)?)"
)


def names_product_text(name: str) -> re.Match[str] | None:
    """Whether a column may hold titles or descriptions."""
    return _NAMES_TEXT.fullmatch(fold(name))


def commonest_cells(cells: list[str], products: Integers, count: int) -> list[str]:
    """For each of `count` products. Among equals, the one that the table has first."""
    values = Ids.of(cells)
    known = (values.rows != UNKNOWN) & (products != UNKNOWN)
    span = len(values.ids) + 1
    pairs, uses = np.unique(products[known] * span + values.rows[known], return_counts=True)
    owners, positions = np.divmod(pairs[np.lexsort((-uses, pairs // span))], span)
    listed, firsts = np.unique(owners, return_index=True)
    commonest = np.full(count, UNKNOWN)
    commonest[listed] = positions[firsts]
    return list(map([*values.ids, ""].__getitem__, commonest.tolist()))


def usual_prices(prices: Floats, products: Integers, count: int) -> list[str]:
    """The median of each product's prices above 0, or the lower of the two in the middle."""
    known = (prices > 0) & (products != UNKNOWN)
    prices, products = prices[known], products[known]
    sizes = np.bincount(products, minlength=count)
    rising = np.append(prices[np.lexsort((prices, products))], np.nan)
    medians = rising[np.where(sizes > 0, sizes.cumsum() - sizes + (sizes - 1) // 2, -1)]
    return list(map(to_text, medians.tolist()))
