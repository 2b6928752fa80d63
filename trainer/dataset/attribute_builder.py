"""Turns each column into attributes, and gives the product's own to the catalogue."""

import re
from collections.abc import Callable, Sequence

import numpy as np

from needrate.common.arrays import Integers
from needrate.common.lookup import UNKNOWN
from needrate.common.values import fold
from needrate.models.attributes import Attribute, Tag
from needrate.recommend.catalogue import names_titles
from needrate.tables.grid import is_unnamed
from needrate.tables.usual import names_product_text

from .catalogue_builder import Catalogue, fixed_values
from .cells import shares_of
from .columns import as_lists, infer_column, tidied
from .people import People
from .privacy import FEWEST_SHARERS, TOO_FEW, Sharers, even_number, without_rare_values
from .sources import Column

_FEW_PRODUCTS = 50
_LONGEST_TITLE = 100
_MOST_CHANGING = 0.2
"""Over a long log, this share of the products may move to another category or the like."""
_TITLE = "the product's title"
_FOR_WHERE = "fixed for each product, so `where` can test it"


class AttributeBuilder:
    def __init__(
        self,
        catalogue: Catalogue | None,
        people: People,
        bins: int,
        notes: list[str],
        usual: Callable[[str], list[str]] | None,
    ) -> None:
        """For a log with unrated rows, `usual` gives each product's commonest cell in a column.

        It reads the whole log, of which the columns that are added here may be a sample.
        """
        self._usual = usual
        self._catalogue, self._people, self._bins, self._notes = catalogue, people, bins, notes
        self.attributes: list[Attribute] = []
        self.levels: list[Integers] = []
        """For each column, of shape (its attributes, ratings)."""
        self._too_rare: list[str] = []

    def add_product(self) -> None:
        assert self._catalogue
        attribute, levels = self._catalogue.id_attribute()
        self.attributes.append(attribute)
        self.levels.append(levels[None].astype(np.int16))
        self._notes.append(f'"{attribute.name}": the product; {len(self._catalogue.ids):,} of them')

    def ignore(self, column: Column, is_tags: bool) -> None:
        if self._keep_for_where(column, is_tags):
            self._notes.append(f'"{column.name}": ignored; {_FOR_WHERE}')

    def add(self, column: Column, is_tags: bool) -> None:
        name, catalogue, sharers = column.name, self._catalogue, self._sharers(column)
        if catalogue and not is_tags and self._takes_text(catalogue, column):
            return
        inferred = infer_column(name, column.used_cells(), self._bins, is_tags, sharers)
        if inferred.is_text and column.owner == "product":
            self._notes.append(f'"{name}", of each product: {inferred.note}')
            return
        attributes, note, warning = inferred.attributes, inferred.note, ""
        if not attributes:
            note += f"; {_FOR_WHERE}" if self._keep_for_where(column, is_tags) else ""
        elif catalogue and column.owner == "rating":
            warning = self._fix_to_products(catalogue, column, attributes)
        if attributes and catalogue and column.owner == "rating" and name in catalogue.columns:
            note += "; fixed for each product, so events need not send it"
        elif attributes and sharers:
            attributes, note = self._made_private(name, attributes, note, sharers)
        origin = ""
        if column.owner != "rating":
            who = "rated product" if column.owner == "product" else "customer who rated"
            if self._usual:
                who = f"{column.owner} in the log"
            origin, note = f", of each {who}", note.replace("of the rows", "of them")
        self._notes += filter(None, [f'"{name}"{origin}: {note}', warning])
        if attributes:
            self._append(column, attributes)

    def settle_for_base_rates(self, rows: int) -> None:
        """A model needs an attribute, even if its table is too small to keep any value."""
        for name in self._too_rare[:1]:
            self.attributes.append(even_number(name, ()))
            self.levels.append(np.full((1, rows), UNKNOWN, np.int16))

    def _sharers(self, column: Column) -> Sharers | None:
        """None if it has only the product table's cells."""
        if column.owner == "product" and column.rating_cells == 0:
            return None
        public = column.cells[: -column.rating_cells] if column.owner == "product" else ()
        return Sharers(column.cells, column.rows, self._people.numbers(column.name), set(public))

    def _made_private(
        self, name: str, attributes: Sequence[Attribute], note: str, sharers: Sharers
    ) -> tuple[list[Attribute], str]:
        kept, taken_out = without_rare_values(attributes, sharers)
        if kept:
            return kept, note + taken_out
        self._too_rare.append(name)
        if name in self._people.identifying:
            return [], (
                "left out: it seems to say who rated. To learn from it, name who rated with"
                " --customer, or what was rated with --product"
            )
        return [], f"left out: too little remains without the values that {TOO_FEW}"

    def _append(self, column: Column, attributes: Sequence[Attribute]) -> None:
        catalogue, levels = self._catalogue, column.levels(attributes)
        self.attributes += map(_by_ratings, attributes, levels)
        if catalogue and (cells := catalogue.columns.get(column.name)):
            if column.owner == "rating":  # Its gaps take the product's value, as in scoring.
                filled = Column(column.name, "product", cells, catalogue.rows).levels(attributes)
                levels = np.where(levels[0] != UNKNOWN, levels, filled)
            elif isinstance(attributes[0], Tag):
                catalogue.columns[column.name] = tidied(cells, attributes[0].separator)
        self.levels.append(levels)

    def _takes_text(self, catalogue: Catalogue, column: Column) -> bool:
        """Whether it is a product's title, or a description in a log."""
        name = column.name
        if column.owner == "rating" and self._usual:
            return self._takes_usual_text(catalogue, column, self._usual)
        if column.owner != "product":
            return column.owner == "rating" and self._takes_titles(catalogue, column)
        bare = name.removeprefix(f"{catalogue.column}.")
        if not names_titles(bare):
            return False
        titles = column.cells
        if parents := catalogue.columns.get(catalogue.parent_column or ""):  # Variants share one.
            families = (parent or name for parent, name in zip(parents, catalogue.ids, strict=True))
            titles = list(dict(zip(families, catalogue.columns[name], strict=True)).values())
        if not _are_distinct(titles):
            return False
        note = "left out: it is a second title" if catalogue.titles else _TITLE
        if not catalogue.titles:
            catalogue.titles, catalogue.title_column = catalogue.columns.pop(name), name
        self._notes.append(f'"{name}", of each product: {note}')
        return True

    def _takes_usual_text(
        self, catalogue: Catalogue, column: Column, usual: Callable[[str], list[str]]
    ) -> bool:
        """An export of orders repeats each product's title, with stray notes among them."""
        if not (named := names_product_text(column.name)):
            return False
        values, _ = self._values_by_product(catalogue, column, (), bool(named["of_product"]))
        if len(set(values.values())) < 2:
            return False
        texts = usual(column.name)
        lengths = [len(text) for text in texts if text]
        is_short = names_titles(column.name) or sum(lengths) <= _LONGEST_TITLE * len(lengths)
        if is_title := is_short and not catalogue.titles:
            catalogue.titles, catalogue.title_column = texts, column.name
        else:
            catalogue.columns[column.name] = texts
        what = "title" if is_title else "description"
        self._notes.append(f'"{column.name}": the product\'s {what}, by its commonest cell')
        return True

    def _takes_titles(self, catalogue: Catalogue, column: Column) -> bool:
        """In ratings that were joined to many products by hand, a title only repeats the id."""
        if catalogue.titles or len(catalogue.ids) <= _FEW_PRODUCTS or not names_titles(column.name):
            return False
        # A bare "name" or "title" may be the reviewer's, or their review's.
        is_declared = bool(re.match("product|item|article", fold(column.name)))
        titles, changing = self._values_by_product(catalogue, column, (), is_declared)
        if changing > 0.1 * len(titles) or not _are_distinct(list(titles.values())):
            return False
        catalogue.titles, catalogue.title_column = catalogue.as_column(titles), column.name
        self._notes.append(f'"{column.name}": {_TITLE}')
        return True

    def _keep_for_where(self, column: Column, is_tags: bool) -> bool:
        """For a column that is not learned from. Whether it is a new one for the catalogue."""
        catalogue, name, is_new = self._catalogue, column.name, False
        if not catalogue or is_unnamed(name):
            return False
        if column.owner == "rating" and len(set(column.cells)) <= 2 * len(catalogue.ids):
            values, changing = self._values_by_product(catalogue, column, ())
            if is_new := bool(values) and not changing:
                self._fix(catalogue, name, values)
        if is_tags and name in catalogue.columns:
            catalogue.columns[name] = as_lists(catalogue.columns[name])
        return is_new

    def _fix_to_products(
        self, catalogue: Catalogue, column: Column, attributes: Sequence[Attribute]
    ) -> str:
        """A column of the ratings with one value for each product describes the product.

        Gives a warning if it nearly does.
        """
        values, changing = self._values_by_product(catalogue, column, attributes)
        if not values:
            return ""
        if not changing:
            self._fix(catalogue, column.name, values)
            return ""
        if self._usual and changing <= _MOST_CHANGING * len(values):
            self._fix(catalogue, column.name, values)
            return f'"{column.name}": products that get their commonest value: {changing:,}'
        return (
            f'warning: "{column.name}" mostly follows the product, but changes for {changing:,}'
            " of them, so it is taken to describe the customer and events must send it; if it"
            " describes the product, put it in a --product-table"
        )

    def _fix(self, catalogue: Catalogue, name: str, values: dict[int, str]) -> None:
        """A sample with only one value does not show that the log's others are the products'."""
        usual = self._usual if len(set(values.values())) > 1 else None
        catalogue.columns[name] = usual(name) if usual else catalogue.as_column(values)

    def _values_by_product(
        self,
        catalogue: Catalogue,
        column: Column,
        attributes: Sequence[Attribute],
        is_declared: bool = False,
    ) -> tuple[dict[int, str], int]:
        """Only different customers can show that a value is the product's, and not their own."""
        is_known = np.array(list(map(bool, column.cells)))
        if attributes:
            is_known = column.levels(attributes)[0] != UNKNOWN
        rows = np.flatnonzero(is_known & (catalogue.rows != UNKNOWN))
        people = self._people.numbers(column.name)[rows]
        _, firsts = np.unique(people * len(catalogue.ids) + catalogue.rows[rows], return_index=True)
        rows, people = rows[firsts := np.sort(firsts)], people[firsts]
        cells = [column.cells[row] for row in rows.tolist()]
        values, changing, follows = fixed_values(attributes, cells, catalogue.rows[rows])
        if follows and len(rows) - len(values) < FEWEST_SHARERS:
            sharers = Sharers(cells, None, people)
            follows = all(sharers.are_enough(np.arange(len(sharers.cells)), len(sharers.cells)))
        return values if follows or is_declared else {}, changing


def _are_distinct(cells: list[str]) -> bool:
    return 2 * len(set(cells)) > len(cells)


def _by_ratings(attribute: Attribute, levels: Integers) -> Attribute:
    """With its shares among ratings, and not among the rows of its own table."""
    counts = np.bincount(levels + 1, minlength=len(attribute.shares) + 1)[1:]
    return attribute.model_copy(update={"shares": shares_of(counts)})
