"""Turns each column into attributes, and gives the product's own to the catalogue."""

from collections.abc import Sequence

import numpy as np

from needrate.models.attributes import UNKNOWN, Attribute, Integers, Tag
from needrate.models.listings import names_titles

from .catalogue import Catalogue, fixed_values
from .cells import shares_of
from .columns import infer_column
from .notes import WARNING
from .sources import Column
from .tags import tidied

_FEW_PRODUCTS = 50
_TITLE = "the product's title, which is shown and not learned from"


class AttributeBuilder:
    def __init__(self, catalogue: Catalogue | None, bins: int, notes: list[str]) -> None:
        self._catalogue, self._bins, self._notes = catalogue, bins, notes
        self.attributes: list[Attribute] = []
        self.levels: list[Integers] = []
        """For each column, of shape (its attributes, ratings)."""

    def add_product(self) -> None:
        assert self._catalogue
        attribute, levels = self._catalogue.id_attribute()
        self.attributes.append(attribute)
        self.levels.append(levels[None].astype(np.int16))
        self._notes.append(f'"{attribute.name}": the product; {len(self._catalogue.ids):,} of them')

    def ignore(self, column: Column) -> None:
        if self._catalogue:
            self._catalogue.columns.pop(column.name, None)

    def add(self, column: Column, is_tags: bool) -> None:
        name, catalogue = column.name, self._catalogue
        inferred = infer_column(name, column.used_cells(), self._bins, is_tags)
        if catalogue and column.owner == "product":
            is_title = names_titles(name.removeprefix(f"{catalogue.column}.")) and _are_distinct(
                column.cells
            )
            if (is_title or inferred.is_text) and not is_tags:
                self._add_text(catalogue, name, is_title, inferred.note)
                return
        if catalogue and column.owner == "rating" and self._takes_titles(catalogue, column):
            return
        origin, note = "", inferred.note
        if column.owner != "rating":
            who = "rated product" if column.owner == "product" else "customer who rated"
            origin, note = f", of each {who}", note.replace("of the rows", "of them")
        self._notes.append(f'"{name}"{origin}: {note}')
        if not (attributes := inferred.attributes):
            return
        if catalogue and name in catalogue.columns and isinstance(attributes[0], Tag):
            catalogue.columns[name] = tidied(catalogue.columns[name], attributes[0].separator)
        levels = column.levels(attributes)
        if column.owner != "rating":
            attributes = list(map(_by_ratings, attributes, levels))
        elif catalogue:
            levels = self._fix_to_products(catalogue, column, attributes, levels)
        self.attributes += attributes
        self.levels.append(levels)

    def _takes_titles(self, catalogue: Catalogue, column: Column) -> bool:
        """In ratings that were joined to many products by hand, a title only repeats the id."""
        if catalogue.titles or len(catalogue.ids) <= _FEW_PRODUCTS or not names_titles(column.name):
            return False
        titles = dict(zip(catalogue.rows.tolist(), column.cells, strict=True))
        pairs = set(zip(catalogue.rows.tolist(), column.cells, strict=True))
        if len(pairs) > 1.1 * len(titles) or not _are_distinct(list(titles.values())):
            return False
        catalogue.titles = [titles.get(position, "") for position in range(len(catalogue.ids))]
        self._notes.append(f'"{column.name}": {_TITLE}')
        return True

    def _add_text(self, catalogue: Catalogue, name: str, is_title: bool, note: str) -> None:
        cells = catalogue.columns.pop(name)
        if is_title and not catalogue.titles:
            catalogue.titles, note = cells, _TITLE
        elif is_title:
            note = "left out: it is a second title"
        self._notes.append(f'"{name}", of each product: {note}')

    def _fix_to_products(
        self,
        catalogue: Catalogue,
        column: Column,
        attributes: Sequence[Attribute],
        levels: Integers,
    ) -> Integers:
        """A column of the ratings with one value for each product describes the product."""
        known = levels[0] != UNKNOWN
        values, changing = fixed_values(attributes, column.cells, known, catalogue.rows)
        if values and changing:
            self._notes.append(
                f'{WARNING}"{column.name}" mostly follows the product, but changes for {changing:,}'
                " of them, so it is taken to describe the customer and events must send it; if it"
                " describes the product, put it in a --product-table"
            )
        if changing or not values:
            return levels
        self._notes[-1] += "; fixed for each product, so events need not send it"
        cells = catalogue.columns[column.name] = [
            values.get(position, "") for position in range(len(catalogue.ids))
        ]
        # Its gaps take the product's value, as they do in scoring.
        filled = Column(column.name, "product", cells, catalogue.rows).levels(attributes)
        return np.where(known, levels, filled)


def _are_distinct(cells: list[str]) -> bool:
    return 2 * len(set(cells)) > len(cells)


def _by_ratings(attribute: Attribute, levels: Integers) -> Attribute:
    """With its shares among ratings, like any other, and not among the rows of its own table."""
    counts = np.bincount(levels + 1, minlength=len(attribute.shares) + 1)[1:]
    return attribute.model_copy(update={"shares": shares_of(counts)})
