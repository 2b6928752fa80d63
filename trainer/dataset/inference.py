"""Infers the attributes from the rows that teach satisfaction, and a sample of the unrated."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from needrate.common.arrays import Integers
from needrate.common.errors import NeedrateError
from needrate.models.attributes import Attribute
from needrate.tables.table import EXPLORED, PROPENSITY, PROPENSITY_COLUMNS, column_named
from needrate.tables.usual import commonest_cells
from needrate.trainer.settings import Settings

from .attribute_builder import AttributeBuilder
from .catalogue_builder import Catalogue
from .lines import Lines, Roles
from .log_builder import mixed
from .people import People
from .sources import Sources

_MOST_UNRATED = 100_000
_ROLE_NOTES = {
    "kind": "what the customer did",
    "order": "the order",
    "quantity": "the quantity, which only tells a return from a purchase",
    "value": "the line's total, which only tells a return from a purchase",
}


@dataclass(frozen=True)
class Inferred:
    attributes: tuple[Attribute, ...]
    levels: Integers
    """Shape (rows that teach, attributes)."""
    unlearned: set[str]
    """The columns that the user ignored, and those that only say how a product was shown."""

    @classmethod
    def of(
        cls,
        lines: Lines,
        sources: Sources,
        catalogue: Catalogue | None,
        taught: Integers,
        settings: Settings,
        bins: int,
        notes: list[str],
    ) -> Self:
        """The `catalogue` gains the columns that turn out to describe products."""
        rows, roles = _sampled(lines, taught), lines.roles
        sample, usual = sources.take(rows), None
        if catalogue and sources.has_unrated:
            usual = partial(_usual, sources, catalogue)
        unread = set(PROPENSITY_COLUMNS if sources.columns.keys() >= {EXPLORED, PROPENSITY} else ())
        others = lines.cells(lines.table.columns.keys() - {*roles.values(), *unread}, rows)
        people = People(
            sample.customers.rows, lines.orders.rows[rows], sample.products.rows, others
        )
        of_sample = catalogue and replace(catalogue, rows=catalogue.rows[rows])
        built = AttributeBuilder(of_sample, people, bins, notes, usual)
        ignored = _add_columns(built, sample, roles, settings, unread, notes)
        if catalogue and of_sample:
            catalogue.titles, catalogue.title_column = of_sample.titles, of_sample.title_column
            notes += catalogue.drop_oversized([each.column for each in built.attributes])
        levels = np.concatenate(built.levels).take(rows.searchsorted(taught), axis=1)
        return cls(tuple(built.attributes), levels.T, ignored | unread)

    @property
    def by_column(self) -> dict[str, list[Attribute]]:
        by_column: dict[str, list[Attribute]] = {}
        for attribute in self.attributes:
            by_column.setdefault(attribute.column, []).append(attribute)
        return by_column


def _sampled(lines: Lines, taught: Integers) -> Integers:
    unrated = np.flatnonzero(~lines.is_rated)
    if not len(unrated):
        return taught
    if len(unrated) > _MOST_UNRATED:
        unrated = unrated[mixed(unrated) < (_MOST_UNRATED << 32) // len(unrated)]
    return np.union1d(taught, unrated)


def _usual(sources: Sources, catalogue: Catalogue, name: str) -> list[str]:
    return commonest_cells(sources.columns[name].cells, catalogue.rows, len(catalogue.ids))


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
