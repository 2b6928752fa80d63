"""Reads a shop's tables together, so that each has the columns that the options name."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from needrate.common.errors import NeedrateError
from needrate.common.kinds import Meaning
from needrate.common.values import NULLS, Names, bare, fold, to_text
from needrate.tables.amounts import amounts_of, currencies_in
from needrate.tables.decimal_marks import Mark
from needrate.tables.numbering import Ids
from needrate.tables.table import Table

from . import orders, variants
from .finding import Products, with_former_products, with_products_found, with_twins_merged
from .guests import without_guest_id
from .nesting import with_lines, with_variants
from .platforms import range_of
from .roles import TITLE, columns_for, first_named, likeliest, named

_ANY_ID = "id|entityid|handle|urlhandle|sku|code"
_SHARED = 0.3
"""Two columns have the same ids if they share this much of the shorter."""


@dataclass(frozen=True)
class Exports:
    roles: Mapping[str, str]
    """By option, such as "customer", the column that it names."""
    others: Collection[str] = ()
    """The columns that other options name, or that a model reads."""
    kind_means: Mapping[str, Meaning] = field(default_factory=dict)
    keeps_variants: bool = False
    trained: Products | None = None
    """With a model, no table need have a column under the name that training knew."""
    decimal: Mark | None = None

    @property
    def ids(self) -> list[str]:
        return [self.roles[role] for role in ("product", "customer", "order") if role in self.roles]

    def read(
        self, logs: Sequence[Table], products: Table | None = None, customers: Table | None = None
    ) -> tuple[list[Table], Table | None, Table | None]:
        """`logs` are tables of orders, views or ratings."""
        if "product" not in self.roles:
            return list(logs), products, customers and self._customers(customers, logs)
        logs = [self._unnested(log) for log in logs]
        given = [*logs, *filter(None, (products, customers))]
        is_named = {
            role: bool(self.trained) or any(_column(table, name) for table in given)
            for role, name in self.roles.items()
        }
        known = self.trained or Products()
        is_whole_range = False
        if products:
            products, is_whole_range = self._products(products, logs)
            known = self._listed_in(products)
        elif not self.trained:
            known = Products(list(self._ids_in(logs, "product")))
        if is_named["product"]:
            logs = [self._with_products(log, known) for log in logs]
        if products and is_whole_range:
            products = with_former_products(products, logs, self.roles["product"])
        elif not products:
            logs = with_twins_merged(logs, self.roles["product"], self.trained)
        for role in ("customer", "order", "time", "rating", "kind", "quantity"):
            if is_named.get(role):
                ids = self._customers_to_match(logs, customers) if role == "customer" else set()
                logs = [self._with_role(log, role, ids) for log in logs]
        has_titles = bool(products and first_named(products, TITLE))
        logs = [self._plain(log, has_titles) for log in logs]
        return logs, products, customers and self._customers(customers, logs)

    def _unnested(self, log: Table) -> Table:
        """Unless a row is about one product already. `sku` will do for `line_items.sku`."""
        if not _column(log, self.roles["product"]):
            log = with_lines(log, self.ids, self.decimal)
        for name in self.roles.values():
            inner = [column for column in log.columns if fold(column).endswith(f".{fold(name)}")]
            if inner and not _column(log, name):
                log = log.renamed(min(inner, key=lambda column: column.count(".")), name)
        return log

    def _products(self, table: Table, logs: Sequence[Table]) -> tuple[Table, bool]:
        """And whether it is a platform's."""
        table, name = with_variants(table, self.ids, self.decimal), self.roles["product"]
        table = _with_plain_prices(table)
        wanted = self._ids_in(logs, "product") if not self.trained else set(self.trained.ids)
        in_use = Names(table.columns).find_all(self.others)
        found = range_of(table, in_use)
        likely = [*columns_for(table, "product"), *named(table, _ANY_ID)]
        if found:  # Orders may name products by title alone.
            likely = [*found.id_columns, found.parent_column]
        key = _column(table, name) or _sharing(table, wanted, likely)
        if found:
            key = key if key in likely else likely[0]
            is_apart = self.keeps_variants and any(row.variants for row in found.families)
            if is_apart and key == found.parent_column:
                key = likely[0]
            table = (variants.apart if is_apart else variants.folded)(table, found, key, in_use)
        return _called(table, key, name, "product"), bool(found)

    def _listed_in(self, products: Table) -> Products:
        key, title = _column(products, self.roles["product"]), first_named(products, TITLE)
        ids, titles = (products.columns[name] if name else [] for name in (key, title))
        return Products(ids, titles, products.aliases)

    def _with_products(self, log: Table, known: Products) -> Table:
        name = self.roles["product"]
        if not _column(log, name):
            likely = columns_for(log, "product")
            log = _called(log, _sharing(log, {*known.ids, *known.aliases}, likely), name, "product")
        return with_products_found(log, _column(log, name) or name, known)

    def _with_role(self, log: Table, role: str, ids: Collection[str]) -> Table:
        if _column(log, name := self.roles[role]):
            return log
        taken = Names(log.columns).find_all([*self.roles.values(), *self.others])
        likely = [column for column in columns_for(log, role) if column not in taken]
        return _called(log, _sharing(log, ids, likely) or likeliest(log, role, taken), name, role)

    def _plain(self, log: Table, has_titles: bool) -> Table:
        roles = {role: found for role, name in self.roles.items() if (found := _column(log, name))}
        if "product" not in roles:
            return log
        in_use = [*roles.values(), *Names(log.columns).find_all(self.others)]
        log = orders.with_whole_lines(orders.without_parts(log), roles)
        if "order" in roles or orders.is_of_platform(log):
            log = orders.with_statuses_read(log, roles, self.kind_means, in_use)
        if is_of_platform := orders.is_of_platform(log):
            log = _without_other_events(log, roles)
            unnamed = [likeliest(log, role) for role in ("kind", "time") if role not in self.roles]
            log = orders.without_paperwork(log, [*in_use, *filter(None, unnamed)], has_titles)
        if "customer" in roles:
            log = without_guest_id(log, roles["customer"], roles["product"], is_of_platform)
        return log

    def _customers(self, table: Table, logs: Sequence[Table]) -> Table:
        if not (name := self.roles.get("customer")) or _column(table, name):
            return table
        likely = [*columns_for(table, "customer"), *named(table, _ANY_ID)]
        if ids := self._ids_in(logs, "customer"):
            return _called(table, _sharing(table, ids, likely), name, "customer")
        # With no ids to go by, an address must not be taken for a number.
        alike = [column for column in likely if ("mail" in bare(column)) == ("mail" in bare(name))]
        return _called(table, alike[0] if len(alike) == 1 else None, name, "customer")

    def _customers_to_match(self, logs: Sequence[Table], customers: Table | None) -> set[str]:
        """Empty if every log has the column, which spares a long one the work."""
        if all(_column(log, self.roles["customer"]) for log in logs):
            return set()
        return self._ids_in([*logs, *filter(None, [customers])], "customer")

    def _ids_in(self, tables: Sequence[Table], role: str) -> set[str]:
        name = self.roles[role]
        columns = (table.columns[found] for table in tables if (found := _column(table, name)))
        return set().union(*columns) - {"", *NULLS}


def named_columns(settings: Mapping[str, Any]) -> list[str]:
    """Those that the settings of training name, and that have no role."""
    names = [name for option in ("tags", "ignore", "ask") for name in settings.get(option, ())]
    return [*names, *filter(None, [settings.get("parent")])]


def _column(table: Table, name: str) -> str | None:
    return Names(table.columns).find(name)


def _called(table: Table, column: str | None, name: str, role: str) -> Table:
    if not column or column == _column(table, name):
        return table
    return table.renamed(column, name).changed({}, f'"{column}" is taken for --{role} "{name}"')


def _sharing(table: Table, ids: Collection[str], likely: Sequence[str]) -> str | None:
    """The column that has most of these ids. Numbers prove little, so theirs must be `likely`."""
    counts: dict[str, int] = {}
    for name in dict.fromkeys([*likely, *table.columns]) if ids else ():
        own = set(table.columns.get(name, ())) - {""}
        shared = [cell for cell in own if cell in ids and (name in likely or not cell.isdigit())]
        if shared and len(shared) >= _SHARED * min(len(own), len(ids)):
            counts[name] = len(shared)
    return max(counts, key=counts.__getitem__, default=None)


def _without_other_events(log: Table, roles: orders.Roles) -> Table:
    """GA4's export has every event of a site, under any name."""
    if "kind" not in roles or "rating" in roles:
        return log
    is_named = Ids.of(log.columns[roles["product"]]).rows >= 0
    note = f"events about no product are left out: {(~is_named).sum():,}"
    return log if is_named.all() else log.where(is_named.tolist()).changed({}, note)


def _with_plain_prices(table: Table) -> Table:
    for name in named(table, ".*price"):
        if len(currencies := currencies_in(table.columns[name])) > 1:
            raise NeedrateError(
                f'{table.source}, column "{name}" has prices in {" and ".join(currencies)}, which'
                " can't be compared; export the products in one currency"
            )
        if currencies:
            cells = list(map(to_text, amounts_of(table, name, is_strict=False).tolist()))
            note = f'"{name}": prices in {currencies[0]} are read as numbers'
            table = table.changed({name: cells}, note)
    return table
