"""Which column probably has a role, by the names that shops and their platforms give it."""

import re
from collections.abc import Collection

from needrate.common.kinds import meaning_of
from needrate.common.values import bare, is_null
from needrate.tables.table import Table

_LINE = "((properties)?(line|product|order)?(items?|lines|products))"
_PERSON = "(customer|user|client|buyer|shopper|member|visitor|reviewer|account)"
_NUMBER = "(id|no|number)"

# Each is matched against a name's letters and digits. The likeliest comes first.
_NAMES = {
    "product": (
        rf"({_LINE}|variants?|product)?(variant)?sku",
        r"(product|url)?handle",
        rf"{_LINE}?(product|article|stock|variant)({_NUMBER}|code)?|(items)?item({_NUMBER}|code)?"
        r"|productitemid|asin|isbn|ean|gtin",
        rf"({_LINE}(item)?|product)(name|title)",
    ),
    "customer": (
        rf"{_PERSON}({_NUMBER}|user|userid)?",
        r"userpseudoid|anonymousid|cookie(id)?",
        rf"({_PERSON}|billing|contact)?email(address|billing)?",
    ),
    "order": (rf"(ecommerce|properties)?(order|invoice|transaction|receipt|increment){_NUMBER}?",),
    "time": (
        r"createdat|datecreated(gmt)?|(event)?timestamp|(event)?time",
        r"(order|invoice|purchase|review|event|transaction)?date(time)?|(processed|rated|paid)at",
    ),
    "rating": (r"(review|star|user|customer)?(rating|stars?)|reviewscore",),
    "kind": (r"kind|event(name|type)?|action|type",),
    "quantity": (rf"{_LINE}?(quantity|qty)(ordered)?",),
    "price": (rf"{_LINE}?(unit)?price|itemcost",),
    "value": (rf"{_LINE}(line|row|sub)?total|(line|row)total|amount|value",),
}
TITLE = "(product)?(title|name)"
"""In a table of products."""
_TITLES = (rf"({_LINE}(item)?|product)(product)?title", rf"({_LINE}(item)?|product)(product)?name")

_SAMPLE = 2000
_WELL_FILLED, _NEARLY_FULL = 0.6, 0.95


def named(table: Table, *patterns: str) -> list[str]:
    """The columns whose bare names fit, in the order of the patterns."""
    names = {name: bare(name) for name in table.columns}
    found = (name for pattern in patterns for name in names if re.fullmatch(pattern, names[name]))
    return list(dict.fromkeys(found))


def first_named(table: Table, *patterns: str) -> str | None:
    return next(iter(named(table, *patterns)), None)


def line_title(table: Table) -> str | None:
    """The column in which a table of orders names each line's product."""
    return first_named(table, *_TITLES, *["name"] * bool(named(table, "itemcost")))


def columns_for(table: Table, role: str) -> list[str]:
    """The likeliest first."""
    found = named(table, *_NAMES[role])
    if role == "product" and named(table, "itemcost"):  # There `Item #` is a line's place.
        return [*(name for name in found if bare(name) != "item"), *named(table, "name")]
    if role == "order" and named(table, "lineitems?quantity"):  # Shopify's and WooCommerce's.
        found += named(table, "name", "id")
    if role == "kind":
        return [name for name in found if any(map(meaning_of, set(_sample(table, name))))]
    return found


def likeliest(table: Table, role: str, taken: Collection[str] = ()) -> str | None:
    """One that is mostly empty, as a customer's number is for guests, yields to the next."""
    gaps = ("", "0") if role in ("customer", "product") else ("",)
    filled = {
        name: sum(cell not in gaps and not is_null(cell) for cell in _sample(table, name))
        for name in columns_for(table, role)
        if name not in taken
    }
    if role == "product":  # A line with no id may be lost. A title is the last resort, though.
        ids = {name: n for name, n in filled.items() if not re.search("name|title", bare(name))}
        for name, count in ids.items():
            if count >= _NEARLY_FULL * max(filled.values()):
                return name
    enough = max(_WELL_FILLED * max(filled.values(), default=0), 1)
    return next((name for name, count in filled.items() if count >= enough), None)


def probable_roles(table: Table, taken: Collection[str] = ()) -> dict[str, str]:
    """By option, for a table of what customers did.

    >>> probable_roles(Table("", {"StockCode": ["a"], "Qty": ["1"], "Colour": ["red"]}))
    {'product': 'StockCode', 'quantity': 'Qty'}
    """
    roles: dict[str, str] = {}
    for role in _NAMES:
        if name := likeliest(table, role, [*taken, *roles.values()]):
            roles[role] = name
    if "price" in roles:
        roles.pop("value", None)
    return roles


def _sample(table: Table, name: str) -> list[str]:
    return table.columns[name][:: len(table) // _SAMPLE + 1]
