"""Fills the store from a shop's exported tables."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import islice

import numpy as np

from needrate.common.arrays import Flags, Floats, Integers
from needrate.common.errors import NeedrateError
from needrate.common.kinds import KINDS, PURCHASE
from needrate.common.lookup import UNKNOWN, UNSEEN, Lookup
from needrate.common.values import Names, is_null, plain_ratings
from needrate.events.decoding.scale_watch import sign_of_another_scale
from needrate.events.interactions import Interaction
from needrate.models.document import MAX_CATALOGUE, Document
from needrate.registry.registry import Registry
from needrate.tables.charges import charge_rows
from needrate.tables.grid import is_unnamed
from needrate.tables.log_rows import LEFT_OUT, LogRows
from needrate.tables.numbering import Ids, match_ids, one_row_each
from needrate.tables.table import Table
from needrate.tables.times import times_of

from .attribute_reader import LONGEST_ID, LONGEST_VALUE, AttributeReader, BadAttribute, is_storable
from .completeness import DATES, Completeness, Part
from .customers import DEFAULT_EXPIRY, CustomerStore
from .facts import IN_ROWS, Fact, facts_of, table_source
from .products import IN_TABLE, ProductStore, is_withdrawn, listing_of
from .records import Record, settled
from .spellings import Spellings
from .steady_columns import latest_rows
from .visitors import DEFAULT_MOST_VISITORS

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
    """If not, that time is now. It may be an old export, so it loses to every update."""

    @property
    def source(self) -> int:
        return table_source(self.time_ms if self.is_dated else None)

    def attributes(self, values: Mapping[str, object]) -> list[Fact]:
        return [Fact(self.time_ms, 0, "attribute", *named, self.source) for named in values.items()]


@dataclass(frozen=True)
class _Checked:
    part: Part
    what: str
    count: int
    records: Records
    export: Export


class Loader:
    """It checks every table before it writes anything. `force` lets a doubtful one pass."""

    def __init__(
        self,
        registry: Registry,
        document: Document,
        customer: str,
        say: Say,
        expiry: timedelta = DEFAULT_EXPIRY,
        force: bool = False,
        most_visitors: int = DEFAULT_MOST_VISITORS,
    ) -> None:
        self._document, self._customer, self._say, self._force = document, customer, say, force
        self._customers = CustomerStore(registry, expiry, most_visitors=most_visitors)
        self._products = ProductStore(registry)
        self._completeness, self._catalogue = Completeness(registry), document.catalogue()
        self._stored = self._products.read_all()
        self._spellings = Spellings.of(document.products)
        self._spellings.add_stored(self._stored)
        self._customer_ids: list[str] = []
        self._checked: list[_Checked] = []

    def add_products(self, export: Export, is_partial: bool = False) -> None:
        table, given = self._rows(export.table, self._product_column(), "product")
        if len(given) > MAX_CATALOGUE:
            raise NeedrateError(
                f"{table.source} has over {MAX_CATALOGUE:,} products; split the shop"
            )
        known = list(self._spellings)
        respelled = dict(match_ids(given, known)[1])
        self._note(table, "products that are stored in another spelling", list(respelled))
        ids = [respelled.get(name, name) for name in given]
        new = [name for name in ids if name not in self._catalogue.lookup]
        self._note(table, "products that the model was not trained on", new)
        facts = {
            product: export.attributes(values | {IN_TABLE: True})
            for product, values in zip(ids, self._read(table, ids, of_products=True), strict=True)
        }
        lacking = [] if is_partial else [product for product in known if product not in facts]
        facts |= {
            product: export.attributes({IN_TABLE: False})
            for product in lacking
            if self._may_withdraw(product, export)
        }
        self._check_sale(table, known, lacking, facts)
        for product in ids:
            self._spellings.add(product)
        part: Part = "some products" if is_partial else "products"
        self._checked.append(_Checked(part, "products", len(facts), iter(facts.items()), export))

    def _may_withdraw(self, product: str, export: Export) -> bool:
        """A table may be older than the update that added a product."""
        if (record := self._stored.get(product)) is None:
            return True
        if is_withdrawn(record):
            return False
        facts = list(record.facts())
        if product in self._catalogue.lookup or any(fact.is_loaded for fact in facts):
            return True
        return export.is_dated and all(fact.time < export.time_ms for fact in facts)

    def _check_sale(
        self, table: Table, known: list[str], lacking: list[str], facts: Mapping[str, list[Fact]]
    ) -> None:
        def is_on_sale(product: str, more: Sequence[Fact] = ()) -> bool:
            record = self._stored.get(product) or Record()
            return listing_of(
                settled([*record.changes(), *more], revives=True)[0] if more else record
            ).available

        trained = self._document.products
        off_sale = set(trained.off_sale if trained else ()) - self._stored.keys()
        before = [product for product in known if product not in off_sale and is_on_sale(product)]
        going = {product for product in before if not is_on_sale(product, facts.get(product, ()))}
        if 2 * len(going) > len(before) and not self._force:
            raise NeedrateError(
                f"{table.source} would take {len(going):,} of {len(before):,} products off sale,"
                f' such as "{min(going)[:100]}"; check that the export is whole. If it has only'
                " the products that changed, add --partial; if it is right, add --force"
            )
        missed = [product for product in lacking if is_on_sale(product)]
        self._note(table, "products that it lacks go off sale", [p for p in missed if p in going])
        staying = [product for product in missed if product not in going]
        self._note(table, "products that it lacks stay on sale, as updates may be newer", staying)

    def add_customers(self, export: Export) -> None:
        table, ids = self._rows(export.table, self._customer, "customer")
        read, self._customer_ids = self._read(table, ids, of_products=False), ids
        records = zip(ids, map(export.attributes, read), strict=True)
        self._checked.append(_Checked("customers", "customers", len(ids), records, export))

    def add_ratings(self, export: Export) -> None:
        """Or orders, or views. After the other two, whose spellings of ids it takes."""
        table, document = export.table, self._document
        product = self._id_column(table, self._product_column(), "product")
        orders, products = self._orders_in(table), Ids.of(table.columns[product])
        customers = _on_every_line(self._customers_in(table), orders)
        roles = document.log_columns.model_dump(exclude={"order"})
        log = LogRows.of(table, **roles, customer=self._customer, rating=document.ratings.column)
        self._say_all(table, [*table.notes, *log.notes])
        is_action, is_guest = log.kinds != LEFT_OUT, customers.rows == UNKNOWN
        is_named = is_action & ~is_guest & (products.rows != UNKNOWN)
        levels = self._levels(table, is_named)
        known, on_charges = list(self._spellings), list[str]()
        is_rated = levels != UNKNOWN
        is_charge = charge_rows(table, product, products, log.kinds, is_rated, known, on_charges)
        self._say_all(table, on_charges)
        is_action, is_named = is_action & ~is_charge, is_named & ~is_charge
        self._note_spellings(table, [products.ids[at] for at in np.unique(products.rows[is_named])])
        is_unrated = is_named & (levels == UNKNOWN) & (log.kinds == PURCHASE)
        for rows, what in (
            (is_action & is_guest, "no customer are guests', and are left out"),
            (is_action & ~is_guest & ~is_named, "no product are left out"),
            (is_unrated & bool(document.ratings.column), "no rating are stored as purchases"),
        ):
            if rows.any():
                self._say(f"{table.source}: rows with {what}: {int(rows.sum()):,}")
        if not len(kept := np.flatnonzero(is_named & (levels != UNSEEN))):
            wanted = f", and one of the ratings {', '.join(document.ratings.labels)}"
            raise NeedrateError(
                f"{table.source} has no row with a customer and a product"
                + wanted * bool(document.ratings.column)
            )
        kept = kept[np.argsort(customers.rows[kept], kind="stable")]
        groups = np.split(kept, np.flatnonzero(np.diff(customers.rows[kept])) + 1)
        seconds, ratings = self._seconds(table), dict(enumerate(document.ratings.labels))
        # Nothing is later than its export, whatever time zone its time was in.
        times = np.rint(1000 * seconds).clip(0, export.time_ms).astype(np.intp)
        order_ids = [*orders.ids, ""]
        owners = np.where(is_named, customers.rows, UNKNOWN)
        attributes = self._attributes_in(export, owners, orders.rows, seconds)

        def record(rows: Integers) -> tuple[str, list[Fact]]:
            customer = customers.ids[customers.rows[rows[0]]]
            columns = rows, products.rows[rows], log.kinds[rows], times[rows], seconds[rows]
            facts, seen = list[Fact](), Counter[tuple[int, int, float]]()
            for row, product, kind, time, stated, level, order in zip(
                *(column.tolist() for column in (*columns, levels[rows], orders.rows[rows])),
                strict=True,
            ):
                done = Interaction(customer, products.ids[product], KINDS[kind], time, row)
                done.rating, done.order = ratings.get(level), order_ids[order]
                # A later export has the same rows in other places.
                seen[alike := (product, kind, stated)] += 1
                facts += facts_of(done, export.source, f"{stated}:{seen[alike]}")
            if log.kinds[rows].max() >= PURCHASE:  # An attribute would make a visitor a customer.
                facts += attributes[customers.rows[rows[0]]]
            return customer, facts

        what = f"histories, of {len(kept):,} rows"
        self._checked.append(_Checked("ratings", what, len(groups), map(record, groups), export))

    def _attributes_in(
        self, export: Export, customers: Integers, orders: Integers, seconds: Floats
    ) -> Mapping[int, list[Fact]]:
        """By customer, from the model's columns that stay the same for one."""
        table, facts = export.table, defaultdict[int, list[Fact]](list)
        reader = AttributeReader(self._document, of_products=False)
        # Loading a table again must change nothing, so the time of loading won't do.
        times = np.where(np.isfinite(seconds) | export.is_dated, 1000 * seconds, 0)
        times = np.rint(times).clip(0, export.time_ms).astype(np.intp)
        for name, cells in table.columns.items():
            if reader.name_of(name) not in reader.columns:
                continue
            if (rows := latest_rows(cells, customers, orders, seconds)) is None:
                self._say(f'{table.source}: "{name}" varies for a customer, so it is not stored')
                continue
            self._say(
                f'{table.source}: "{name}" is stored for those who bought, by its latest cell'
            )
            for row in rows.tolist():
                facts[customers[row]] += [
                    Fact(int(times[row]), IN_ROWS, "attribute", *named, export.source)
                    for named in reader.read({name: cells[row]}).items()
                ]
        return facts

    def _levels(self, table: Table, is_named: Flags) -> Integers:
        """Each row's place on the scale: UNKNOWN if it has no rating, and UNSEEN if it is off."""
        scale = self._document.ratings
        if not (column := scale.column and Names(table.columns).find(scale.column)):
            if scale.column:
                self._say(f'{table.source} has no column "{scale.column}", so no row has a rating')
            return np.full(len(table), UNKNOWN)
        cells = plain_ratings(table.columns[column], scale.labels)
        levels = Lookup(scale.labels).codes(cells)
        levels[[row for row in np.flatnonzero(levels == UNSEEN) if is_null(cells[row])]] = UNKNOWN
        off_scale = [cells[row] for row in np.flatnonzero(is_named & (levels == UNSEEN))]
        sign = sign_of_another_scale(scale.labels, scale.base_rates, levels[levels >= 0], off_scale)
        if sign and not self._force:
            raise NeedrateError(
                f'{table.source}, column "{scale.column}": {sign}, so these seem to be on another'
                f" scale than the model's {', '.join(scale.labels)}; convert them, or train on"
                " them. If the scale is the same, add --force"
            )
        self._note(table, "rows off the model's scale are left out", off_scale)
        return levels

    def write(self) -> None:
        self._completeness.note()
        for checked in self._checked:
            counts, done = Counter[str](), 0
            while some := dict(islice(checked.records, _RECORDS_AT_ONCE)):
                if checked.what == "products":
                    counts += self._products.add(some)
                else:
                    counts += self._customers.add(some, self._spellings.respelled)
                if (done := done + len(some)) % _PROGRESS_EVERY == 0 and done < checked.count:
                    self._say(f"  {done:,} of {checked.count:,} {checked.what}")
            self._report(checked, counts)
        parts = {checked.part for checked in self._checked}
        if "products" in parts:
            parts.add("some products")
        dates = {
            DATES[checked.part]: checked.export.time_ms
            for checked in self._checked
            if checked.export.is_dated and checked.part in DATES
        }
        self._completeness.note(has=dates)
        self._completeness.note_loaded(*parts)

    def _report(self, checked: _Checked, counts: Counter[str]) -> None:
        export = checked.export
        time = datetime.fromtimestamp(export.time_ms / 1000, UTC)
        as_of = f", as of {time:%F %T} UTC" * export.is_dated
        self._say(
            f"Loaded {checked.count:,} {checked.what}{as_of}; {counts['changed']:,} of them changed"
        )
        remarks = {
            "left_alone": "streamed or later values that were left alone"
            if export.is_dated
            else "streamed values that were left alone, as only --as-of can replace them",
            "voided": "products that an update deleted, and that were left alone"
            if checked.what == "products"
            else "customers whose rows are left out, as they were forgotten",
            "over_the_cap": "the oldest entries past a customer's cap went",
            "visitors": "visitors, who browsed once and are kept only briefly",
            "visitors_dropped": "visitors dropped past --max-visitors",
        }
        for name, remark in remarks.items():
            if counts[name]:
                self._say(f"  {remark}: {counts[name]:,}")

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

    def _read(self, table: Table, ids: Sequence[str], of_products: bool) -> list[dict[str, object]]:
        reader = AttributeReader(self._document, of_products)
        rows = zip(*table.columns.values(), strict=True)
        read = []
        for name, cells in zip(ids, rows, strict=True):
            try:
                read.append(reader.read(dict(zip(table.columns, cells, strict=True))))
            except BadAttribute as error:
                raise NeedrateError(f'{table.source}, in the row of "{name}": {error}') from None
        if absent := sorted(reader.columns.difference(map(reader.name_of, table.columns))):
            self._say(f"{table.source}: lacks the model's columns {', '.join(absent)}")
        if reader.unclear:
            self._say(
                f"{table.source}: words for stock that are not understood: {reader.unclear:,}"
            )
        if reader.too_long:
            self._say(
                f"{table.source}: cells of over {LONGEST_VALUE:,} characters are stored as unknown:"
                f" {reader.too_long:,}"
            )
        return read

    def _customers_in(self, table: Table) -> Ids:
        given = Ids.of(table.columns[self._id_column(table, self._customer, "customer")])
        respelled = dict(match_ids(given.ids, self._customer_ids)[1])
        self._note(table, "customers that are stored in another table's spelling", list(respelled))
        return Ids([respelled.get(name, name) for name in given.ids], given.rows)

    def _note_spellings(self, table: Table, products: Sequence[str]) -> None:
        found = {product: self._spellings.find(product) for product in products}
        respelled = [product for product, known in found.items() if known not in (None, product)]
        self._note(table, "products that are stored in another spelling", respelled)
        self._note(table, "products that are new", [name for name in found if not found[name]])

    def _orders_in(self, table: Table) -> Ids:
        trained_on = self._document.log_columns.order
        column = trained_on and Names(table.columns).find(trained_on)
        return Ids.of_column(table, column and self._id_column(table, column, "order"))

    def _seconds(self, table: Table) -> Floats:
        """The rows of a table that has no times are as late as can be."""
        trained_on = self._document.time_column
        if not (column := trained_on and Names(table.columns).find(trained_on)):
            return np.full(len(table), np.inf)
        if undated := int(np.isinf(times := times_of(table, column)).sum()):
            self._say(f"{table.source}: rows with no time count as the oldest: {undated:,}")
        return times

    def _note(self, table: Table, what: str, examples: Sequence[str]) -> None:
        if examples:
            self._say(f'{table.source}: {what}, such as "{examples[0][:100]}": {len(examples):,}')

    def _say_all(self, table: Table, notes: Sequence[str]) -> None:
        for note in notes:
            self._say(f"{table.source}: {note.removeprefix(f'{table.source}: ')}")


def _on_every_line(customers: Ids, orders: Ids) -> Ids:
    """Some exports name the customer only on an order's first line."""
    has_both = (customers.rows != UNKNOWN) & (orders.rows != UNKNOWN)
    buyers = np.full(len(orders.ids) + 1, UNKNOWN)
    buyers[orders.rows[has_both]] = customers.rows[has_both]
    buyers[orders.rows[has_both & (buyers[orders.rows] != customers.rows)]] = UNKNOWN
    rows = np.where(customers.rows == UNKNOWN, buyers[orders.rows], customers.rows)
    return Ids(customers.ids, rows)
