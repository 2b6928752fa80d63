"""What a product's attributes say of whether it is on sale, in a shop's own words."""

import re
from collections.abc import Mapping
from functools import lru_cache

from .values import FLAGS, as_number, bare, canonical, fold

AVAILABLE = "available"

_STOCK = re.compile(
    r"(is)?(available|instock)|availability|(stock|inventory)(status|level|count|quantity|qty)?"
    r"|(quantity|qty|units)(instock|available|onhand)?|variantinventoryqty"
)
_SOLD_OUT = re.compile(r"(is)?(soldout|outofstock)")
_WORDS = {
    **dict.fromkeys(["instock", "available", "lowstock", "limitedavailability"], True),
    **dict.fromkeys(["preorder", "backorder", "onbackorder"], True),
    **dict.fromkeys(["discontinued", "none"], False),
}
_SOLD_OUT_IN_WORDS = re.compile("outofstock|soldout|notinstock|unavailable|notavailable")


def says_on_sale(name: str, value: object) -> bool | None:
    """None if this attribute says nothing of that.

    >>> [says_on_sale("Stock", value) for value in ("0 pcs", -2, 12, "out_of_stock", "card", None)]
    [False, False, True, False, None, None]
    """
    if (is_inverse := _meaning(name)) is None or not (text := canonical(value)):
        return None
    if text in FLAGS:
        return FLAGS[text] != is_inverse
    if (count := as_number(text.split()[0])) == count:
        return (count > 0) != is_inverse
    words = bare(text.rpartition("schema.org/")[2])
    return False if _SOLD_OUT_IN_WORDS.search(words) else _WORDS.get(words)


def is_about_stock(name: str) -> bool:
    return _meaning(name) is not None


def is_unclear(name: str, value: object) -> bool:
    """Whether this attribute is named for stock, and yet can't be understood."""
    is_given = isinstance(value, list) or bool(canonical(value))
    return is_about_stock(name) and is_given and says_on_sale(name, value) is None


def is_on_offer(attributes: Mapping[str, object], otherwise: bool) -> bool:
    """By what an event says of it. Stock alone does not undo a withdrawal."""
    said = {fold(str(name)): says_on_sale(str(name), value) for name, value in attributes.items()}
    return False not in said.values() and (otherwise or bool(said.get(AVAILABLE)))


@lru_cache(1 << 10)
def _meaning(name: str) -> bool | None:
    """Whether true means sold out, under this name. None if it is no name for stock."""
    if _SOLD_OUT.fullmatch(letters := bare(name)):
        return True
    return False if _STOCK.fullmatch(letters) else None
