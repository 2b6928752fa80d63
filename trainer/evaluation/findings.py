"""All that `evaluate` finds out about a model from a table."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Self

from needrate.common.errors import NeedrateError
from needrate.common.values import Names
from needrate.models import Model
from needrate.models.document import Figures, ListQuality
from needrate.tables.table import Table
from needrate.trainer.dataset.sources import Tables

from .by_group import by_group
from .cases import ratings_in, without_tested
from .later_choices import lists_on
from .off_policy import Estimate, count_invalid, off_policy, propensities_in
from .outcomes import Outcomes


@dataclass
class Findings:
    warnings: list[str]
    """What may make the figures wrong."""
    lists: ListQuality | None = None
    outcomes: Outcomes | None = None
    """Of the rated rows, like the rest."""
    groups: dict[str, dict[str, Figures]] = field(default_factory=dict)
    estimate: Estimate | None = None
    unrated: int = 0
    notes: list[str] = field(default_factory=list)

    @classmethod
    def on(cls, model: Model, tables: Tables, history: Table | None) -> Self:
        document, table, found = model.document, tables.ratings, cls([])
        found._note(table.notes)
        earlier = history and without_tested(history, table, document)
        if repeated := len(history or ()) - len(earlier or ()):
            found.warnings.append(
                f"Rows of --history that are also under test are left out of it: {repeated:,}. If"
                " the model was trained on them, these figures are too good"
            )
        is_rated = _has(table, document.ratings.column) and (ratings_in(table, model) >= 0).any()
        is_log = _has(table, model.catalogue.column) and (
            _has(table, document.customer_column) or _has(table, document.log_columns.order)
        )
        if is_rated or not document.choices:
            found._add_ratings(model, tables, earlier)
        if document.choices and (is_log or not is_rated):
            found.lists, notes = lists_on(model, tables, earlier)
            found._note(notes)
        if not found.lists and not found.outcomes:
            raise NeedrateError(
                f"{table.source} has no choice that stood and no rating, so there is nothing to"
                " measure; give a table of later orders, views or ratings"
            )
        return found

    def _note(self, notes: Iterable[str]) -> None:
        for note in notes:
            if note not in self.warnings + self.notes:
                (self.warnings if "warning:" in note else self.notes).append(note)

    def _add_ratings(self, model: Model, tables: Tables, earlier: Table | None) -> None:
        table, warnings = tables.ratings, self.warnings
        if earlier and model.document.choices and not _has(earlier, model.document.ratings.column):
            earlier = None
        self.outcomes = outcomes = Outcomes.on(model, tables, earlier)
        self.groups, self.unrated = by_group(outcomes), len(table) - len(outcomes.ratings)
        self._note(outcomes.cases.notes)
        if self.unrated and model.document.choices:
            self.notes.append(
                f"Rows with no rating that the model knows count only for lists: {self.unrated:,}"
            )
        elif self.unrated:
            warnings.insert(
                0, f"Rows with no rating that the model knows are left out: {self.unrated:,}"
            )
        if absent := outcomes.cases.absent:
            warnings.append(f"{table.source} lacks {', '.join(absent)}; those cells are unknown")
        propensities = propensities_in(table)[ratings_in(table, model) >= 0]
        if invalid := count_invalid(table):
            warnings.append(
                f"Propensities that are not above 0 and at most 1 are ignored: {invalid:,}"
            )
        self.estimate = off_policy(outcomes, propensities)
        if not self.estimate and (propensities > 0).any():
            warnings.append(
                "None of its first choices was rated, so how it would do can't be estimated"
            )


def _has(table: Table, column: str | None) -> bool:
    return bool(column and Names(table.columns).find(column))
