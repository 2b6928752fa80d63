"""Trains a model on a table, and measures it on rows that were held back."""

import os
import pickle
import threading
import time
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from joblib import Parallel, cpu_count, delayed
from threadpoolctl import threadpool_limits

from needrate.models import Model
from needrate.models.document import Document, Figures, Quality, Training
from needrate.models.file import check_size
from needrate.tables.table import Table

from .assembly import assemble
from .choices.learning import with_choices
from .dataset.examples import Examples
from .dataset.preparation import Prepared, prepare
from .dataset.sources import Tables
from .evaluation import holdout
from .evaluation.by_group import by_group
from .experts import fitted_method, paper_method
from .experts.learned import Learned
from .factors import trial
from .factors.plan import Plan
from .settings import Settings

Progress = Callable[[str], None]

_FEWEST_CUSTOMERS = 10
_IDLE_SECONDS = 10
"""Then the process that measured ends, and leaves its memory to the learning of choices."""
_CELLS_WORTH_A_PROCESS = 20_000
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
    """With `measure`, a second model is trained without some rows, and evaluated on those.

    Without `choices`, only satisfaction is learned, even from a log. With `since`, they are
    learned from the rows from that time on.
    """
    tables = tables if isinstance(tables, Tables) else Tables(tables)
    given = filter(None, (tables.ratings, tables.products, tables.customers))
    bins = int(np.clip(_RANGES_IN_ALL // sum(len(part.columns) for part in given), *_RANGES_EACH))
    prepared = prepare(tables, settings, settings.bins if settings.method == "paper" else bins)
    del tables, given  # A long table's text takes more memory than its examples do.
    prepared = _copied(prepared)
    for line in prepared.notes:
        progress(line)
    if len(prepared.examples):
        # Nearly everything is kept, so figures on returns would say little for twice the time.
        measure_ratings = measure and not prepared.scale.of_returns
        document = _with_satisfaction(prepared, settings, progress, measure_ratings)
    else:
        assert prepared.log
        training = Training(
            rows=len(prepared.log), settings=settings.as_used(), notes=prepared.notes
        )
        document = assemble(Learned([]), prepared.examples, prepared, settings)
        document = document.model_copy(update={"training": training})
    if choices and prepared.log is not None:
        with threadpool_limits(1):
            document = with_choices(document, prepared, progress, since)
    model = Model(document)
    check_size(len(model.to_json()), "the model")
    return model


def _copied(prepared: Prepared) -> Prepared:
    """Ids that lie among a table's freed cells would keep all that memory from the system."""
    copy: Prepared = pickle.loads(pickle.dumps(replace(prepared, log=None)))
    return replace(copy, log=prepared.log)


def _with_satisfaction(
    prepared: Prepared, settings: Settings, progress: Progress, measure: bool
) -> Document:
    notes = list(prepared.notes)
    plan = Plan.of(prepared, settings)
    jobs = 2 if measure and prepared.examples.levels.size > _CELLS_WORTH_A_PROCESS else 1
    measuring = Parallel(
        min(jobs, cpu_count()),
        return_as="generator",
        max_nbytes=None,
        idle_worker_timeout=_IDLE_SECONDS,
        initializer=_end_with,
        initargs=(os.getpid(),),
    )([delayed(_measure)(replace(prepared, log=None), settings, plan)] if measure else [])
    progress(f"Learning from {len(prepared.examples):,} rows")
    document, note = _learn(prepared.examples, prepared, settings, plan, progress)
    if note:
        notes.append(note)
        progress(note)
    if not document.experts and not document.history and not prepared.log:
        fix = "lower --min-support" if settings.method == "paper" else "add other columns"
        notes.append(
            f"warning: no expert was found, so this model knows only the base rates; {fix},"
            " or train on more rows"
        )
        progress(notes[-1])
    if measure:
        part = (
            "the latest fifth of the ratings"
            if settings.time
            else f"a fifth of the {'ratings' if plan else 'customers'}"
        )
        progress(f"Evaluating: training again without {part}, to test on them")
    ((held_back, groups),) = list(measuring) or [(None, None)]
    training = Training(
        rows=len(prepared.examples),
        settings=settings.as_used(),
        notes=tuple(notes),
        held_back=held_back,
        by_group=groups or None,
    )
    return document.model_copy(update={"training": training})


def _end_with(parent: int) -> None:
    """Run by a child process, since a parent that is killed can't stop it."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.1)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def _learn(
    examples: Examples,
    prepared: Prepared,
    settings: Settings,
    plan: Plan | None,
    progress: Progress,
) -> tuple[Document, str | None]:
    """And a note on factors, if they were tried."""
    # Left to themselves, the libraries' threads would sum in an order that varies between runs.
    with threadpool_limits(1):
        if settings.method == "paper":
            experts = paper_method.learn(examples, settings)
        else:
            shared = (plan.for_experts, plan.has_many_products) if plan else (None, False)
            experts = fitted_method.learn(examples, settings, progress, *shared)
        document = assemble(experts, examples, prepared, settings)
        if plan is None:
            return document, None
        factors, note = trial.learn(document, examples, plan, progress)
    return document.model_copy(update={"history": factors}), note


def _measure(
    prepared: Prepared, settings: Settings, plan: Plan | None
) -> tuple[Quality | None, dict[str, dict[str, Figures]] | None]:
    examples = prepared.examples
    if len(np.unique(examples.customers)) < _FEWEST_CUSTOMERS:
        return None, None
    rest, held_back = holdout.split(examples, bool(plan), bool(plan and plan.has_many_products))
    document, _ = _learn(rest, prepared, settings, plan, lambda _: None)
    outcomes = holdout.outcomes_on(Model(document), rest, held_back, bool(settings.customer))
    return outcomes.quality(), by_group(outcomes)
