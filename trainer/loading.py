"""Fills the store from a shop's exported tables."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from itertools import islice

import numpy as np

from needrate.models import NeedrateError
from needrate.models.attributes import UNKNOWN, UNSEEN, Integers
from needrate.models.catalogue import Catalogue
from needrate.models.document import MAX_CATALOGUE, Document
from needrate.models.lookup import Lookup
from needrate.models.values import Names, is_null
from needrate.store.attributes import (
    LONGEST_ID,
    LONGEST_VALUE,
    AttributeReader,
    BadAttribute,
    is_storable,
)
from needrate.store.customers import CustomerStore
from needrate.store.products import ProductStore
from needrate.store.records import MOST, Fact
from needrate.store.writing import RecordStore

from .dataset.columns import is_unnamed
from .dataset.ids import Ids
from .dataset.joining import match_ids, one_row_each
from .dataset.times import times_of
from .tables.table import Table

_RECORDS_AT_ONCE = 1000
_PROGRESS_EVERY = 50_000

Records = Iterator[tuple[str, list[Fact]]]
Say = Callable[[str], None]


@dataclass(frozen=True)
class Export:
    table: Table
    time_ms: int
    """When it was true. It wins over older updates, and loses to newer ones."""
    is_dated: bool = True
    """False if that time is only its file's, which is later than the export if it is a copy."""


@dataclass(frozen=True)
class _Part:
    """A table that has been checked."""

    store: RecordStore
    what: str
    count: int
    records: Records
    export: Export


class Loader:
    """It checks every table before it writes anything."""

    def __init__(
        self,
        document: Document,
        customer: str,
        customers: CustomerStore,
        products: ProductStore,
        say: Say,
    ) -> None:
        self._document, self._customer, self._say = document, customer, say
        self._customers, self._products = customers, products
        self._catalogue = Catalogue.of(document)
        self._ids: dict[str, Sequence[str]] = {"product": self._catalogue.ids, "customer": ()}
        """The spellings that the ratings' ids are matched to."""
        self._parts: list[_Part] = []

    def add_products(self, export: Export) -> None:
        table, ids = self._rows(export.table, self._product_column(), "product")
        if len(ids) > MAX_CATALOGUE:
            raise NeedrateError(
                f"{table.source} has over {MAX_CATALOGUE:,} products; split the shop"
            )
        new = [name for name in ids if name not in self._catalogue.lookup]
        self._note(table, "products that the model was not trained on", new)
        unlisted = list(set(self._catalogue.ids).difference(ids))
        self._note(table, "products that are not in it stay on sale", sorted(unlisted))
        self._ids["product"] = [*ids, *unlisted]
        self._add_attributes(self._products, "products", replace(export, table=table), ids)

    def add_customers(self, export: Export) -> None:
        table, self._ids["customer"] = self._rows(export.table, self._customer, "customer")
        ids = self._ids["customer"]
        self._add_attributes(self._customers, "customers", replace(export, table=table), ids)

    def add_ratings(self, export: Export) -> None:
        """After the other two, whose spellings of ids it takes."""
        table, scale = export.table, self._document.ratings
        self._say_all(table, table.notes)
        customers = self._matched(table, self._customer, "customer")
        products = self._matched(table, self._product_column(), "product")
        cells = table.columns[table.name_of(scale.column)]
        levels = Lookup(scale.labels).codes(cells)
        odd = np.flatnonzero(levels == UNSEEN).tolist()
        levels[[row for row in odd if is_null(cells[row])]] = UNKNOWN
        named = (customers.rows != UNKNOWN) & (products.rows != UNKNOWN)
        odd = np.flatnonzero(named & (levels == UNSEEN)).tolist()
        self._note(table, "rows off the model's scale are left out", [cells[row] for row in odd])
        for rows, what in (
            (~named, "no id are left out"),
            (named & (levels == UNKNOWN), "no rating are stored as purchases"),
        ):
            if rows.any():
                self._say(f"{table.source}: rows with {what}: {int(rows.sum()):,}")
        kept = np.flatnonzero(named & (levels != UNSEEN))
        if not len(kept):
            raise NeedrateError(
                f"{table.source} has no row with a customer, a product and one of the ratings"
                f" {', '.join(scale.labels)}"
            )
        kept = kept[np.argsort(customers.rows[kept], kind="stable")]
        groups = np.split(kept, np.flatnonzero(np.diff(customers.rows[kept])) + 1)
        times, labels = self._times(export), [*scale.labels, None]

        def records() -> Records:
            for rows in groups:
                columns = rows, times[rows], products.rows[rows], levels[rows]
                facts = [
                    Fact(
                        time,
                        row,
                        "purchase" if at < 0 else "rating",
                        products.ids[which],
                        labels[at],
                    )
                    for row, time, which, at in zip(*(one.tolist() for one in columns), strict=True)
                ]
                yield customers.ids[customers.rows[rows[0]]], facts

        what = f"histories, of {len(kept):,} rows"
        self._parts.append(_Part(self._customers, what, len(groups), records(), export))

    def write(self) -> None:
        for part in self._parts:
            counts, done = Counter[str](), 0
            while some := dict(islice(part.records, _RECORDS_AT_ONCE)):
                if part.store is self._customers and not part.export.is_dated:
                    some |= self._dated_before_forgetting(some, part.export.time_ms)
                counts += part.store.add(some)
                if (done := done + len(some)) % _PROGRESS_EVERY == 0 and done < part.count:
                    self._say(f"  {done:,} of {part.count:,} {part.what}")
            time = datetime.fromtimestamp(part.export.time_ms / 1000, UTC)
            self._say(
                f"Loaded {done:,} {part.what}, as of {time:%F %T} UTC;"
                f" {counts['changed']:,} of them changed"
            )
            if count := counts["forgotten"]:
                self._say(f"  customers whose rows are left out, as they were forgotten: {count:,}")
            if count := counts["over_the_cap"]:
                self._say(
                    f"  the oldest entries past the cap of {MOST['rating']:,} went: {count:,}"
                )

    def _dated_before_forgetting(
        self, records: dict[str, list[Fact]], guess_ms: int
    ) -> dict[str, list[Fact]]:
        """A guess at an export's time must not bring back a customer who was forgotten."""
        return {
            customer: [one._replace(time=0) if one.time == guess_ms else one for one in own]
            for customer in self._customers.forgotten(list(records))
            for own in [records[customer]]
        }

    def _product_column(self) -> str:
        if not self._catalogue.column:
            raise NeedrateError(
                "the live model has no products, so only --customer-table can be loaded; train it"
                " with --product"
            )
        return self._catalogue.column

    def _rows(self, table: Table, key: str, owner: str) -> tuple[Table, list[str]]:
        """One for each id, without the id's column."""
        table, notes = one_row_each(table, key := self._id_column(table, key, owner))
        self._say_all(table, [*table.notes, *notes])
        others = {n: cells for n, cells in table.columns.items() if n != key and not is_unnamed(n)}
        if not others:
            raise NeedrateError(f'{table.source} has no column but "{key}", so nothing to store')
        return Table(table.source, others), table.columns[key]

    def _id_column(self, table: Table, key: str, owner: str) -> str:
        try:
            name = table.name_of(key)
        except NeedrateError as error:
            advice = ", or name the column with --customer" * (owner == "customer")
            raise NeedrateError(
                f"{error} (call the {owner}s' ids as the model does{advice})"
            ) from None
        if not all(map(is_storable, set(table.columns[name]) - {""})):
            raise NeedrateError(
                f'{table.source}: an id in "{name}" has a NUL, or over {LONGEST_ID:,} characters'
            )
        return name

    def _add_attributes(
        self, store: RecordStore, what: str, export: Export, ids: Sequence[str]
    ) -> None:
        table, reader = export.table, AttributeReader(self._document, store is self._products)
        rows = zip(*table.columns.values(), strict=True)
        read = []
        for name, cells in zip(ids, rows, strict=True):
            try:
                read.append(reader.read(dict(zip(table.columns, cells, strict=True))))
            except BadAttribute as error:
                raise NeedrateError(f'{table.source}, in the row of "{name}": {error}') from None
        if absent := sorted(reader.columns.difference(map(reader.name_of, table.columns))):
            self._say(f"{table.source}: lacks the model's columns {', '.join(absent)}")
        if reader.too_long:
            self._say(
                f"{table.source}: cells of over {LONGEST_VALUE:,} characters are stored as unknown:"
                f" {reader.too_long:,}"
            )
        records = (
            (name, [Fact(export.time_ms, 0, "attribute", *one) for one in attributes.items()])
            for name, attributes in zip(ids, read, strict=True)
        )
        self._parts.append(_Part(store, what, len(ids), records, export))

    def _matched(self, table: Table, key: str, owner: str) -> Ids:
        given = Ids.of(table.columns[self._id_column(table, key, owner)])
        respelled = dict(match_ids(given.ids, list(self._ids[owner]))[1])
        self._note(table, f"{owner}s that are stored in another table's spelling", list(respelled))
        return Ids([respelled.get(name, name) for name in given.ids], given.rows)

    def _times(self, export: Export) -> Integers:
        """No rating is later than its export, whatever time zone its time was in."""
        table, training = export.table, self._document.training
        column = training and Names(table.columns).find(str(training.settings.get("time", "")))
        if not column:
            return np.full(len(table), export.time_ms)
        if undated := int(np.isinf(times := times_of(table, column)).sum()):
            self._say(f"{table.source}: rows with no time count as the oldest: {undated:,}")
        return np.rint(1000 * times).clip(0, export.time_ms).astype(np.intp)

    def _note(self, table: Table, what: str, examples: Sequence[str]) -> None:
        if examples:
            self._say(f'{table.source}: {what}, such as "{examples[0][:100]}": {len(examples):,}')

    def _say_all(self, table: Table, notes: Sequence[str]) -> None:
        for note in notes:
            self._say(f"{table.source}: {note}")
