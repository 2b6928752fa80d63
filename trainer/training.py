"""Trains a model on a table, and measures it on rows that were held back."""

from collections.abc import Callable

import numpy as np
from joblib import Parallel, cpu_count, delayed
from threadpoolctl import threadpool_limits

from needrate.models import Model
from needrate.models.document import Quality, Training
from needrate.models.model import check_size

from .assembly import assemble
from .cases import Cases
from .dataset.examples import Examples
from .dataset.notes import WARNING
from .dataset.preparation import Prepared, prepare
from .dataset.sources import Tables
from .evaluation import Outcomes
from .fitted import learning as fitted
from .paper import learning as paper
from .settings import Settings
from .tables.table import Table

Progress = Callable[[str], None]

_HELD_BACK_PARTS = 5
_FEWEST_CUSTOMERS = 10
_CELLS_WORTH_A_PROCESS = 20_000
# The search's time grows with the number of ranges, so a wide table gets fewer for each column.
_RANGES_IN_ALL = 4096
_RANGES_EACH = (16, 255)


def train(
    tables: Table | Tables,
    settings: Settings,
    progress: Progress = lambda _: None,
    measure: bool = True,
) -> Model:
    """With `measure`, a second model is trained without some rows, and evaluated on those."""
    tables = tables if isinstance(tables, Tables) else Tables(tables)
    given = filter(None, (tables.ratings, tables.products, tables.customers))
    bins = int(np.clip(_RANGES_IN_ALL // sum(len(one.columns) for one in given), *_RANGES_EACH))
    prepared = prepare(tables, settings, settings.bins if settings.method == "paper" else bins)
    notes = list(prepared.notes)
    for note in notes:
        progress(note)
    jobs = 2 if measure and prepared.examples.levels.size > _CELLS_WORTH_A_PROCESS else 1
    measuring = Parallel(min(jobs, cpu_count()), return_as="generator", max_nbytes=None)(
        [delayed(_held_back_quality)(prepared, settings)] if measure else []
    )
    progress(f"Learning from {len(prepared.examples):,} rows")
    document = _learn(prepared.examples, prepared, settings, progress).document
    if not document.experts:
        fix = "lower --min-support" if settings.method == "paper" else "add other columns"
        notes.append(
            f"{WARNING}no expert was found, so this model knows only the base rates; {fix},"
            " or train on more rows"
        )
        progress(notes[-1])
    if measure:
        part = "the latest fifth of the ratings" if settings.time else "a fifth of the customers"
        progress(f"Evaluating: training again without {part}, to test on them")
    (held_back,) = list(measuring) or [None]
    training = Training(
        rows=len(prepared.examples),
        settings=settings.as_used(),
        notes=tuple(notes),
        held_back=held_back,
    )
    model = Model(document.model_copy(update={"training": training}))
    check_size(len(model.to_json()), "the model", document.format)
    return model


def _learn(examples: Examples, prepared: Prepared, settings: Settings, progress: Progress) -> Model:
    # Left to themselves, the libraries' threads would sum in an order that varies between runs.
    with threadpool_limits(1):
        if settings.method == "paper":
            learned = paper.learn(examples, settings)
        else:
            learned = fitted.learn(examples, settings, progress)
    return Model(assemble(learned, examples, prepared, settings))


def _held_back_quality(prepared: Prepared, settings: Settings) -> Quality | None:
    if len(np.unique(prepared.examples.customers)) < _FEWEST_CUSTOMERS:
        return None
    examples = prepared.examples
    rest, held_back = examples.latest(_HELD_BACK_PARTS) or next(examples.splits(_HELD_BACK_PARTS))
    model = _learn(rest, prepared, settings, lambda _: None)
    cases = Cases(held_back.levels_under(model.document.attributes), held_back.products, True)
    return Outcomes.of(model, cases, held_back.ratings).quality()
