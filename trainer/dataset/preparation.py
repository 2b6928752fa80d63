"""From a table and settings to examples, with a note on all that was decided."""

from dataclasses import dataclass

import numpy as np

from needrate.models.attributes import UNKNOWN, Attribute, Category, Integers
from needrate.models.errors import NeedrateError
from needrate.models.values import canonical
from needrate.trainer.settings import Settings
from needrate.trainer.tables.table import Table, levels_of

from .catalogue import fixed_values, product_attribute
from .columns import infer_column
from .examples import Examples
from .scale import satisfied_ratings, scale_of

WARNING = "warning: "

_RARE_RATING_ROWS = 5
# Target leakage is suspected if one column alone makes under this share of the base rates' errors.
_LEAKAGE_ERRORS = 0.1


@dataclass(frozen=True)
class Prepared:
    examples: Examples
    scale: Category
    satisfied: tuple[str, ...]
    ask: tuple[str, ...]
    fixed_values: dict[str, dict[int, str]]
    """By column, then by the product's level."""
    notes: tuple[str, ...]


def prepare(table: Table, settings: Settings, bins: int) -> Prepared:
    roles = _roles(table, settings)
    named = {role: name for name, role in roles.items()}
    scale = scale_of(table, named["rating"])
    satisfied = satisfied_ratings(scale, settings.satisfied)
    if settings.product and not satisfied:
        raise NeedrateError(
            "ranking products needs to know which ratings mean satisfied; give --satisfied once"
            f" for each, from: {', '.join(scale.values)}"
        )
    ratings = levels_of(scale, table.columns[scale.name])
    notes = [*table.notes, *_notes_on_ratings(scale, ratings)]
    table, ratings = table.where((ratings != UNKNOWN).tolist()), ratings[ratings != UNKNOWN]

    product = product_attribute(table, named["product"]) if settings.product else None
    products = levels_of(product, table.columns[product.name]) if product else None
    attributes: list[Attribute] = []
    levels: list[Integers] = []
    fixed: dict[str, dict[int, str]] = {}
    for name, cells in table.columns.items():
        if product and products is not None and name == product.name:
            attributes.append(product)
            levels.append(products)
            notes.append(f'"{name}": the product; {len(product.values):,} of them')
        elif name not in roles:
            inferred = infer_column(name, cells, bins)
            notes.append(f'"{name}": {inferred.note}')
            if not inferred.attribute:
                continue
            column = levels_of(inferred.attribute, cells)
            if products is not None and (
                values := fixed_values(inferred.attribute, cells, column, products)
            ):
                fixed[name] = values
                notes[-1] += "; fixed for each product, so events need not send it"
                column = _filled(inferred.attribute, column, products, values)
            if _leaks_rating(column, ratings):
                notes.append(
                    f'{WARNING}"{name}" alone predicts the rating almost perfectly; if it is known'
                    " only after the rating (target leakage), leave it out with --ignore"
                )
            attributes.append(inferred.attribute)
            levels.append(column)
    if not attributes:
        raise NeedrateError(
            f"{table.source} has no column to learn from beside the rating; add what is known of"
            f" each customer ({'; '.join(notes) or 'there is no other column'})"
        )

    names = [attribute.name for attribute in attributes]
    examples = Examples(
        attributes=tuple(attributes),
        levels=np.array(levels).T,
        ratings=ratings,
        rating_count=len(scale.values),
        customers=_customers(table, named.get("customer")),
        product=names.index(product.name) if product else None,
        fixed=tuple(map(names.index, fixed)),
    )
    askable = [name for name in names if name not in fixed and name not in roles]
    return Prepared(examples, scale, satisfied, _ask(table, settings, askable), fixed, tuple(notes))


def _roles(table: Table, settings: Settings) -> dict[str, str]:
    """By column, the option that names it."""
    roles: dict[str, str] = {}
    for role, given in (
        ("rating", settings.rating),
        ("product", settings.product),
        ("customer", settings.customer),
        *(("ignore", name) for name in settings.ignore),
    ):
        if given is None:
            continue
        name = table.name_of(given)
        earlier = roles.setdefault(name, role)
        if earlier != role and (earlier, role) != ("customer", "ignore"):
            raise NeedrateError(f'"{name}" is given as both --{earlier} and --{role}; drop one')
    return roles


def _ask(table: Table, settings: Settings, askable: list[str]) -> tuple[str, ...]:
    chosen = set(map(table.name_of, settings.ask))
    if unusable := chosen - set(askable):
        raise NeedrateError(
            f'--ask "{min(unusable)}": the model learns nothing about a customer from that column;'
            f" choose from: {', '.join(askable)}"
        )
    return tuple(name for name in askable if name in chosen)


def _customers(table: Table, column: str | None) -> Integers:
    cells = table.columns[column] if column else [""] * len(table)
    first_row: dict[str | int, int] = {}
    return np.array(
        [
            first_row.setdefault(canonical(cell) if cell else row, row)
            for row, cell in enumerate(cells)
        ]
    )


def _filled(
    attribute: Attribute, levels: Integers, products: Integers, values: dict[int, str]
) -> Integers:
    """A fixed column's missing values take the product's value, as they do in scoring."""
    by_product = attribute.levels([values.get(level) for level in range(products.max() + 2)])
    return np.where(levels == UNKNOWN, by_product[products], levels)


def _notes_on_ratings(scale: Category, ratings: Integers) -> list[str]:
    unrated, *counts = np.bincount(ratings + 1).tolist()
    notes = [f"rows with no rating are left out: {unrated:,}"] if unrated else []
    return notes + [
        f'the rating "{label}" is kept, but is in only {count} of the rows'
        for label, count in zip(scale.values, counts, strict=True)
        if count < _RARE_RATING_ROWS
    ]


def _leaks_rating(levels: Integers, ratings: Integers) -> bool:
    known = levels != UNKNOWN
    counts = np.zeros((levels.max() + 1, ratings.max() + 1))
    np.add.at(counts, (levels[known], ratings[known]), 1)
    # A level seen once always predicts its one row, so that does not count as right.
    right = counts.max(axis=1)[counts.sum(axis=1) > 1].sum()
    base_errors = known.sum() - counts.sum(axis=0).max()
    return bool(base_errors >= 10 and known.sum() - right < _LEAKAGE_ERRORS * base_errors)
