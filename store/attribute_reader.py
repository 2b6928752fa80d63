"""Which attributes of an update or a table's row are stored, and under which names."""

from collections.abc import Mapping
from difflib import get_close_matches
from functools import lru_cache

from needrate.common.prices import PRICE, price_column
from needrate.common.profiles import flattened
from needrate.common.stock import AVAILABLE, is_about_stock, is_unclear
from needrate.common.values import Names, fold, to_text
from needrate.events.types import to_json
from needrate.models.document import Document

from .packed_activity import SEPARATOR
from .products import IN_TABLE
from .records import MOST

LONGEST_ID = 1000
LONGEST_NAME = 200
LONGEST_VALUE = 1000

_LIKENESS = 0.85
_MOST_MISSPELT = 20
_METADATA = "__"
"""Starts the names that connectors add to a row, such as Debezium's `__op`."""


class BadAttribute(ValueError):
    pass


def is_storable(product: str) -> bool:
    return 0 < len(product) <= LONGEST_ID and SEPARATOR not in product


class AttributeReader:
    """For customers or for products, as one model names their columns."""

    def __init__(self, document: Document, of_products: bool) -> None:
        product = document.products.column if document.products else ""
        of_catalogue = document.products.columns if document.products else ()
        self.columns = set(of_catalogue if of_products else document.profile_columns) - {product}
        self._price = price_column(of_catalogue) if of_products else None
        self._id = product if of_products else document.customer_column or "customer_id"
        self._of_products, self._find = of_products, Names(self.columns).find
        # In a profile, this name would ask about that one product.
        self._reserved = "" if of_products else fold(product)
        self.name_of = lru_cache(1 << 10)(self._name_of)
        titles = document.products.title_column if document.products else ""
        known = [*self.columns, *filter(None, [AVAILABLE, "stock", "title", titles] * of_products)]
        self._known = {fold(name): name for name in known}
        self.misspelt: dict[str, str] = {}
        """The first few new names that are nearly known ones, and what may have been meant."""
        self.unclear = 0
        """How many values under a name for stock said nothing that is understood."""
        self.too_long = 0
        """How many values were stored as unknown, and names left out, for their length."""

    def read(self, given: Mapping[str, object]) -> dict[str, object]:
        flat = flattened(given)
        if len(flat) > MOST["attribute"]:
            raise BadAttribute(f"it has {len(flat):,} attributes; send at most {MOST['attribute']}")
        attributes = {}
        for name, value in flat.items():
            if name.startswith(_METADATA) and not self._find(name):
                continue
            if len(name) > LONGEST_NAME:
                self.too_long += 1
            elif name == IN_TABLE:
                raise BadAttribute(f'the name "{name}" is needrate\'s own; use another')
            elif self._of_products and fold(name) == AVAILABLE and is_unclear(name, value):
                raise BadAttribute(
                    f'"{name}" is "{value!s:.100}"; give true, false or a number in stock'
                )
            elif stored := self.name_of(name):
                attributes[stored] = self._value(value)
                self.unclear += self._of_products and is_unclear(name, value)
        return attributes

    def _name_of(self, name: str) -> str:
        """Training puts the id column's name before one that another table has too."""
        prefixed = f"{self._id}.{name.strip()}"
        if column := self._find(prefixed) or self._find(name):
            return column
        if self._price and fold(name) == PRICE:
            return self._price
        if fold(name) == fold(self._id):
            return ""
        if len(self.misspelt) < _MOST_MISSPELT and (meant := self._meant(fold(name))):
            self.misspelt[name] = meant
        return prefixed if self._reserved and fold(name) == self._reserved else name.strip()

    def _meant(self, name: str) -> str | None:
        """As for `availble`, or for `colour` where the model has `MainColour`."""
        if name in self._known or is_about_stock(name):
            return None
        nearest = get_close_matches(name, self._known, 1, _LIKENESS)
        endings = (known for known in self._known if len(name) > 3 and known.endswith(name))
        return self._known.get(next(iter(nearest or endings), ""))

    def _value(self, value: object) -> object:
        if isinstance(value, list):
            value = [text for text in map(to_text, value) if text]
        elif type(value) is int and value.bit_length() > 63:  # MessagePack can't hold it.
            value = str(value)
        text = to_json(value) if isinstance(value, list) else value
        if isinstance(text, str | bytes) and len(text) > LONGEST_VALUE:
            self.too_long += 1
            return None
        return None if value == "" else value
