"""Reads the `products` of an order, and shares out what was paid among them."""

import math
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct

from needrate.common.values import Id, as_number, is_null, to_text
from needrate.events.types import to_json

ABSENT = None, ""

_LARGEST_VALUE = 1e15
_SHAPE = '["PRODUCT", {"product": "PRODUCT", "value": 9.5}]'


class InvalidPart(ValueError):
    """A part of a feedback event that can't be read."""


class Line(NamedTuple):
    product: str
    value: float | None = None
    """The line's total."""
    is_returned: bool = False
    """Its quantity is negative."""
    list_id: str = ""


class _Item(Struct, gc=False):
    """With GA4's and Segment's names too."""

    product: Id | None = None
    product_id: Id | None = None
    item_id: Id | None = None
    id: Id | None = None
    sku: Id | None = None
    value: Any = None
    price: Any = None
    quantity: Any = None
    list_id: Any = None


def read_lines(products: object) -> list[Line]:
    """
    >>> read_lines(["b1", {"item_id": 7, "price": 2.5, "quantity": 2}])[1]
    Line(product='7', value=5.0, is_returned=False, list_id='')
    """
    try:
        items = msgspec.convert(products, list[Id | _Item])
    except msgspec.ValidationError as error:
        raise InvalidPart(f"`products` can't be read ({error}); write it as {_SHAPE}") from None
    lines = [_line(item) if isinstance(item, _Item) else Line(to_text(item)) for item in items]
    for at, line in enumerate(lines):
        if not line.product:
            raise InvalidPart(f"`$.products[{at}]` names no product; write it as {_SHAPE}")
    return lines


def _line(item: _Item) -> Line:
    names = map(to_text, (item.product, item.product_id, item.item_id, item.id, item.sku))
    line = line_of(next(filter(None, names), ""), item.value, item.price, item.quantity)
    return line._replace(list_id=id_in(item.list_id))


def line_of(product: str, value: object, price: object, quantity: object) -> Line:
    total, count = amount(value, "value"), amount(quantity, "quantity")
    if total is None and (each := amount(price, "price")) is not None:
        total = each * (1 if count is None else count)
    return Line(product, total, (count or 0) < 0)


def sharing(total: float | None, lines: list[Line]) -> list[Line]:
    """An order's own value is what was paid, after discounts, so its lines add up to that.

    >>> [line.value for line in sharing(9, [Line("a", 8), Line("b", 4)])]
    [6.0, 3.0]
    """
    if total is None:
        return lines
    weights = [line.value or 0 for line in lines]
    if any(line.value is None for line in lines) or abs(math.fsum(weights)) < 1e-6:
        weights = [1] * len(lines)
    whole = math.fsum(weights)
    return [
        line._replace(value=total * (weight / whole))
        for line, weight in zip(lines, weights, strict=True)
    ]


def amount(given: object, name: str) -> float | None:
    if given in ABSENT:
        return None
    if abs(number := as_number(given)) < _LARGEST_VALUE:
        return number
    raise InvalidPart(f'the {name} "{any_text(given):.100}" is not a number, such as 9.5')


def id_in(given: object) -> str:
    return "" if is_null(text := any_text(given)) else text


def any_text(given: object) -> str:
    return to_json(given).decode() if isinstance(given, dict | list) else to_text(given)
