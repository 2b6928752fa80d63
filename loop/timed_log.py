"""What `retrain` trains a model with choices on: the export and all that was collected since."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from needrate.common.kinds import KINDS
from needrate.common.values import Names, as_number, to_text
from needrate.models.document import Document
from needrate.tables.log_rows import LogRows
from needrate.tables.table import ORIGIN, Table
from needrate.tables.times import times_of
from needrate.trainer.dataset.sources import Tables
from needrate.trainer.evaluation.exam import TimedLog

from .archive import ACTIVITY, CUSTOMER, PROFILE, TIME, Archived, time_ms
from .rows import Row, time_text

_DAY = 86_400
"""An export's times may be in any zone, or be whole days."""


class _Line(NamedTuple):
    time: float
    customer: str
    product: str
    kind: int
    order: str
    rating: str


def timed_log(live: Document, tables: Tables, archived: Archived) -> tuple[TimedLog, int]:
    """And how many collected rows the export has too. Its row then stays, as it may say more."""
    exported, lines = _exported(live, tables.ratings)
    collected = list(_collected(live, archived))
    first = min((line.time for line, _ in collected), default=np.inf)
    orders_collected = {line.order for line, _ in collected} - {""}
    unmatched = defaultdict[tuple[str, int, bool], list[int]](list)
    for row, line in enumerate(lines):
        if line.order in orders_collected or not -np.inf < line.time < first - _DAY:
            for who in filter(None, (line.customer, line.order and f"#{line.order}")):
                unmatched[f"{who}\0{line.product}", line.kind, bool(line.rating)].append(row)
    matched, added = set[int](), list[Row]()
    for line, cells in collected:
        keys = (
            (f"{who}\0{line.product}", line.kind, bool(line.rating))
            for who in (f"#{line.order}", line.customer)
        )
        alike = (
            row for key in keys for row in reversed(unmatched.get(key, [])) if row not in matched
        )
        if (same := next((row for row in alike if _may_be_one(lines[row], line)), None)) is None:
            lines.append(line)
            added.append(cells)
        else:
            matched.add(same)
            # With neither a time nor an order, it may as well be an old purchase of the same.
            if lines[same].time > -np.inf or lines[same].order == line.order != "":
                lines[same] = lines[same]._replace(time=line.time, customer=line.customer)
    whole = Table.stack([exported, Table.from_dicts("collected", added)]) if added else exported
    time = Names(exported.columns).find(live.time_column or "") or live.time_column or TIME
    if time not in exported.columns:  # What was collected has times, even if the export has none.
        dates = [
            "" if line.time == -np.inf else time_text(round(line.time * 1000)) for line in lines
        ]
        whole = whole.changed({time: dates})
    # A table with no times may be sorted by anything, such as the product.
    order = np.random.default_rng(0).permutation(len(lines))
    order = order[np.argsort(np.array([line.time for line in lines])[order], kind="stable")]
    times, customers, products, kinds, orders, ratings = map(
        list, zip(*(lines[at] for at in order), strict=True)
    )
    whole = replace(whole.take(order.tolist()), notes=())
    customers = [name or order for name, order in zip(customers, orders, strict=True)]
    columns = customers, products, np.array(kinds), orders, ratings, np.array(times)
    return TimedLog(replace(tables, ratings=whole), time, *columns), len(matched)


def _may_be_one(exported: _Line, collected: _Line) -> bool:
    if exported.order and exported.order == collected.order:  # Some number each customer's from 1.
        return (
            exported.customer in ("", collected.customer)
            or abs(exported.time - collected.time) <= _DAY
        )
    if exported.time == -np.inf:
        return not (exported.order and collected.order)
    return abs(exported.time - collected.time) <= _DAY


def _exported(live: Document, table: Table) -> tuple[Table, list[_Line]]:
    """With each row's origin, which may be what tells its kind."""
    assert live.products
    find, log = Names(table.columns).find, live.log_columns

    def cells(name: str | None) -> list[str]:
        return table.columns[found] if name and (found := find(name)) else [""] * len(table)

    roles = log.model_dump(exclude={"order"})
    roles |= {"customer": live.customer_column, "rating": live.ratings.column}
    kinds = LogRows.of(table, **roles).kinds.tolist()
    time = find(live.time_column or "")
    times = times_of(table, time).tolist() if time else [-np.inf] * len(table)
    ids = cells(live.customer_column), table.columns[table.name_of(live.products.column)]
    lines = list(map(_Line, times, *ids, kinds, cells(log.order), cells(live.ratings.column)))
    return replace(table, columns={ORIGIN: [table.source] * len(table)} | table.columns), lines


def _collected(live: Document, archived: Archived) -> Iterator[tuple[_Line, Row]]:
    """As rows of the model's own tables. A table named for a kind needs no column for it."""
    assert live.products
    log, product, rating = live.log_columns, live.products.column, live.ratings.column
    columns, aliases = {*live.attributes_by_column, product, rating}, live.products.by_alias
    rated = (row for row in archived.ratings if row.get(rating) in live.ratings.labels)
    rows = [(row, "purchase", "", {n: c for n, c in row.items() if n in columns}) for row in rated]
    for row in archived.activity:
        cells = {
            name.removeprefix(PROFILE): cell
            for name, cell in row.items()
            if name.startswith(PROFILE)
        }
        cells = {name: cell for name, cell in cells.items() if name in columns}
        cells[product], value = row.get(ACTIVITY.product, ""), as_number(row.get(ACTIVITY.value))
        cells[log.value or ""] = to_text(abs(value)) if value and not np.isnan(value) else ""
        kind = row.get(ACTIVITY.kind) or ("return" if value < 0 else "purchase")
        rows.append((row, kind, row.get(ACTIVITY.order, ""), cells))
    for row, kind, order, cells in rows:
        if log.order and kind == "purchase" and not cells.get(rating):
            order = order or row.get(ACTIVITY.event_id) or f"{row[CUSTOMER]} {row[TIME]}"
        cells |= {live.customer_column or "": row[CUSTOMER], live.time_column or "": row[TIME]}
        cells |= {log.order or "": order, ORIGIN: f"collected {kind}s"}
        cells.pop("", None)
        if meant := aliases.get(cells.get(product, "")):
            cells[product] = meant
        if cells.get(product) and (live.customer_column or order):
            line = time_ms(row) / 1000, row[CUSTOMER], cells[product], KINDS.index(kind), order
            yield _Line(*line, cells.get(rating, "")), cells
