"""Makes a row for training from each rating and the profile that preceded it."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any

from needrate.models import Model
from needrate.models.attributes import Attribute, Number, Tag
from needrate.models.candidates import id_of
from needrate.models.tags import tags_in
from needrate.models.values import as_number, canonical, to_text
from needrate.rollout.join import NO_PRODUCT, Order, Rating, Visit, fill_products, join
from needrate.scoring.events import ProfileEvent, to_json

from .ratings import Feedback

Row = dict[str, str]

_LONGEST_CELL = 10_000


@dataclass(frozen=True)
class Collected:
    columns: list[str]
    rows: list[Row]
    left_out: Counter[str]
    """How many ratings, by the reason."""
    ids: list[str]
    """The customer and product columns."""


@dataclass(frozen=True, slots=True)
class _Profile:
    cells: Row
    product: str
    """As the event spells it. Empty unless it asked about exactly one."""


class TableBuilder:
    """Takes all the ratings first, so that it need keep only the visits of customers who rated."""

    def __init__(self, model: Model, ratings: Iterable[Feedback]) -> None:
        self._model, document = model, model.document
        self._products, self._catalogue = document.products, model.predictor.catalogue
        self._customer_column = [document.customer_column] if document.customer_column else []
        self._ratings: dict[str, list[Rating[Feedback]]] = defaultdict(list)
        self._rated_products: dict[str, set[str]] = defaultdict(set)
        self._visits: dict[str, list[Visit[_Profile]]] = defaultdict(list)
        for one in sorted(ratings, key=lambda one: (one.time, one.offset, one.customer)):
            order, product = (one.time, one.offset, canonical(one.label)), self._id(one.product)
            self._ratings[one.customer].append(Rating(order, product, one))
            self._rated_products[one.customer].add(product)

    def add_visit(self, customer: str, order: Order, event: ProfileEvent[Any]) -> None:
        ratings = self._ratings.get(customer)
        if not ratings or order[0] > ratings[-1].event.time:
            return
        cells = self._cells(event.profile)
        asked = self._asked_about(event, cells)
        products: Collection[str] | None
        if asked is None:
            products, only = None, ""
        elif len(asked) == 1:
            products, (only,) = tuple(asked), asked.values()
        elif asked or not self._products:
            # A list may hold thousands, and only the rated ones matter. NO_PRODUCT stands for the
            # rest, so that the visit is still not about exactly one.
            products, only = {NO_PRODUCT, *asked.keys() & self._rated_products[customer]}, ""
        else:
            return  # An empty list shows the customer nothing to rate.
        self._visits[customer].append(Visit(order, products, _Profile(cells, only)))

    def build(self) -> Collected:
        rows, left_out = [], Counter[str]()
        for customer, ratings in self._ratings.items():
            visits = self._visits[customer]
            joined = join(visits, fill_products(visits, ratings))
            left_out["repeated, or changed by a later one"] += len(ratings) - len(joined)
            for visit, rating in joined:
                if visit is None:
                    left_out["with no earlier profile of that customer for that product"] += 1
                elif self._products and not rating.product:
                    left_out["with no product"] += 1
                else:
                    rows.append(self._row(visit.event, rating.event))
        document = self._model.document
        columns = [*self._customer_column, *document.attributes_by_column, document.ratings.column]
        return Collected(columns, rows, +left_out, document.id_columns)

    def _id(self, product: str) -> str:
        """As the catalogue spells it. A model with no products can't say which spellings agree."""
        if not self._catalogue:
            return canonical(product)
        position = self._catalogue.lookup[product]
        return self._catalogue.ids[position] if position >= 0 else product

    def _cells(self, profile: object) -> Row:
        by_column = self._model.document.attributes_by_column
        values = self._model.predictor.featurizer.columns([profile])
        return {
            column: _cell(value, attributes[0])
            for (column, attributes), (value,) in zip(by_column.items(), values, strict=True)
        }

    def _asked_about(self, event: ProfileEvent[Any], cells: Row) -> dict[str, str] | None:
        """The products' names, by their ids. None if it could be any product."""
        if named := to_text(event.product):
            return {self._id(named): named}
        if event.products is not None:
            names = (id_of(product, self._catalogue.column) for product in event.products)
            return {self._id(name): name for name in names if name}
        if self._products and (named := cells[self._products.column]):
            return {self._id(named): named}
        return None

    def _row(self, profile: _Profile, rating: Feedback) -> Row:
        row = dict(profile.cells)
        if self._products:
            catalogue, product = self._catalogue, rating.product or profile.product
            if (position := catalogue.lookup[product]) >= 0:
                stored = {name: values[position] for name, values in catalogue.columns.items()}
                row |= {name: value for name, value in stored.items() if value and name in row}
            row[self._products.column] = self._id(product)
        row |= dict.fromkeys(self._customer_column, rating.customer)
        row[self._model.document.ratings.column] = rating.label
        return {name: cell for name, cell in row.items() if _fits_a_table(cell)}


def _fits_a_table(cell: str) -> bool:
    return len(cell) <= _LONGEST_CELL and "\0" not in cell


def _cell(value: object, attribute: Attribute) -> str:
    if isinstance(attribute, Tag):
        tags = tags_in(value, attribute.separator)
        return "" if tags is None else to_json(tags).decode()
    return to_text(as_number(value) if isinstance(attribute, Number) else value)
