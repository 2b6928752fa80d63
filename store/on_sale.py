"""Whether a stored product is on sale."""

from collections.abc import Sequence

from needrate.common.stock import AVAILABLE, says_on_sale
from needrate.common.values import canonical, fold
from needrate.models.listings import Listing

from .facts import Fact, replaces
from .records import Record

IN_TABLE = "needrate.in_table"
"""An attribute that `load` sets: whether the latest table of products had this one."""

_DELETED = "__deleted"
"""Debezium's mark, which records with no sources may have among their attributes."""


def is_withdrawn(record: Record) -> bool:
    """Deleted, with no update since; or missing from the latest table, and not back in stock."""
    attributes = record.attributes
    is_marked = canonical(attributes.get(_DELETED)) == "true"
    if not is_marked and attributes.get(IN_TABLE) is not False:
        return bool(record.tombstone) and not attributes
    facts = {fact.name: fact for fact in record.facts()}
    if is_marked and not any(_is_later(fact, facts[_DELETED]) for fact in facts.values()):
        return True
    return attributes.get(IN_TABLE) is False and not any(
        says_on_sale(fact.name, fact.value) and replaces(fact, facts[IN_TABLE])
        for fact in facts.values()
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
