"""Tells which ratings are one person's, where they have no customer id.

Otherwise a name in five rows would pass for a value that five customers share.
"""

import re
from collections.abc import Callable, Mapping

import numpy as np

from needrate.common.arrays import Integers
from needrate.common.lookup import UNKNOWN
from needrate.common.values import as_number, fold
from needrate.recommend.catalogue import names_titles
from needrate.tables.numbering import Ids

_ROLE = "(customer|user|reviewer|rater|member|client|buyer|shopper|guest|visitor|account|person)"
_NAMES_A_NAME = re.compile(rf"{_ROLE}?((first|last|full|given|family|sur|nick|display)?name|login)")
_NAMES_AN_ID = re.compile(
    rf"{_ROLE}(id|no|number|key)?|.*(e?mail|address|street|(phone|mobile)(no|number)?)|ip|tel|who"
)
_EMAIL = re.compile(r"[^@\s]+@[^@\s]+\.\w+")
_FULL_NAME = re.compile(r"[^\W\d][\w'’.-]*(,? [\w'’.-]+){1,2}")

_FEWEST_PEOPLE = 10
_MOST_CHOICES = 20
_MOST_GROUPS = 50
_FEWEST_ROWS_A_GROUP = 20


class People:
    def __init__(
        self,
        customers: Integers,
        orders: Integers,
        products: Integers,
        columns: Mapping[str, list[str]],
    ) -> None:
        """`columns` are the ratings' own. The lines of one order are one person's."""
        self._customers, self._orders = customers, orders
        self.identifying: dict[str, Ids] = {}
        """The columns that seem to say who rated."""
        if (customers == UNKNOWN).any():
            self.identifying = _identifying(products, columns)
        # The fewer people a column tells apart, the safer it is to count by it.
        usable = [ids for ids in self.identifying.values() if len(ids.ids) >= _FEWEST_PEOPLE]
        self._numbers = self._told_by(min(usable, key=lambda ids: len(ids.ids), default=None))

    def numbers(self, column: str = "") -> Integers:
        """By rating, a number for its person, with which to count the values in this column."""
        ids = self.identifying.get(column)
        return self._told_by(ids) if ids else self._numbers

    def _told_by(self, ids: Ids | None) -> Integers:
        numbers = np.arange(len(self._customers))
        for known in self._orders, *([ids.rows] if ids else []), self._customers:
            numbers = np.where(known == UNKNOWN, known.max(initial=0) + 1 + numbers, known)
        return numbers


def _identifying(products: Integers, columns: Mapping[str, list[str]]) -> dict[str, Ids]:
    numbered = {name: Ids.of(cells) for name, cells in columns.items()}
    found = {}
    for name, ids in numbered.items():
        of_products = _follows(ids.rows, products)
        if _is_named_so(name, ids):
            rated = np.unique(products[ids.rows != UNKNOWN])
            is_person = not (of_products and names_titles(name) and 2 * len(ids.ids) > len(rated))
        else:
            others = [other for other in numbered.values() if other is not ids]
            # An author may have written the review, or the book.
            is_author = "author" in fold(name) and len(ids.ids) >= _FEWEST_PEOPLE
            is_person = not of_products and (is_author or _looks_so(ids, others))
        if is_person:
            found[name] = ids
    return found


def _is_named_so(name: str, ids: Ids) -> bool:
    letters = re.sub(r"[\W_]", "", fold(name.rpartition(".")[2]))
    return bool(
        _NAMES_A_NAME.fullmatch(letters)
        or (len(ids.ids) >= _FEWEST_PEOPLE and _NAMES_AN_ID.fullmatch(letters))
        or _share(ids, _EMAIL.fullmatch) > 0.5
    )


def _looks_so(ids: Ids, others: list[Ids]) -> bool:
    """Full names, or many texts that each have a few rows, or one value in another column."""
    count = len(ids.ids)
    if count <= _MOST_CHOICES or _share(ids, lambda text: not np.isnan(as_number(text))) > 0.5:
        return False
    if _share(ids, lambda text: _FULL_NAME.fullmatch(text) and text.istitle()) > 0.8:
        return True
    return count > _MOST_GROUPS and (
        (ids.rows != UNKNOWN).sum() < _FEWEST_ROWS_A_GROUP * count
        or any(len(other.ids) > 1 and _follows(other.rows, ids.rows) for other in others)
    )


def _share(ids: Ids, fits: Callable[[str], object]) -> float:
    sample = ids.ids[:1000]
    return sum(bool(fits(text)) for text in sample) / max(len(sample), 1)


def _follows(values: Integers, keys: Integers) -> bool:
    """Whether rows with the same key nearly always have the same value, and not by chance."""
    known = (values != UNKNOWN) & (keys != UNKNOWN)
    if not known.any():
        return False
    values, keys = values[known], keys[known]
    _, firsts, of_row = np.unique(keys, return_index=True, return_inverse=True)
    by_chance = 1 - ((np.bincount(values) / len(values)) ** 2).sum()
    return bool(
        (values != values[firsts[of_row]]).sum() < 0.1 * by_chance * (len(keys) - len(firsts))
    )
