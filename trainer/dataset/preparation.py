"""From tables and settings to a log and examples, with a note on all that was decided."""

from dataclasses import dataclass, replace

import numpy as np

from needrate.common.arrays import Floats, Integers
from needrate.common.errors import NeedrateError
from needrate.common.lookup import UNKNOWN
from needrate.common.prices import price_column
from needrate.common.values import Names
from needrate.models.document import Ratings
from needrate.tables.table import Table, column_named
from needrate.tables.usual import commonest_cells, usual_prices
from needrate.trainer.settings import ROLES, Settings

from .catalogue_builder import Catalogue, catalogue_of
from .examples import Examples
from .forgotten import forgotten_options
from .id_notes import notes_on_ids
from .inference import Inferred
from .lessons import Lessons, read_lines
from .lines import Lines, Roles
from .log import Log
from .log_builder import log_of, with_profiles
from .ratings import originals_of
from .sources import Column, Sources, Tables

# Where most rows are distinct, a copy is more likely a recurring case than an export's mistake.
_MOSTLY = 0.8

# Target leakage is suspected if one column alone makes under this share of the base rates' errors.
_LEAKAGE_ERRORS = 0.1


@dataclass(frozen=True)
class Prepared:
    examples: Examples
    """What satisfaction is learned from: ratings, or else returns. There may be none."""
    scale: Ratings
    """Without base rates."""
    ask: tuple[str, ...]
    catalogue: Catalogue | None
    notes: tuple[str, ...]
    log: Log | None = None


def prepare(tables: Tables, settings: Settings, bins: int) -> Prepared:
    roles, notes = _roles(tables.ratings, settings), list(tables.ratings.notes)
    if settings.has_log:
        notes += forgotten_options(tables.ratings, roles, settings)
    lines, scale = read_lines(tables, roles, settings, notes)
    sources = Sources(
        replace(tables, ratings=lines.table),
        product := roles.get("product"),
        roles.get("customer"),
        reserved=[name for role, name in roles.items() if role != "price"],
        has_unrated=not lines.is_rated.all(),
    )
    catalogue, log = catalogue_of(sources, product) if product else None, None
    if catalogue and settings.has_log:
        log, _ = log_of(lines, sources.customers, catalogue.rows)
    lessons = Lessons.of(lines, scale, sources, log, notes)
    notes += sources.notes + notes_on_ids(sources, roles, log)
    if catalogue:
        notes += catalogue.find_off_sale(Names(catalogue.columns).find_all(settings.ignore))
    if catalogue and lines.prices is not None:
        _add_prices(sources, catalogue, roles["price"], lines.prices, notes)
    if catalogue and settings.parent:
        catalogue.parent_column = _add_parents(sources, catalogue, settings.parent, roles, notes)
        settings = settings.model_copy(update={"ignore": (*settings.ignore, settings.parent)})

    inferred = Inferred.of(lines, sources, catalogue, lessons.rows, settings, bins, notes)
    examples = _examples(lines, lessons, inferred, catalogue, notes)
    of_products = {catalogue.column, *catalogue.columns} if catalogue else set()
    askable = [name for name in inferred.by_column if name not in of_products]
    asked = {column_named(name, sources.columns, sources.source) for name in settings.ask}
    if catalogue and log:
        log = with_profiles(
            lessons.settled(log), sources, catalogue.rows, inferred.by_column, of_products
        )
    return Prepared(examples, lessons.scale, _ask(asked, askable), catalogue, tuple(notes), log)


def _examples(
    lines: Lines,
    lessons: Lessons,
    inferred: Inferred,
    catalogue: Catalogue | None,
    notes: list[str],
) -> Examples:
    rows, roles = lessons.rows, lines.roles
    columns = [attribute.column for attribute in inferred.attributes]
    originals = np.arange(len(rows))
    if lessons.scale.column:
        compared = {*columns, *inferred.unlearned, lessons.scale.column, roles.get("customer", "")}
        originals, on_copies = originals_of(list(lines.cells(compared, rows).values()))
        notes += on_copies
    distinct, fixed = np.unique(originals), catalogue.columns if catalogue else {}
    examples = Examples(
        attributes=inferred.attributes,
        levels=inferred.levels,
        ratings=lessons.ratings,
        rating_count=len(lessons.scale.labels),
        customers=_groups(lessons.customers, originals),
        products=catalogue.rows[rows] if catalogue else np.full(len(rows), UNKNOWN),
        times=None if lines.times is None else lines.times[rows],
        product=columns.index(catalogue.column) if catalogue else None,
        fixed=tuple(at for at, name in enumerate(columns) if name in fixed),
        repeats_recur=not roles.keys() & {"customer", "order"}
        and len(distinct) > _MOSTLY * len(originals),
    )
    notes += _notes_on_leakage(examples, distinct)
    return examples


def _roles(table: Table, settings: Settings) -> Roles:
    roles: dict[str, str] = {}
    for role in ROLES:
        if (given := getattr(settings, role)) is not None:
            name = table.name_of(given)
            for earlier in (other for other, column in roles.items() if column == name):
                raise NeedrateError(f'"{name}" is given as both --{earlier} and --{role}; drop one')
            roles[role] = name
    return roles


def _add_prices(
    sources: Sources, catalogue: Catalogue, name: str, prices: Floats, notes: list[str]
) -> None:
    if listed := Names(catalogue.columns).find(name) or price_column(catalogue.columns):
        notes.append(f'"{name}": the price that was paid; the product table\'s "{listed}" is used')
        return
    catalogue.columns[name] = usual_prices(prices, catalogue.rows, len(catalogue.ids))
    sources.columns[name] = Column(name, "product", catalogue.columns[name], catalogue.rows)
    notes.append(f'"{name}": the price that was paid; each product gets its median')


def _add_parents(
    sources: Sources, catalogue: Catalogue, given: str, roles: Roles, notes: list[str]
) -> str:
    name = column_named(given, sources.columns, sources.source)
    for role in (role for role, column in roles.items() if column == name):
        raise NeedrateError(f'"{name}" is given as both --{role} and --parent; drop one')
    if name not in catalogue.columns:
        cells = commonest_cells(sources.columns[name].cells, catalogue.rows, len(catalogue.ids))
        catalogue.columns[name] = cells
        sources.columns[name] = Column(name, "product", cells, catalogue.rows)
    parents = [cell for cell in catalogue.columns[name] if cell]
    notes.append(
        f'"{name}": the parent; {len(parents):,} variants of {len(set(parents)):,} products'
    )
    return name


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
