"""When two spellings mean one value. Tables and events both go through here."""

import math
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from decimal import Decimal
from itertools import filterfalse

import numpy as np
from numpy.typing import NDArray

Id = str | int | float
"""As JSON may write one."""

_PLAIN_NUMBER = re.compile(r"[+-]?(0|[1-9][0-9]*)(\.[0-9]+)?")
_is_padded = re.compile(r"0[0-9]{1,3}").fullmatch
_has_exponent = re.compile(r"-?[0-9](\.[0-9]+)?[eE][+-][0-9]{2}").fullmatch
# "1,234" is left out: without the rest of its column, it could be either of two numbers.
_DECIMAL_COMMA = re.compile(r"[+-]?(?![1-9][0-9]{0,2},[0-9]{3}$)[0-9]+,[0-9]+")
_CODES = """AED ARS AUD BGN BRL CAD CHF CLP CNY COP CZK DKK EGP EUR GBP HKD HUF IDR ILS INR ISK
    JPY KES KRW MAD MXN MYR NGN NOK NZD PEN PHP PKR PLN RON RUB SAR SEK SGD THB TRY TWD UAH USD VND
    ZAR"""
CURRENCY = rf"[A-Z]{{0,2}}[$¢£¤¥\u20a0-\u20c0]|kr\.?|zł|Kč|円|元|(?:{'|'.join(_CODES.split())})\b"
_PRICE = re.compile(rf"(?:{CURRENCY})\s*([-\d.,]+)|([-\d.,]+)\s*(?:{CURRENCY})", re.IGNORECASE)
_THOUSANDS = re.compile(r",(?=\d{3}(?!\d))|\.(?=\d{3}[.,])")
_FULL_WIDTH = {code + 0xFEE0: code for code in range(ord("!"), ord("~") + 1)} | {0xFFE5: ord("¥")}
_PUNCTUATION = re.compile(r"[\W_]+")
FLAGS = {
    word: bool(truth)
    for pair in ("0 1", "false true", "no yes", "off on", "f t", "n y")
    for truth, word in enumerate(pair.split())
}
"""The canonical spellings of a flag's two values."""
NULLS = frozenset(
    {"NULL", "null", "Null", "\\N", "(null)", "[NULL]", "<null>"}  # From databases.
    | {"(not set)"}  # From GA4.
    | {"None", "nil", "undefined", "NaN", "nan", "<NA>", "N/A", "n/a", "#N/A"}
    | {"#DIV/0!", "#REF!", "#VALUE!", "#NAME?", "#NULL!", "#NUM!", "#SPILL!", "#CALC!", "#ERROR!"}
)


def to_text(value: object) -> str:
    """A cell or an event's value as text, which is empty when the value is unknown."""
    if isinstance(value, str):
        return value.strip()
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if isinstance(value, float | np.floating | Decimal):
        return _trim_zeros(format(Decimal(str(value)), "f")) if math.isfinite(value) else ""
    return "" if value is None or isinstance(value, dict | list) else str(value)


def fold(text: str) -> str:
    """Text without the differences that don't count: case, outer spaces, composed accents."""
    return unicodedata.normalize("NFC", text.strip().casefold())


def bare(text: str) -> str:
    """Only its letters and digits, so that `In stock?` is `in_stock`."""
    return _PUNCTUATION.sub("", fold(text))


def canonical(value: object) -> str:
    """The one text that all spellings of a value share.

    >>> {canonical(value) for value in (2, 2.0, "2", " 2.00", "2,0")}
    {'2'}
    """
    text = fold(to_text(value))
    if not text.isascii() and text.isdecimal():  # Such as a full-width or an Arabic digit.
        text = "".join(str(int(digit)) for digit in text)
    if _DECIMAL_COMMA.fullmatch(text):
        text = text.replace(",", ".")
    return _trim_zeros(text.removeprefix("+")) if _PLAIN_NUMBER.fullmatch(text) else text


def is_null(text: str) -> bool:
    """Whether text is what a database or a program writes for nothing, and so no id.

    "NA" and "Nan" are not, since they are also a country and a name.

    >>> [is_null(text) for text in ("NULL", "\\\\N", "undefined", "NA")]
    [True, True, True, False]
    """
    return text in NULLS


def as_number(value: object) -> float:
    """The number that a value spells, or NaN.

    >>> [as_number(value) for value in ("3,5", "12.39 USD", "£1,200", "1.234,50 €", "USD12")]
    [3.5, 12.39, 1200.0, 1234.5, nan]
    """
    if type(value) is float:
        return value if math.isfinite(value) else math.nan
    if not (text := to_text(value)).isascii():
        text = text.translate(_FULL_WIDTH)
    if "," in text and _DECIMAL_COMMA.fullmatch(text):
        text = text.replace(",", ".")
    try:
        number = float(text)
    except ValueError:
        price = _PRICE.fullmatch(text)
        return as_number(_THOUSANDS.sub("", price[1] or price[2])) if price else math.nan
    return number if math.isfinite(number) and "_" not in text else math.nan


def as_numbers(values: Sequence[object]) -> NDArray[np.float64]:
    """`as_number` of each, with short cuts for a batch of plain numbers or of repeated text."""
    kinds = set(map(type, values)) - {type(None)}
    read: Callable[[object], float] = as_number
    if kinds <= {int, float}:
        with suppress(OverflowError):
            numbers = np.array(values, np.float64)
            return np.where(np.isfinite(numbers), numbers, np.nan)
    elif kinds == {str}:
        read = {value: as_number(value) for value in set(values)}.__getitem__
    return np.fromiter(map(read, values), np.float64, len(values))


def plain_ratings(ratings: list[str], scale: Sequence[str]) -> list[str]:
    """As codes, 02, 2E+00 and 2 differ. As ratings they are one, spelled as on any `scale`.

    >>> plain_ratings(["02", "2", "09", "1E+00"], ()), plain_ratings(["02", "09"], ("1", "2"))
    (['2', '2', '09', '1'], ['2', '09'])
    """
    distinct = set(ratings)
    labels = scale or sorted(filterfalse(_has_exponent, distinct), key=len, reverse=True)
    by_number = {as_number(label): label for label in labels}
    plain = {cell: to_text(float(cell)) for cell in filter(_has_exponent, distinct)}
    plain |= {cell: cell for cell in filter(_is_padded, distinct)}
    plain = {cell: by_number.get(float(cell), text) for cell, text in plain.items()}
    return list(map(plain.get, ratings, ratings)) if plain else ratings


def _trim_zeros(digits: str) -> str:
    trimmed = digits.rstrip("0").rstrip(".") if "." in digits else digits
    return "0" if trimmed == "-0" else trimmed


class Names:
    """Finds a name however it is cased, unless two of the names differ by case alone."""

    def __init__(self, names: Iterable[str]) -> None:
        self._alike: dict[str, list[str]] = {}
        for name in names:
            self._alike.setdefault(fold(name), []).append(name)

    def find(self, given: str) -> str | None:
        alike = self._alike.get(fold(given), [])
        if len(alike) == 1:
            return alike[0]
        return given.strip() if given.strip() in alike else None

    def find_all(self, given: Iterable[str]) -> list[str]:
        """Without those that are not found."""
        return list(filter(None, map(self.find, given)))
