"""Whether a stored product is on sale."""

import re
from collections.abc import Sequence
from functools import lru_cache

from needrate.models.listings import Listing
from needrate.models.values import FLAGS, as_number, canonical, fold

from .facts import UNDATED, Fact, replaces
from .records import Record

AVAILABLE = "available"
IN_TABLE = "needrate.in_table"
"""An attribute that `load` sets: whether the latest table of products had this one."""

_PUNCTUATION = re.compile(r"[\W_]+")
_STOCK = re.compile(
    r"(is)?(available|instock)|availability|(stock|inventory)(status|level|count|quantity|qty)?"
    r"|(quantity|qty|units)(instock|available|onhand)?|variantinventoryqty"
)
_SOLD_OUT = re.compile(r"(is)?(soldout|outofstock)")
_WORDS = {
    **dict.fromkeys(["instock", "available", "lowstock", "limitedavailability"], True),
    **dict.fromkeys(["preorder", "backorder", "onbackorder"], True),
    **dict.fromkeys(["discontinued"], False),
}
_SOLD_OUT_IN_WORDS = re.compile("outofstock|soldout|notinstock|unavailable|notavailable")
_DELETED = "__deleted"
"""Debezium's mark, which records with no sources may have among their attributes."""


def says_on_sale(name: str, value: object) -> bool | None:
    """None if this attribute says nothing of that.

    >>> [says_on_sale("Stock", value) for value in (0, -2, 12, "out_of_stock", "card", None)]
    [False, False, True, False, None, None]
    """
    if (is_inverse := _meaning(name)) is None or not (text := canonical(value)):
        return None
    if text in FLAGS:
        return FLAGS[text] != is_inverse
    if (count := as_number(text)) == count:
        return (count > 0) != is_inverse
    words = _bare(text.rpartition("schema.org/")[2])
    return False if _SOLD_OUT_IN_WORDS.search(words) else _WORDS.get(words)


def is_about_stock(name: str) -> bool:
    return _meaning(name) is not None


def is_unclear(name: str, value: object) -> bool:
    """Whether this attribute is named for stock, and yet can't be understood."""
    is_given = isinstance(value, list) or bool(canonical(value))
    return is_about_stock(name) and is_given and says_on_sale(name, value) is None


def is_withdrawn(record: Record) -> bool:
    """Deleted, or missing from the latest table, with no update since."""
    if record.attributes.get(IN_TABLE) is False:
        mark = IN_TABLE
    elif canonical(record.attributes.get(_DELETED)) == "true" and IN_TABLE not in record.attributes:
        mark = _DELETED
    else:
        return bool(record.tombstone) and not record.attributes
    facts = list(record.facts())
    missed = next(fact for fact in facts if fact.name == mark)
    return not any(
        fact.time > missed.time
        or (missed.source == UNDATED and says_on_sale(fact.name, fact.value))
        for fact in facts
        if not fact.is_loaded
    )


def listing_of(record: Record) -> Listing:
    attributes = {name: value for name, value in record.attributes.items() if name != IN_TABLE}
    said = [says_on_sale(*attribute) for attribute in attributes.items()]
    is_in_stock = False not in said or (True in said and _was_put_back(list(record.facts())))
    return Listing(attributes, is_in_stock and not is_withdrawn(record))


def _was_put_back(facts: Sequence[Fact]) -> bool:
    """By a later `available`. New stock does not undo a withdrawal by `available`."""
    refusals = [fact for fact in facts if says_on_sale(fact.name, fact.value) is False]
    return any(
        all(_is_later(fact, refusal) for refusal in refusals)
        for fact in facts
        if fold(fact.name) == AVAILABLE and says_on_sale(fact.name, fact.value)
    )


def _is_later(fact: Fact, other: Fact) -> bool:
    if fact.is_loaded and other.is_loaded:  # Both may be from one table.
        return fact.time > other.time and fact.source != other.source
    return fact[:2] != other[:2] and replaces(fact, other)


@lru_cache(1 << 10)
def _meaning(name: str) -> bool | None:
    """Whether true means sold out, under this name. None if it is no name for stock."""
    if _SOLD_OUT.fullmatch(bare := _bare(name)):
        return True
    return False if _STOCK.fullmatch(bare) else None


def _bare(text: str) -> str:
    return _PUNCTUATION.sub("", fold(text))
