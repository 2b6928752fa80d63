"""Reads what each row of a table of orders or views says that a customer did."""

import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import PurePath
from typing import Self

import numpy as np
from numpy.typing import NDArray

from needrate.common.arrays import Flags, Floats
from needrate.common.errors import NeedrateError
from needrate.common.kinds import KINDS, PURCHASE, RETURN, Meaning, meaning_of
from needrate.common.lookup import UNKNOWN
from needrate.common.values import Names

from .amounts import amounts_of
from .numbering import Ids
from .table import KIND, ORIGIN, Table

LEFT_OUT = -1

_MOST_LISTED = 8


@dataclass(frozen=True)
class LogRows:
    kinds: NDArray[np.int8]
    """Positions in KINDS, or LEFT_OUT. The notes count those."""
    values: Floats | None
    """Each line's total, without its sign, or NaN. None with no column of values or prices."""
    prices: Floats | None
    """Of one unit, or NaN. None with no column of prices."""
    notes: list[str]

    @classmethod
    def of(
        cls,
        table: Table,
        *,
        kind: str | None = None,
        kind_means: Mapping[str, Meaning] | None = None,
        quantity: str | None = None,
        value: str | None = None,
        price: str | None = None,
        customer: str | None = None,
        rating: str | None = None,
    ) -> Self:
        """The names are those of columns. One that the table lacks counts as empty."""
        find, notes = Names(table.columns).find, list[str]()
        kind, quantity, value, price, customer, rating = (
            name and find(name) for name in (kind, quantity, value, price, customer, rating)
        )
        is_rated = _is_filled(table, rating)
        kinds = _named_kinds(table, kind, kind_means or {}, is_rated, notes)
        quantities, values, prices = (
            amounts_of(table, name) if name else None for name in (quantity, value, price)
        )
        if prices is not None:
            values = prices if quantities is None else prices * np.nan_to_num(quantities, nan=1)

        def mark(rows: Flags, new_kind: int, what: str) -> None:
            if count := int(rows.sum()):
                kinds[rows] = new_kind
                notes.append(f"{what}: {count:,}")

        is_sale = ((kinds == PURCHASE) | (kinds == RETURN)) & ~is_rated
        if quantities is not None:
            mark(is_sale & (quantities == 0), LEFT_OUT, "rows with a quantity of 0 are left out")
        if values is not None and (is_free := is_sale & (values == 0)).sum() < is_sale.sum() / 2:
            mark(
                is_free & (kinds != LEFT_OUT) & ~_is_filled(table, customer),
                LEFT_OUT,
                "rows with no customer that cost 0, such as stock adjustments, are left out",
            )
        for name, amounts in (quantity, quantities), (price or value, values):
            if amounts is not None:
                is_negative = (kinds == PURCHASE) & (amounts < 0)
                mark(is_negative, RETURN, f'rows with a negative "{name}" are returns')
        return cls(kinds, None if values is None else np.abs(values), prices, notes)


def unused_words(table: Table, kind: str | None, means: Mapping[str, Meaning]) -> list[str]:
    """Those of `means` that change nothing here, as a misspelled one would."""
    words = set(table.columns[kind]) if kind and means else ()
    sources = set(table.columns.get(ORIGIN, [table.source])) if means else ()

    def is_used(given: str) -> bool:
        # Any two meanings will do, to see whether the answer follows them.
        first, second = ({given: meaning} for meaning in KINDS[:2])
        return any(meaning_of(word, first) != meaning_of(word, second) for word in words) or any(
            _meaning_of_table(name, first) != _meaning_of_table(name, second) for name in sources
        )

    return [given for given in means if not is_used(given)]


def _is_filled(table: Table, column: str | None) -> Flags:
    return Ids.of(table.columns[column]).rows != UNKNOWN if column else np.zeros(len(table), bool)


def _named_kinds(
    table: Table,
    column: str | None,
    means: Mapping[str, Meaning],
    is_rated: Flags,
    notes: list[str],
) -> NDArray[np.int8]:
    """By a row's own word, or else by the name of its table. A review is a purchase."""
    kinds, is_open = np.full(len(table), PURCHASE, np.int8), ~is_rated
    if column:
        words = Ids.of(table.columns[column])
        kinds = _kinds_of_words(words, means, f'{table.source}, column "{column}"', notes)
        is_open &= words.rows == UNKNOWN
    if KIND in table.columns:
        statuses = Ids.of(table.columns[KIND])
        is_read = statuses.rows != UNKNOWN
        kinds[is_read] = _kinds_of_words(statuses, {}, table.source, notes)[is_read]
        is_open &= ~is_read
    is_stacked = ORIGIN in table.columns
    origins = Ids.of(table.columns[ORIGIN]) if is_stacked else None
    for at, source in enumerate(origins.ids if origins else [table.source]):
        rows = is_open & (origins.rows == at) if origins else is_open
        meaning = _meaning_of_table(source, means)
        if rows.any() and (meaning or is_stacked):
            kinds[rows] = _position(meaning or "purchase")
            fate = "are left out" if meaning == "ignore" else f"are {meaning or 'purchase'}s"
            example = shlex.quote(f"{PurePath(source).name}=view")
            advice = "" if meaning else f"; if they are not, say so as in --kind-means {example}"
            notes.append(f"{source}: rows that name no kind {fate}: {rows.sum():,}{advice}")
    return kinds


def _kinds_of_words(
    words: Ids, means: Mapping[str, Meaning], place: str, notes: list[str]
) -> NDArray[np.int8]:
    meanings = [meaning_of(word, means) for word in words.ids]
    counts = np.bincount(words.rows + 1)[1:]

    def having(meaning: Meaning | None) -> list[int]:
        return [at for at in np.argsort(-counts, kind="stable").tolist() if meanings[at] == meaning]

    def listed(positions: list[int]) -> str:
        first = (f'"{words.ids[at]:.40}" ({counts[at]:,})' for at in positions[:_MOST_LISTED])
        others = len(positions) - _MOST_LISTED
        return ", ".join(first) + f" and {others:,} more" * (others > 0)

    if unknown := having(None):
        example = shlex.quote(f"{words.ids[unknown[0]]:.40}=view")
        raise NeedrateError(
            f"{place} has kinds that are not known, in so many rows: {listed(unknown)}. Say what"
            f" each means, as in --kind-means {example}; choose from {', '.join(KINDS)} and ignore"
        )
    if ignored := having("ignore"):
        notes.append(f"rows of a kind that counts for nothing are left out: {listed(ignored)}")
    return np.array([*map(_position, filter(None, meanings)), PURCHASE], np.int8)[words.rows]


def _position(meaning: Meaning) -> int:
    return LEFT_OUT if meaning == "ignore" else KINDS.index(meaning)


def _meaning_of_table(source: str, means: Mapping[str, Meaning]) -> Meaning | None:
    """Among other words only a plural counts, since sales_view.csv may be a database's view.

    >>> names = "a/Views.csv.gz", "page_views-2031.csv", "sales_view.csv", "orders_and_returns.csv"
    >>> [_meaning_of_table(name, {}) for name in names]
    ['view', 'view', None, None]
    """
    name = PurePath(source).name
    stem = name.partition(".")[0]
    if stated := next((means[given] for given in (source, name, stem) if given in means), None):
        return stated
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+", stem)
    plurals = [word[:-1] for word in words if word[-1] in "sS"]
    found = {meaning_of(word, means) for word in (stem, *plurals)} - {None, "ignore"}
    if "sales" in map(str.casefold, words) and found:
        found.add("purchase")
    return found.pop() if len(found) == 1 else None
