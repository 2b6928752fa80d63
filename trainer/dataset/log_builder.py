"""Makes a `Log` of a table's rows: who did what, in which order, and with what profile."""

import zlib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from needrate.common.arrays import Flags, Integers
from needrate.common.lookup import UNKNOWN
from needrate.common.values import Names
from needrate.models.attributes import Attribute
from needrate.tables.numbering import Ids

from .lines import Lines
from .log import Log
from .sources import Sources

_MOST_KEYS = 1 << 62


def log_of(lines: Lines, customers: Ids, products: Integers) -> tuple[Log, list[str | None]]:
    """Of the rows that have a product, as yet without profiles. And each customer's id, which is
    None for a guest.
    """
    rows, orders = _listed(products), lines.orders
    keys, order_numbers = owners_of(customers, orders, rows)
    named, ordered = len(customers.ids), len(customers.ids) + len(orders.ids)
    is_used = np.bincount(keys) > 0
    used = np.flatnonzero(is_used)
    ids = [customers.ids[at] for at in used[used < named].tolist()]
    guests = [orders.ids[at - named] for at in used[(used >= named) & (used < ordered)].tolist()]
    log = Log(
        customers=(is_used.cumsum() - 1).astype(np.int32)[keys],
        products=products[rows].astype(np.int32),
        kinds=lines.kinds[rows],
        orders=order_numbers.astype(np.int32),
        ratings=lines.ratings[rows],
        times=None if lines.times is None else lines.times[rows],
        profiles=np.zeros(len(keys), np.int32),
        levels=np.zeros((1, 0), np.int16),
        draws=np.append(_draws([*ids, *guests]), mixed(used[used >= ordered] - ordered)),
        is_guest=used >= named,
    )
    return log, [*ids, *[None] * (len(used) - len(ids))]


def owners_of(
    customers: Ids, orders: Ids, rows: Integers | Flags | slice
) -> tuple[Integers, Integers]:
    """For each of the `rows`, a number for who did it, and one for its order.

    A guest's number comes after the customers': one for their order, or else one for the row.
    """
    who, numbers = _with_orders_settled(customers.rows[rows], orders.rows[rows], len(orders.ids))
    owners = np.where(who == UNKNOWN, len(customers.ids) + orders.rows[rows], who)
    alone = np.flatnonzero((who == UNKNOWN) & (numbers == UNKNOWN))
    owners[alone] = len(customers.ids) + len(orders.ids) + np.arange(len(alone))
    return owners, numbers


def _listed(products: Integers) -> Integers | slice:
    """A slice spares a long log's columns a copy."""
    is_listed = products != UNKNOWN
    return slice(None) if is_listed.all() else np.flatnonzero(is_listed)


def _with_orders_settled(who: Integers, orders: Integers, count: int) -> tuple[Integers, Integers]:
    """Some exports name the customer only on an order's first line, and some number each
    customer's orders from 1.
    """
    has_both = (who != UNKNOWN) & (orders != UNKNOWN)
    buyers = np.full(count + 1, UNKNOWN)
    buyers[orders[has_both]] = who[has_both]
    is_shared = has_both & (buyers[orders] != who)
    buyers[orders[is_shared]] = UNKNOWN
    who = np.where(who == UNKNOWN, buyers[orders], who)
    if is_shared.any():
        numbers = np.unique((who + 1) * (count + 1) + orders + 1, return_inverse=True)[1]
        orders = np.where(orders == UNKNOWN, UNKNOWN, numbers)
    return who, orders


def _draws(ids: Sequence[str]) -> NDArray[np.uint32]:
    return mixed(np.array([zlib.crc32(name.encode(errors="replace")) for name in ids], np.intp))


def mixed(numbers: Integers) -> NDArray[np.uint32]:
    """A hash of each, by the last steps of SplitMix64."""
    bits = numbers.astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
        bits = (bits ^ bits >> np.uint64(shift)) * np.uint64(factor)
    return (bits >> np.uint64(32)).astype(np.uint32)


def with_profiles(
    log: Log,
    sources: Sources,
    products: Integers,
    by_column: Mapping[str, Sequence[Attribute]],
    of_products: Collection[str],
) -> Log:
    """`products` are as `log_of` had them. The columns `of_products` are no part of a profile."""
    rows, find = _listed(products), Names(by_column).find
    columns = {find(name): column for name, column in sources.columns.items()}
    keys, span, read = np.zeros(len(log), np.intp), 1, {}
    for name in filter(columns.__contains__, by_column):
        if name not in of_products:
            levels, positions = columns[name].distinct_levels(by_column[name])
            levels, merged = np.unique(levels, axis=1, return_inverse=True)
            read[name] = levels, (codes := merged.astype(np.int32).ravel()[positions[rows]])
            if span * levels.shape[1] > _MOST_KEYS:
                keys, span = np.unique(keys, return_inverse=True)[1], len(log)
            keys, span = keys * levels.shape[1] + codes, span * levels.shape[1]
    distinct = np.unique(keys)
    profiles = distinct.searchsorted(keys).astype(np.int32)
    examples = np.zeros(len(distinct), np.intp)
    examples[profiles] = np.arange(len(log))
    parts = [
        read[name][0][:, read[name][1][examples]]
        if name in read
        else np.full((len(attributes), len(distinct)), UNKNOWN)
        for name, attributes in by_column.items()
    ]
    return replace(log, profiles=profiles, levels=np.concatenate(parts).T.astype(np.int16))
