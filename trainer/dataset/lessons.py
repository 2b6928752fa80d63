"""Decides which rows count, and whether ratings, returns or nothing teaches satisfaction."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from needrate.common.arrays import Integers
from needrate.common.errors import NeedrateError
from needrate.common.kinds import RETURN
from needrate.common.lookup import UNKNOWN
from needrate.common.values import Names, plain_ratings
from needrate.models.attributes import Category
from needrate.models.document import RETURN_LABELS, Ratings
from needrate.tables.charges import charge_rows
from needrate.tables.log_rows import unused_words
from needrate.tables.numbering import Ids
from needrate.trainer.settings import Settings

from .floods import flood_rows
from .lines import Lines, Roles
from .log import Log
from .ratings import notes_on_rare, ratings_on, standing
from .returns import FEWEST_RETURNERS, FEWEST_RETURNS, returns_in
from .scale import satisfied_ratings, scale_of
from .sources import Sources, Tables

_RATINGS_THAT_BEAT_RETURNS = 100
_NO_SATISFACTION = "so the model learns what customers choose, and `satisfaction` is null"


def read_lines(
    tables: Tables, roles: Roles, settings: Settings, notes: list[str]
) -> tuple[Lines, Ratings]:
    """The rows that count, and the scale of their ratings, which has no base rates yet."""
    table, ratings = tables.ratings, np.full(len(tables.ratings), UNKNOWN, np.int8)
    scale = Ratings()
    if column := roles.get("rating"):
        table = table.changed({column: plain_ratings(table.columns[column], settings.scale)})
        may_be_few = settings.has_log and "" in table.columns[column]
        if found := scale_of(table, column, settings.scale, may_be_few):
            satisfied = _satisfied(found, settings)
            scale = Ratings(column=column, labels=found.values, satisfied=satisfied)
            ratings = ratings_on(table, found, roles, settings.has_log, may_be_few, notes)
        else:
            notes.append(
                f'warning: "{column}" holds fewer than two different ratings, so it is not used; to'
                " use it, list all the ratings with --scale"
            )
    if not settings.has_log:
        lines = Lines.of_ratings(table, roles, ratings)
        return lines.where(lines.is_rated), scale

    lines = Lines.of_log(table, roles, ratings, means := settings.kind_means, notes)
    notes += [
        f"warning: no row's kind and no table is named in --kind-means {word}={means[word]}"
        for word in unused_words(table, roles.get("kind"), means)
    ]
    products = Ids.of(table.columns[product := roles["product"]])
    described = tables.products.columns if tables.products else {}
    listed = described.get(Names(described).find(product) or "", [])
    is_charge = charge_rows(table, product, products, lines.kinds, lines.is_rated, listed, notes)
    kept = lines.counts & ~is_charge
    is_nameless = kept & (products.rows == UNKNOWN) & ~lines.is_rated
    if is_nameless.any():
        notes.append(f"rows with no product are left out: {is_nameless.sum():,}")
    if not (kept := kept & ~is_nameless).any():
        raise NeedrateError(f"{table.source} has no row to learn from ({'; '.join(notes)})")
    return lines.where(kept & ~flood_rows(lines, products.rows, kept, notes)), scale


def _satisfied(scale: Category, settings: Settings) -> tuple[str, ...]:
    satisfied = satisfied_ratings(scale, settings.satisfied, is_ordered=bool(settings.scale))
    if settings.product and not satisfied:
        raise NeedrateError(
            "ranking products needs to know which ratings mean satisfied; give --satisfied once"
            f" for each, from: {', '.join(scale.values)}"
        )
    return satisfied


@dataclass(frozen=True)
class Lessons:
    """The rows that teach satisfaction."""

    scale: Ratings
    rows: Integers
    ratings: Integers
    customers: Integers
    """A number for each row's customer, or for a guest's order, or UNKNOWN."""

    @classmethod
    def of(
        cls,
        lines: Lines,
        scale: Ratings,
        sources: Sources,
        log: Log | None,
        notes: list[str],
    ) -> Self:
        if lines.times is not None and (undated := int(np.isinf(lines.times).sum())):
            notes.append(f"rows with no time count as the oldest: {undated:,}")
        rated, on_ratings = np.flatnonzero(lines.is_rated), list[str]()
        customers, products = sources.customers.rows[rated], sources.products.rows[rated]
        times = None if lines.times is None else lines.times[rated]
        stands = standing(times, customers, products, on_ratings)
        rated, customers = rated[stands], customers[stands]
        orders = lines.orders.rows[rated]
        is_guest = (customers == UNKNOWN) & (orders != UNKNOWN)
        customers = np.where(is_guest, len(sources.customers.ids) + orders, customers)
        ratings = lines.ratings[rated].astype(np.intp)
        if log and len(rated) < _RATINGS_THAT_BEAT_RETURNS and (returns := returns_in(log)):
            if len(rated):
                notes.append(f"the {len(rated)} ratings are not used, since returns say more")
            notes.append(returns.note)
            rows = np.flatnonzero(sources.products.rows != UNKNOWN)[returns.rows]
            scale = Ratings(labels=RETURN_LABELS, satisfied=RETURN_LABELS[1:])
            return cls(scale, rows, returns.ratings, log.customers[returns.rows].astype(np.intp))
        if len(rated):
            notes += on_ratings + notes_on_rare(scale.labels, ratings)
            return cls(scale, rated, ratings, customers)
        lack = "there are no ratings and no returns"
        if log and (log.kinds >= RETURN).any():
            lack = (
                f"satisfaction needs ratings, or {FEWEST_RETURNS} products that were kept and as"
                f" many that {FEWEST_RETURNERS} or more customers returned or disliked (a product"
                " counts once for a customer, and a return only if their purchase is here too)"
            )
        notes.append(f"{lack}, {_NO_SATISFACTION}")
        return cls(Ratings(), rated, ratings, customers)

    def settled(self, log: Log) -> Log:
        """Without the ratings that the model has no scale for."""
        if self.scale.column:
            return log
        return replace(log, ratings=np.full(len(log), UNKNOWN, np.int8))
