"""From profiles and products, spelled any way, to rows of levels."""

from collections.abc import Mapping, Sequence
from functools import reduce
from operator import attrgetter, iadd
from typing import Any

import numpy as np
from msgspec import Struct
from msgspec.structs import astuple

from .attributes import UNKNOWN, Category, Flags, Integers
from .document import Document
from .fusion import Rows
from .values import Names, to_text

Profile = Mapping[str, object]
Columns = list[Sequence[object]]

_NAMES_REMEMBERED = 1000
_LONGEST_REMEMBERED = 200


class Featurizer:
    def __init__(self, document: Document) -> None:
        self._attributes = document.attributes
        self.names = [attribute.name for attribute in document.attributes]
        self._finder = Names(self.names)
        # Names that need no second look: the attributes', and others known to mean none of them.
        self._settled = set(self.names)

        products = document.products
        column = document.attributes_by_name[products.column] if products else None
        self.products = column if isinstance(column, Category) else None
        self.product_position = self.names.index(products.column) if products else None
        catalogue = []
        if products and self.products:
            catalogue = [(name, products.catalogue[name]) for name in self.products.values]
        # The last row of each table serves an unknown product, whose level is -1.
        self._base_rates = np.array(
            [*(product.base_rates for _, product in catalogue), document.ratings.base_rates]
        )
        own_names = {products.column, *products.fixed_columns} if products else set()
        self.of_product = np.array([name in own_names for name in self.names])
        rows = [{**one.fixed, products.column: name} for name, one in catalogue if products]
        levels = self.levels([*rows, {}])
        self._product_levels = {at: levels[:, at] for at in np.flatnonzero(self.of_product)}
        askable = set(document.ask or self.names) - own_names
        self._askable = np.array([name in askable for name in self.names])

    def columns(self, profiles: Sequence[Any], names: Sequence[str] | None = None) -> Columns:
        """These attributes' values, or all, from mappings or from structs of one type."""
        names = self.names if names is None else names
        if profiles and isinstance(profiles[0], Struct):
            given = profiles[0].__struct_encode_fields__
            found = list(map(self._finder.find, given))
            if len(set(found) - {None}) == len(found) - found.count(None):
                return _struct_columns(profiles, found, names)
            profiles = [dict(zip(given, astuple(profile), strict=True)) for profile in profiles]
        settled = self._settled.issuperset
        tidy = [profile if settled(profile) else self._renamed(profile) for profile in profiles]
        return [[profile.get(name) for profile in tidy] for name in names]

    def codes(self, columns: Columns) -> Integers:
        """Shape (profiles, attributes)."""
        pairs = zip(self._attributes, columns, strict=True)
        return np.array([attribute.codes(column) for attribute, column in pairs]).T

    def levels(self, profiles: Sequence[Profile]) -> Integers:
        return np.maximum(self.codes(self.columns(profiles)), UNKNOWN)

    def rows(self, levels: Integers, products: Integers | None = None) -> Rows:
        """Pair each customer with a product, by default the one among their levels."""
        levels = levels.copy(order="F")
        if self.product_position is None:
            products = np.full(len(levels), UNKNOWN)
        elif products is None:
            products = levels[:, self.product_position].copy()
        else:
            levels[:, self.product_position] = products
        self.fill_in(levels, products)
        unknown = levels == UNKNOWN
        blank = (unknown | self.supplied(products != UNKNOWN)).all(axis=1)
        return Rows(levels, self._base_rates[products], blank, unknown & self._askable)

    def fill_in(self, levels: Integers, products: Integers) -> None:
        """Write what the catalogue holds of each row's product over the row's own levels."""
        for position, stored in self._product_levels.items():
            own = stored[products]
            np.copyto(levels[:, position], own, where=own != UNKNOWN)

    def supplied(self, listed: Flags) -> Flags:
        """Shape (rows, attributes): what the catalogue supplies, given whose product it lists."""
        return np.outer(listed, self.of_product)

    def _renamed(self, profile: Profile) -> Profile:
        """Of several spellings of a name, the exact one wins, and else the first in order."""
        renamed: dict[str, object] = {}
        for given in sorted(profile, key=str):
            name, value = self._finder.find(str(given)), profile[given]
            if name is None:
                if len(self._settled) < _NAMES_REMEMBERED and len(str(given)) < _LONGEST_REMEMBERED:
                    self._settled.add(given)
            elif to_text(value) and (name == given or name not in renamed):
                renamed[name] = value
        return renamed


def _struct_columns(
    structs: Sequence[Any], fields: list[str | None], names: Sequence[str]
) -> Columns:
    """`fields` has the attribute that each of the structs' fields holds."""
    positions, absent = {name: at for at, name in enumerate(fields)}, [None] * len(structs)
    if len(names) == 1 and names[0] in positions:
        return [list(map(attrgetter(structs[0].__struct_fields__[positions[names[0]]]), structs))]
    cells: list[object] = reduce(iadd, map(astuple, structs), [])
    return [
        cells[positions[name] :: len(fields)] if name in positions else absent for name in names
    ]
