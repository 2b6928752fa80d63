"""From tables and settings to a log and examples, with a note on all that was decided."""

from dataclasses import dataclass, replace

import numpy as np

from needrate.common.arrays import Integers
from needrate.common.errors import NeedrateError
from needrate.common.lookup import UNKNOWN
from needrate.common.values import Names, canonical
from needrate.models.attributes import Attribute
from needrate.models.document import Ratings
from needrate.tables.numbering import Ids
from needrate.tables.table import EXPLORED, PROPENSITY, PROPENSITY_COLUMNS, Table, column_named
from needrate.trainer.settings import ROLES, Settings

from .attribute_builder import AttributeBuilder
from .catalogue_builder import Catalogue, catalogue_of
from .examples import Examples
from .lessons import Lessons, read_lines
from .lines import Lines, Roles
from .log import Log
from .log_builder import log_of, mixed, with_profiles
from .people import People
from .ratings import originals_of
from .sources import Column, Sources, Tables
from .usual import commonest_cells, usual_prices

_MOST_UNRATED_STUDIED = 100_000
_ROLE_NOTES = {
    "kind": "what the customer did",
    "order": "the order",
    "quantity": "the quantity, which only tells a return from a purchase",
    "value": "the line's total, which only tells a return from a purchase",
}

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
    product, customer = roles.get("product"), roles.get("customer")
    lines, scale = read_lines(tables, roles, settings, notes)
    has_unrated = not lines.is_rated.all()
    reserved = [name for role, name in roles.items() if role != "price"]
    tables = replace(tables, ratings=lines.table)
    sources = Sources(tables, product, customer, reserved, has_unrated=has_unrated)
    catalogue = catalogue_of(sources, product) if product else None
    orders = Ids.of_column(lines.table, roles.get("order"))
    log = None
    if catalogue and settings.has_log:
        log, _ = log_of(lines, sources.customers, orders, catalogue.rows)
    lessons = Lessons.of(lines, scale, sources, log, notes)
    notes += sources.notes + _notes_on_all_ids(sources, roles, log)
    if catalogue and lines.prices is not None:
        _add_prices(sources, catalogue, roles["price"], lines, notes)

    studied = _studied(lines, lessons.rows)
    sample, products = sources.take(studied), catalogue.rows if catalogue else None
    catalogue = catalogue and replace(catalogue, rows=catalogue.rows[studied])

    def usual(name: str) -> list[str]:
        assert catalogue and products is not None
        return commonest_cells(sources.columns[name].cells, products, len(catalogue.ids))

    unread = set(PROPENSITY_COLUMNS if sources.columns.keys() >= {EXPLORED, PROPENSITY} else ())
    others = {
        name: _cells_at(lines.table, name, studied)
        for name in lines.table.columns
        if name not in {*roles.values(), *unread}
    }
    people = People(sample.customers.rows, orders.rows[studied], sample.products.rows, others)
    built = AttributeBuilder(catalogue, people, bins, notes, usual if has_unrated else None)
    ignored = _add_columns(built, sample, roles, settings, unread, notes)

    columns = [attribute.column for attribute in built.attributes]
    notes += catalogue.drop_oversized(columns) if catalogue else []
    fixed = catalogue.columns if catalogue else {}
    taught = studied.searchsorted(lessons.rows)
    originals, on_copies = np.arange(len(taught)), list[str]()
    if lessons.scale.column:
        compared = {*columns, *ignored, *unread, lessons.scale.column, customer}
        compared &= lines.table.columns.keys()
        originals, on_copies = originals_of(
            [
                _cells_at(lines.table, name, lessons.rows)
                for name in lines.table.columns
                if name in compared
            ]
        )
    who = sample.customers.rows[taught]
    if log and products is not None and "order" in roles:
        in_log = np.full(sources.count, UNKNOWN, np.int32)
        in_log[products != UNKNOWN] = log.customers
        who = in_log[lessons.rows].astype(np.intp)
    examples = Examples(
        attributes=tuple(built.attributes),
        levels=np.concatenate(built.levels).take(taught, axis=1).T,
        ratings=lessons.ratings,
        rating_count=len(lessons.scale.labels),
        customers=_groups(who, originals),
        products=catalogue.rows[taught] if catalogue else np.full(len(taught), UNKNOWN),
        times=None if lines.times is None else lines.times[lessons.rows],
        product=columns.index(product) if product else None,
        fixed=tuple(at for at, name in enumerate(columns) if name in fixed),
        repeats_recur=not (customer or log)
        and len(np.unique(originals)) > _MOSTLY * len(originals),
    )
    notes += on_copies + _notes_on_leakage(examples, np.unique(originals))
    askable = [name for name in dict.fromkeys(columns) if name not in fixed and name != product]
    ask = _ask(
        {column_named(name, sources.columns, sources.source) for name in settings.ask}, askable
    )
    if log and products is not None:
        by_column: dict[str, list[Attribute]] = {}
        for attribute in built.attributes:
            by_column.setdefault(attribute.column, []).append(attribute)
        of_products = by_column.keys() - askable
        log = with_profiles(lessons.settled(log), sources, products, by_column, of_products)
    return Prepared(examples, lessons.scale, ask, catalogue, tuple(notes), log)


def _roles(table: Table, settings: Settings) -> Roles:
    roles: dict[str, str] = {}
    for role in ROLES:
        if (given := getattr(settings, role)) is not None:
            name = table.name_of(given)
            for earlier in (other for other, column in roles.items() if column == name):
                raise NeedrateError(f'"{name}" is given as both --{earlier} and --{role}; drop one')
            roles[role] = name
    return roles


def _studied(lines: Lines, taught: Integers) -> Integers:
    """The rows that attributes are inferred from: those that teach, and a sample of the unrated."""
    unrated = np.flatnonzero(~lines.is_rated)
    if len(unrated) > _MOST_UNRATED_STUDIED:
        unrated = unrated[mixed(unrated) < (_MOST_UNRATED_STUDIED << 32) // len(unrated)]
    return np.union1d(taught, unrated) if len(unrated) else taught


def _cells_at(table: Table, name: str, rows: Integers) -> list[str]:
    cells = table.columns[name]
    return cells if len(rows) == len(cells) else list(map(cells.__getitem__, rows.tolist()))


def _add_prices(
    sources: Sources, catalogue: Catalogue, name: str, lines: Lines, notes: list[str]
) -> None:
    assert lines.prices is not None
    find = Names(catalogue.columns).find
    if listed := find(name) or find("price"):
        notes.append(f'"{name}": the price that was paid; the product table\'s "{listed}" is used')
        return
    catalogue.columns[name] = usual_prices(lines.prices, catalogue.rows, len(catalogue.ids))
    sources.columns[name] = Column(name, "product", catalogue.columns[name], catalogue.rows)
    notes.append(f'"{name}": the price that was paid; each product gets its median')


def _add_columns(
    built: AttributeBuilder,
    sources: Sources,
    roles: Roles,
    settings: Settings,
    unread: set[str],
    notes: list[str],
) -> set[str]:
    """Gives the columns that are ignored."""
    names = dict.fromkeys([*sources.columns, *roles.values()])
    ignored, tags = (
        {column_named(name, names, sources.source) for name in given}
        for given in (settings.ignore, settings.tags)
    )
    role_of = {name: role for role, name in roles.items()}
    for option, chosen in ("ignore", ignored), ("tags", tags):
        for name in filter(chosen.__contains__, role_of):
            if option == "tags" or role_of[name] not in ("customer", "time", "price"):
                raise NeedrateError(
                    f'"{name}" is given as both --{role_of[name]} and --{option}; drop one'
                )
    on_roles = _ROLE_NOTES | {
        "customer": f"the customer; {len(sources.customers.ids):,} of them",
        "time": "when it was done" if sources.has_unrated else "when each rating was given",
    }
    for name, column in sources.columns.items():
        role = role_of.get(name)
        if role == "product":
            built.add_product()
        elif role in on_roles:
            notes.append(f'"{name}": {on_roles[role]}')
        elif role != "rating" and name not in unread:
            take = built.ignore if name in ignored else built.add
            take(column, is_tags=column.is_list or name in tags)
    if not built.attributes:
        built.settle_for_base_rates(sources.count)
    if not built.attributes:
        raise NeedrateError(
            f"{sources.source} has no column to learn from beside the rating; add what is known of"
            f" each customer ({'; '.join(notes) or 'there is no other column'})"
        )
    return ignored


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


def _notes_on_all_ids(sources: Sources, roles: Roles, log: Log | None) -> list[str]:
    notes = []
    for role, ids in ("product", sources.products), ("customer", sources.customers):
        if name := roles.get(role):
            notes += _notes_on_ids(name, sources.columns[name].cells, ids, role == "product")
    if log and (guests := int(log.is_guest.sum())):
        each = "order" if "order" in roles else "row"
        notes.append(f"guests, one for each {each} that has no customer: {guests:,}")
    return notes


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
