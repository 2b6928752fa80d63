"""The cells of a collected table: a rating, with its customer and product as they were scored."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cache
from typing import Self

from msgspec import Struct, to_builtins
from msgspec.structs import replace

from needrate.common.profiles import ColumnFinder, flattened
from needrate.common.tags import tags_in
from needrate.common.values import as_number, fold, to_text
from needrate.events.decoding.mapping import AMBIGUOUS, COLUMN, FIELDS, FieldMapping
from needrate.events.interactions import Interaction
from needrate.events.types import to_json
from needrate.models import Model
from needrate.models.attributes import Attribute, Number, Tag
from needrate.models.document import Document
from needrate.recommend.catalogue import ListingReader, cell_of
from needrate.store.records import Record
from needrate.tables.table import EXPLORED, PROPENSITY, PROPENSITY_COLUMNS, SHOWN_AT

Row = dict[str, str]
FindProducts = Callable[[Sequence[str]], Mapping[str, Record]]
"""Finds products in the store."""

MOST_NEW_COLUMNS = 200
FINGERPRINT = "needrate.fingerprint"
"""In the row of a rating that has an event id. It is no column of a table."""

_LONGEST_CELL = 10_000
_LONGEST_NAME = 200


@dataclass(frozen=True, slots=True)
class Scored:
    """What one visit was scored with."""

    cells: Row
    product: str
    """As the event spells it. Empty unless it asked about exactly one."""
    offers: Mapping[str, Mapping[str, object]]
    """By id, what is known of the rated products at that visit."""
    stored_at_ms: int | None = None
    """The visit's time, if its worker followed the store's catalogue."""
    propensities: Mapping[str, float] = field(default_factory=dict)
    explored: str = ""


@dataclass(frozen=True)
class InteractionColumns:
    """Interactions as a table: the column for each field. One with no name is left out."""

    customer: str
    time: str
    product: str = ""
    rating: str = ""
    value: str = ""
    event_id: str = ""
    kind: str = ""
    order: str = ""

    @classmethod
    def of(cls, document: Document) -> Self:
        """As in a model's own tables, with names that they don't use for what they lack."""
        used = set(map(fold, [*document.attributes_by_column, document.ratings.column]))

        def unused(name: str) -> str:
            return unused(f"{name}_") if fold(name) in used else name

        return cls(
            customer=document.customer_column or unused("customer_id"),
            time=document.time_column or unused("rated_at"),
            product=document.products.column if document.products else "",
            rating=document.ratings.column,
        )

    def cells(self, interaction: Interaction) -> Row:
        cells = {
            self.product: interaction.product,
            self.time: time_text(interaction.time),
            self.customer: interaction.customer,
            self.rating: interaction.rating or "",
            self.value: to_text(interaction.value),
            self.event_id: interaction.event_id,
            self.kind: interaction.kind,
            self.order: interaction.order,
            FINGERPRINT: interaction.fingerprint,
        }
        return {name: cell for name, cell in cells.items() if name}


class RowWriter:
    def __init__(self, model: Model, mapping: FieldMapping, find: FindProducts | None) -> None:
        document = model.document
        self._catalogue = catalogue = model.catalogue
        self._by_column = document.attributes_by_column
        self._finder = ColumnFinder(list(self._by_column))
        self._listings = ListingReader(catalogue.column, catalogue.columns)
        self._record = cache(lambda product: find([product])[product] if find else Record())
        self._columns = columns = InteractionColumns.of(document)
        self.ids = list(filter(None, [columns.product, columns.customer]))
        self._model_columns = [
            *dict.fromkeys([*reversed(self.ids), *self._by_column, columns.rating, columns.time])
        ]
        self._taken = set(
            map(fold, [*self._model_columns, *catalogue.columns, *PROPENSITY_COLUMNS, FINGERPRINT])
        )
        log = document.log_columns  # Training would take these for what the customer did.
        self._taken.update(map(fold, filter(None, [log.kind, log.order, log.quantity, log.value])))
        for name, paths in mapping.fields.items():  # In a flat event, these are not attributes.
            if not name.startswith(COLUMN) and "." in mapping.paths("profile"):
                self._taken.update(
                    map(fold, [*set(FIELDS).difference(AMBIGUOUS), *paths, *mapping.only])
                )
        self._spellings: dict[str, str] = {}
        self._uses, self._has_propensities = Counter[str](), False
        self.counts = Counter[str]()

    def columns(self) -> list[str]:
        """The model's, and then the commonest of the others."""
        new = sorted(name for name, _ in self._uses.most_common(MOST_NEW_COLUMNS))
        self.counts["new columns are left out, as the rarest"] = len(self._uses) - len(new)
        return [*self._model_columns, *(PROPENSITY_COLUMNS if self._has_propensities else ()), *new]

    def cells(self, profile: object, context: object) -> Row:
        """The model's columns, and any others that a profile or its copied context has."""
        values = self._finder.columns([profile], list(self._by_column))
        cells = {
            column: _cell(value, attributes[0])
            for (column, attributes), (value,) in zip(self._by_column.items(), values, strict=True)
        }
        if isinstance(profile, Struct):
            profile = to_builtins(profile)
        for given in context, profile:
            for name, value in flattened(given).items() if isinstance(given, dict) else ():
                if (key := fold(name)) not in self._taken and 0 < len(key) <= _LONGEST_NAME:
                    cells[self._spellings.setdefault(key, name.strip())] = cell_of(value)
        return cells

    def row(self, scored: Scored, rating: Interaction, product: str) -> Row:
        """`product` is spelled as in the catalogue."""
        row = dict(scored.cells)
        if self._catalogue.column:
            row |= self._product_cells(scored, product)
        if propensity := scored.propensities.get(product):
            row |= {EXPLORED: to_text(product == scored.explored), PROPENSITY: f"{propensity:.6g}"}
            row[SHOWN_AT] = time_text(scored.stored_at_ms or rating.time)
            self._has_propensities = True
        row |= self._columns.cells(replace(rating, product=product))
        row = {name: cell for name, cell in row.items() if cell and _fits_a_table(cell)}
        self._uses.update(name for name in row if fold(name) not in self._taken)
        return row

    def _product_cells(self, scored: Scored, product: str) -> Row:
        position = self._catalogue.lookup[product]
        cells = self._catalogue.row(position) if position >= 0 else {}
        cells = {name: cell for name, cell in cells.items() if cell}
        given = self._listings.cells(scored.offers.get(product, {}))
        if scored.stored_at_ms is None:
            cells |= {name: cell for name, cell in given.items() if cell}
        elif product in scored.offers:
            cells |= given
        else:
            cells |= self._stored_cells(product, scored.stored_at_ms)
        return {name: cell for name, cell in cells.items() if name in self._by_column}

    def _stored_cells(self, product: str, time_ms: int) -> Row:
        """Of a product that a ranking did not show. The store has only the latest values."""
        facts = [fact for fact in self._record(product).facts() if fact.kind == "attribute"]
        later = {fact.name for fact in facts if fact.time > time_ms}
        if any(self._listings.column_of(name) for name in later):
            self.counts["rows lack a product's value, which was updated after their visit"] += 1
        return self._listings.cells({f.name: None if f.name in later else f.value for f in facts})


def time_text(time_ms: int) -> str:
    time = datetime.fromtimestamp(time_ms / 1000, UTC)
    return time.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _fits_a_table(cell: str) -> bool:
    return len(cell) <= _LONGEST_CELL and "\0" not in cell


def _cell(value: object, attribute: Attribute) -> str:
    if isinstance(attribute, Tag):
        tags = tags_in(value, attribute.separator)
        return "" if tags is None else to_json(tags).decode()
    return to_text(as_number(value) if isinstance(attribute, Number) else value)
