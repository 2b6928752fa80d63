"""From tables and settings to examples, with a note on all that was decided."""

from dataclasses import dataclass, replace

import numpy as np

from needrate.common.arrays import Integers
from needrate.common.errors import NeedrateError
from needrate.common.lookup import UNKNOWN
from needrate.common.values import canonical
from needrate.models.attributes import Category
from needrate.tables.numbering import Ids
from needrate.tables.table import EXPLORED, PROPENSITY, PROPENSITY_COLUMNS, Table
from needrate.trainer.settings import Settings

from .attribute_builder import AttributeBuilder
from .catalogue_builder import Catalogue, catalogue_of
from .examples import Examples
from .people import People
from .ratings import originals_of, rated_rows
from .scale import satisfied_ratings, scale_of
from .sources import Sources, Tables

# Where most rows are distinct, a copy is more likely a recurring case than an export's mistake.
_MOSTLY = 0.8

# Target leakage is suspected if one column alone makes under this share of the base rates' errors.
_LEAKAGE_ERRORS = 0.1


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
            notes += _notes_on_ids(name, rated.table.columns[name], ids, may_quote=name == product)

    ignored, tags = (set(map(sources.name_of, each)) for each in (settings.ignore, settings.tags))
    for option, names in ("ignore", ignored - {customer, time}), ("tags", tags):
        for role, name in roles.items():
            if name in names:
                raise NeedrateError(f'"{name}" is given as both --{role} and --{option}; drop one')
    unread = {scale.name}
    if sources.columns.keys() >= {EXPLORED, PROPENSITY}:
        unread |= set(PROPENSITY_COLUMNS)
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
    originals, on_copies = originals_of(
        [cells for name, cells in rated.table.columns.items() if name in compared]
    )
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
    notes += on_copies + _notes_on_leakage(examples, np.unique(originals))
    askable = [name for name in dict.fromkeys(columns) if name not in fixed and name != product]
    ask = _ask(set(map(sources.name_of, settings.ask)), askable)
    return Prepared(examples, scale, satisfied, ask, catalogue, tuple(notes))


def _roles(table: Table, settings: Settings) -> dict[str, str]:
    """By option, the column of the ratings table that it names."""
    roles: dict[str, str] = {}
    for role in ("rating", "product", "customer", "time"):
        if (given := getattr(settings, role)) is not None:
            name = table.name_of(given)
            for earlier in (other for other, column in roles.items() if column == name):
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


def _groups(customers: Integers, originals: Integers) -> Integers:
    """Rows that a test must keep together: a customer's, or with no id, a row and its copies."""
    _, first_rows, who = np.unique(customers, return_index=True, return_inverse=True)
    return np.where(customers == UNKNOWN, originals, first_rows[who])


def _notes_on_ids(column: str, cells: list[str], numbered: Ids, may_quote: bool) -> list[str]:
    notes = []
    if missing := np.flatnonzero(numbered.rows == UNKNOWN).tolist():
        words = [cells[row] for row in missing if cells[row]]
        said = (
            f', of which {len(words):,} have a word for nothing such as "{words[0]}"'
            if words
            else ""
        )
        notes.append(f'"{column}": rows with no id: {len(missing):,}{said}')
    first: dict[str, str] = {}
    twins = [name for name in numbered.ids if first.setdefault(canonical(name), name) != name]
    if twins:
        pair = f'"{first[canonical(twins[0])]}" and "{twins[0]}"'
        pair = pair if may_quote else "those that differ only in case or in how a number is written"
        notes.append(f'"{column}": ids are exact, so {pair} stay apart; such ids: {len(twins):,}')
    return notes


def _notes_on_leakage(examples: Examples, rows: Integers) -> list[str]:
    """Warns of columns that give the rating away, in these rows, which must hold no copies."""
    leaking = dict.fromkeys(
        attribute.column
        for at, attribute in enumerate(examples.attributes)
        if at != examples.product
        and _leaks_rating(examples.levels[rows, at], examples.ratings[rows])
    )
    return [
        f'warning: "{name}" alone predicts the rating almost perfectly; if it is known only after'
        " the rating (target leakage), leave it out with --ignore"
        for name in leaking
    ]


def _leaks_rating(levels: Integers, ratings: Integers) -> bool:
    if not (known := levels != UNKNOWN).any():
        return False
    counts = np.zeros((levels.max() + 1, ratings.max() + 1))
    np.add.at(counts, (levels[known], ratings[known]), 1)
    # A level seen once always predicts its one row, so that does not count as right.
    right = counts.max(axis=1)[counts.sum(axis=1) > 1].sum()
    base_errors = known.sum() - counts.sum(axis=0).max()
    return bool(base_errors >= 10 and known.sum() - right < _LEAKAGE_ERRORS * base_errors)
