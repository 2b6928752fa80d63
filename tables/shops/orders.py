"""What exports of orders leave to the reader: blank later lines, statuses and paperwork."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np

from needrate.common.kinds import Meaning, meaning_of
from needrate.common.lookup import UNKNOWN
from needrate.common.values import as_numbers, bare
from needrate.tables.numbering import Ids
from needrate.tables.table import KIND, Table

from .roles import first_named, likeliest, line_title, named

Roles = Mapping[str, str]
"""By option, the table's column."""

_PLATFORMS_COLUMNS = (
    "lineitemquantity|(display)?financialstatus",  # Shopify
    "orderkey|paymentmethodtitle|billingfirstname|firstnamebilling",  # WooCommerce
    "incrementid|(items)?qtyordered",  # Magento
    "userpseudoid",  # GA4
)
_CONTEXT = "billing(address)?country(code|id)?|countrycodebilling|geocountry|devicecategory"
_OF_PRODUCTS = "(lineitems|items)?(item)?(vendor|brand|category)"
_STATUS = "(display)?financialstatus", "(order|post)?status", "state"
_NO_SALE = "cancelled canceled failed voided expired draft checkoutdraft autodraft trash fraud"
_SALE = """paid authorized pending pendingpayment partiallypaid partiallyrefunded unpaid due new
    complete completed processing onhold holded paymentreview closed shipped delivered fulfilled"""
_STATUSES: dict[str, Meaning] = {
    **dict.fromkeys(_NO_SALE.split(), "ignore"),
    **dict.fromkeys(_SALE.split(), "purchase"),
    "refunded": "return",
}
_KINDS = {"ignore": [], "purchase": ["purchase"], "return": ["purchase", "return"]}
_MOST_LISTED = 6


def is_of_platform(table: Table) -> bool:
    return bool(named(table, *_PLATFORMS_COLUMNS))


def with_whole_lines(table: Table, roles: Roles) -> Table:
    """An order's later lines get the cells that only its first line has."""
    time = roles.get("time") or likeliest(table, "time")
    shared = [roles.get("customer"), roles.get("kind"), time, first_named(table, *_STATUS)]
    shared += named(table, "cancell?edat", _CONTEXT)
    if not (order := roles.get("order") or (is_of_platform(table) and likeliest(table, "order"))):
        return table
    if time and "" in table.columns[order] and "" in table.columns[time]:
        table = _with_orders_continued(
            table, order, [*filter(None, [*shared, roles.get("rating")])]
        )
    gapped = [name for name in dict.fromkeys(shared) if name and "" in table.columns[name]]
    if not gapped:
        return table
    orders = Ids.of(table.columns[order]).rows
    is_first = (np.diff(orders, prepend=UNKNOWN) != 0) | (orders == UNKNOWN)
    firsts = np.maximum.accumulate(np.where(is_first, np.arange(len(orders)), 0))
    columns = dict(table.columns)
    for name in gapped:
        cells = table.columns[name]
        is_filled = np.fromiter(map(bool, cells), bool, len(cells))
        if len(rows := np.flatnonzero(~is_filled & is_filled[firsts])):
            columns[name] = cells = cells.copy()
            for row, first in zip(rows.tolist(), firsts[rows].tolist(), strict=True):
                cells[row] = cells[first]
    return replace(table, columns=columns)


def _with_orders_continued(table: Table, order: str, shared: list[str]) -> Table:
    """Some leave even the order's number blank."""
    orders, count = table.columns[order].copy(), 0
    for row, cells in enumerate(zip(orders, *map(table.columns.__getitem__, shared), strict=True)):
        if row and orders[row - 1] and not any(cells):
            orders[row], count = orders[row - 1], count + 1
    note = f"rows with no order, customer or time are lines of the order above them: {count:,}"
    return table.changed({order: orders}, note) if count else table


def without_parts(table: Table) -> Table:
    """Magento has a line for what was bought, and another for the variant or each part in it."""
    if not (name := first_named(table, "(items)?parentitemid")):
        return table
    is_whole = Ids.of(table.columns[name]).rows == UNKNOWN
    note = f"lines that are part of another line are left out: {(~is_whole).sum():,}"
    return table if is_whole.all() else table.where(is_whole.tolist()).changed({}, note)


def with_statuses_read(
    table: Table, roles: Roles, means: Mapping[str, Meaning], in_use: Collection[str]
) -> Table:
    """An order that fell through is left out, and a refunded one is a purchase and a return."""
    kind = roles.get("kind")
    status, meanings = _statuses(table, means, set(in_use) - {kind})
    if not (status or is_of_platform(table)) or kind not in (None, status):
        return table
    fates: list[str | None] = [
        *map(meanings.get, table.columns.get(status or "", [""] * len(table)))
    ]
    if cancelled := first_named(table, "cancell?edat"):
        for row in np.flatnonzero(Ids.of(table.columns[cancelled]).rows != UNKNOWN).tolist():
            fates[row] = "ignore"
    if test := first_named(table, "test"):
        fates = [
            "ignore" if cell == "true" else fate
            for cell, fate in zip(table.columns[test], fates, strict=True)
        ]
    if refunded := first_named(table, "(items)?qtyrefunded"):
        for row in np.flatnonzero(as_numbers(table.columns[refunded]) > 0).tolist():
            fates[row] = "return"
    counts, rows, kinds = Counter(fates), list[int](), list[str]()
    if not (kind or counts["ignore"] or counts["return"]):
        return table
    if quantity := roles.get("quantity"):  # It may be net of refunds, and so 0.
        pairs = zip(table.columns[quantity], fates, strict=True)
        table = table.changed(
            {quantity: ["" if fate == "return" else cell for cell, fate in pairs]}
        )
    for row, fate in enumerate(fates):
        words = _KINDS[fate] if fate else [table.columns[kind][row] if kind else ""]
        rows += [row] * len(words)
        kinds += words
    notes = {
        "ignore": "lines of orders that were cancelled, failed or tests are left out",
        "return": "lines that were refunded count as bought and returned",
    }
    said = (f"{note}: {counts[fate]:,}" for fate, note in notes.items() if counts[fate])
    return table.take(rows).changed({kind or KIND: kinds}, *said)


def _statuses(
    table: Table, means: Mapping[str, Meaning], in_use: Collection[str | None]
) -> tuple[str | None, dict[str, Meaning]]:
    """The column, and what its words mean. The shop's own `means` are left for --kind."""
    for name in named(table, *_STATUS):
        words = set(table.columns[name]) if name not in in_use else ()
        meanings = {
            word: meaning
            for word in words
            if (meaning := _STATUSES.get(bare(word.removeprefix("wc-"))))
            and meaning_of(word, means) == meaning_of(word)
        }
        if meanings:
            return name, meanings
    return None, {}


def without_paperwork(table: Table, in_use: Collection[str], has_titles: bool) -> Table:
    """Addresses, totals and payments are known only after an order, and many are personal."""
    title = line_title(table)
    if title and title not in in_use and not has_titles and "title" not in table.columns:
        table, in_use = table.renamed(title, "title"), [*in_use, "title"]
    kept = {KIND, *in_use, *named(table, _CONTEXT), *named(table, _OF_PRODUCTS) * (not has_titles)}
    if not (unused := [name for name in table.columns if name not in kept]):
        return table
    listed = ", ".join(f'"{name}"' for name in unused[:_MOST_LISTED])
    more = f" and {len(unused) - _MOST_LISTED} more" * (len(unused) > _MOST_LISTED)
    notes = [note for note in table.notes if not note.startswith('"') or _is_on(note, kept)]
    note = f"a platform's bookkeeping is left out, unless an option names it: {listed}{more}"
    return replace(table.without(unused), notes=(*notes, note))


def _is_on(note: str, columns: Collection[str]) -> bool:
    return note.startswith(tuple(f'"{name}"' for name in columns))
