"""Trains a model on a table, and measures it on rows that were held back."""

import pickle
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

from needrate.models import Model
from needrate.models.document import Document, Training
from needrate.models.file import check_size
from needrate.tables.table import Table

from .assembly import assemble
from .choices.learning import with_choices
from .dataset.examples import Examples
from .dataset.preparation import Prepared, prepare
from .dataset.sources import Tables
from .evaluation import holdout
from .evaluation.by_group import by_group
from .experts.fitted_method import FittedMethod
from .experts.learned import Learned
from .factors import trial
from .factors.plan import Plan
from .settings import Settings

Progress = Callable[[str], None]

_FEWEST_CUSTOMERS = 10
_ROWS_TO_SPARE = 5000
"""With fewer, a rehearsal without the held-back rows would make the model itself worse."""
# The search's time grows with the number of ranges, so a wide table gets fewer for each column.
_RANGES_IN_ALL = 4096
_RANGES_EACH = (16, 255)


def train(
    tables: Table | Tables,
    settings: Settings,
    progress: Progress = lambda _: None,
    measure: bool = True,
    choices: bool = True,
    since: float | None = None,
) -> Model:
    """With `measure`, a draft that never saw some rows is evaluated on those.

    Without `choices`, only satisfaction is learned, even from a log. With `since`, they are
    learned from the rows from that time on.
    """
    tables = tables if isinstance(tables, Tables) else Tables(tables)
    given = filter(None, (tables.ratings, tables.products, tables.customers))
    bins = int(np.clip(_RANGES_IN_ALL // sum(len(part.columns) for part in given), *_RANGES_EACH))
    prepared = prepare(tables, settings, settings.bins if settings.method == "paper" else bins)
    del tables, given  # A long table's text takes more memory than its examples do.
    prepared = _copied(prepared)
    for line in filter(needs_attention, prepared.notes):
        progress(line)
    choices = choices and prepared.log is not None
    # Left to themselves, the libraries' threads would sum in an order that varies between runs.
    with threadpool_limits(1):
        if len(prepared.examples):
            # Nearly everything is kept, so figures on returns would say little.
            measure_ratings = measure and not prepared.scale.of_returns
            document = _with_satisfaction(prepared, settings, progress, measure_ratings, choices)
        else:
            assert prepared.log
            training = Training(
                rows=len(prepared.log), settings=settings.as_used(), notes=prepared.notes
            )
            document = assemble(Learned([]), prepared.examples, prepared, settings)
            document = document.model_copy(update={"training": training})
        if choices:
            document = with_choices(document, prepared, progress, since)
    model = Model(document)
    check_size(len(model.to_json()), "the model")
    return model


def needs_attention(note: str) -> bool:
    """Such notes come before the work, which the user may then wish to stop."""
    return "warning: " in note


def _copied(prepared: Prepared) -> Prepared:
    """Ids that lie among a table's freed cells would keep all that memory from the system."""
    copy: Prepared = pickle.loads(pickle.dumps(replace(prepared, log=None)))
    return replace(copy, log=prepared.log)


def _with_satisfaction(
    prepared: Prepared, settings: Settings, progress: Progress, measure: bool, choices: bool
) -> Document:
    examples, notes, plan = prepared.examples, list(prepared.notes), Plan.of(prepared, settings)
    progress(f"Learning from {len(examples):,} rows")
    rest, held_back = examples, None
    if len(np.unique(examples.customers)) >= _FEWEST_CUSTOMERS:
        rest, held_back = holdout.split(examples, bool(plan), bool(plan and plan.has_many_products))
    experts, draft = _experts(examples, rest, settings, plan, progress)
    document = assemble(experts, examples, prepared, settings)
    if plan:
        factors, note = trial.learn(document, examples, plan, progress)
        document = document.model_copy(update={"history": factors})
        notes.append(note)
    if not document.experts and not document.history and not prepared.log:
        fix = "lower --min-support" if settings.method == "paper" else "add other columns"
        notes.append(
            f"warning: no expert was found, so this model knows only the base rates; {fix},"
            " or train on more rows"
        )
        progress(notes[-1])
    quality, groups = None, None
    if measure and held_back is not None:
        part = (
            "the latest fifth of the ratings"
            if settings.time
            else f"a fifth of the {'ratings' if plan else 'customers'}"
        )
        progress(f"Evaluating: testing a draft on {part}, which it has not seen")
        drafted = assemble(draft(), rest, prepared, settings)
        if plan:
            drafted = drafted.model_copy(update={"history": trial.draft(drafted, rest, plan)})
        outcomes = holdout.outcomes_on(Model(drafted), rest, held_back, bool(settings.customer))
        # The draft's lists go by satisfaction alone, and those of a model with choices do not.
        quality, groups = outcomes.quality(), by_group(outcomes, with_lists=not choices)
    training = Training(
        rows=len(examples),
        settings=settings.as_used(),
        notes=tuple(notes),
        held_back=quality,
        by_group=groups or None,
    )
    return document.model_copy(update={"training": training})


def _experts(
    examples: Examples, rest: Examples, settings: Settings, plan: Plan | None, progress: Progress
) -> tuple[Learned, Callable[[], Learned]]:
    """And what gives a draft of them from `rest` alone."""
    if settings.method == "paper":
        from .experts import paper_method  # It needs scikit-learn, which takes a second to import.

        return paper_method.learn(examples, settings), partial(paper_method.learn, rest, settings)
    shared = (plan.for_experts, plan.has_many_products) if plan else (None, False)
    if len(examples) < _ROWS_TO_SPARE:
        learned = FittedMethod(examples, settings, progress, *shared).learn(examples)
        return learned, lambda: FittedMethod(rest, settings, lambda _: None, *shared).draft()
    method = FittedMethod(rest, settings, progress, *shared)
    return method.learn(examples), method.draft
