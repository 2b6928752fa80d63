"""From tables and settings to examples, with a note on all that was decided."""

from dataclasses import dataclass, replace

import numpy as np

from needrate.common.arrays import Integers
from needrate.common.errors import NeedrateError
from needrate.common.lookup import UNKNOWN
from needrate.models.attributes import Category
from needrate.tables import propensities
from needrate.tables.numbering import notes_on_ids
from needrate.tables.table import Table
from needrate.trainer.settings import Settings

from .attribute_builder import AttributeBuilder
from .catalogue_builder import Catalogue, catalogue_of
from .copies import copies_among
from .examples import Examples
from .leakage import notes_on_leakage
from .people import People
from .ratings import rated_rows
from .scale import satisfied_ratings, scale_of
from .sources import Sources, Tables

# Where most rows are distinct, a copy is more likely a recurring case than an export's mistake.
_MOSTLY = 0.8


@dataclass(frozen=True)
class Prepared:
    examples: Examples
    scale: Category
    satisfied: tuple[str, ...]
    ask: tuple[str, ...]
    catalogue: Catalogue | None
    notes: tuple[str, ...]


def prepare(tables: Tables, settings: Settings, bins: int) -> Prepared:
    roles = _roles(tables.ratings, settings)
    product, customer, time = map(roles.get, ("product", "customer", "time"))
    scale = scale_of(tables.ratings, roles["rating"], settings.scale)
    satisfied = satisfied_ratings(scale, settings.satisfied, is_ordered=bool(settings.scale))
    if product and not satisfied:
        raise NeedrateError(
            "ranking products needs to know which ratings mean satisfied; give --satisfied once"
            f" for each, from: {', '.join(scale.values)}"
        )
    rated = rated_rows(tables.ratings, scale, time, (customer, product))
    sources = Sources(replace(tables, ratings=rated.table), product, customer, roles.values())
    catalogue = catalogue_of(sources, product) if product else None
    notes = [*tables.ratings.notes, *rated.notes, *sources.notes]
    for name, ids in (product, sources.products), (customer, sources.customers):
        if name:
            notes += notes_on_ids(name, rated.table.columns[name], ids, may_quote=name == product)

    ignored, tags = (set(map(sources.name_of, each)) for each in (settings.ignore, settings.tags))
    for option, names in ("ignore", ignored - {customer, time}), ("tags", tags):
        for role, name in roles.items():
            if name in names:
                raise NeedrateError(f'"{name}" is given as both --{role} and --{option}; drop one')
    unread = {scale.name}
    if sources.columns.keys() >= {propensities.EXPLORED, propensities.PROPENSITY}:
        unread |= set(propensities.COLUMNS)
    others = {
        name: cells
        for name, cells in rated.table.columns.items()
        if name not in {*roles.values(), *unread}
    }
    people = People(sources.customers.rows, sources.products.rows, others)
    built = AttributeBuilder(catalogue, people, bins, notes)
    for name, column in sources.columns.items():
        if name == product:
            built.add_product()
        elif name == customer:
            notes.append(f'"{name}": the customer; {len(sources.customers.ids):,} of them')
        elif name == time:
            notes.append(f'"{name}": when each rating was given')
        elif name not in unread:
            take = built.ignore if name in ignored else built.add
            take(column, is_tags=column.is_list or name in tags)
    if not built.attributes:
        built.settle_for_base_rates(sources.count)
    if not built.attributes:
        raise NeedrateError(
            f"{sources.source} has no column to learn from beside the rating; add what is known of"
            f" each customer ({'; '.join(notes) or 'there is no other column'})"
        )

    columns = [attribute.column for attribute in built.attributes]
    notes += catalogue.drop_oversized(columns) if catalogue else []
    fixed = catalogue.columns if catalogue else {}
    compared = {*columns, *ignored, *unread, *filter(None, [customer])}
    originals = _originals(rated.table, compared, notes)
    examples = Examples(
        attributes=tuple(built.attributes),
        levels=np.concatenate(built.levels).T,
        ratings=rated.ratings,
        rating_count=len(scale.values),
        customers=_groups(sources.customers.rows, originals),
        products=catalogue.rows if catalogue else np.full(len(rated.ratings), UNKNOWN),
        times=rated.times,
        product=columns.index(product) if product else None,
        fixed=tuple(at for at, name in enumerate(columns) if name in fixed),
        repeats_recur=not customer and len(np.unique(originals)) > _MOSTLY * len(originals),
    )
    notes += notes_on_leakage(examples, np.unique(originals))
    askable = [name for name in dict.fromkeys(columns) if name not in fixed and name != product]
    ask = _ask(set(map(sources.name_of, settings.ask)), askable)
    return Prepared(examples, scale, satisfied, ask, catalogue, tuple(notes))


def _roles(table: Table, settings: Settings) -> dict[str, str]:
    """By option, the column of the ratings table that it names."""
    roles: dict[str, str] = {}
    for role in ("rating", "product", "customer", "time"):
        if (given := getattr(settings, role)) is not None:
            name = table.name_of(given)
            for earlier in (other for other, own in roles.items() if own == name):
                raise NeedrateError(f'"{name}" is given as both --{earlier} and --{role}; drop one')
            roles[role] = name
    return roles


def _ask(chosen: set[str], askable: list[str]) -> tuple[str, ...]:
    if unusable := chosen - set(askable):
        raise NeedrateError(
            f'--ask "{min(unusable)}": the model learns nothing about a customer from that column;'
            f" choose from: {', '.join(askable)}"
        )
    return tuple(name for name in askable if name in chosen)


def _originals(table: Table, compared: set[str], notes: list[str]) -> Integers:
    """For each row, the one that it is a copy of, or else itself."""
    columns = [cells for name, cells in table.columns.items() if name in compared]
    firsts, repeats, are_copies = copies_among(columns)
    if are_copies:
        notes.append(
            f"rows that are copies of another: {repeats:,}; they are kept, and are never tested"
            " against their original"
        )
        return firsts
    if repeats:
        notes.append(f"rows that equal another, about as many as chance would give: {repeats:,}")
    return np.arange(len(firsts))


def _groups(customers: Integers, originals: Integers) -> Integers:
    """Rows that a test must keep together: a customer's, or with no id, a row and its copies."""
    _, first_rows, own = np.unique(customers, return_index=True, return_inverse=True)
    return np.where(customers == UNKNOWN, originals, first_rows[own])
