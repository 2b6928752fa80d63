"""Trains a model on a table, and measures it on rows that were held back."""

from collections.abc import Callable

import numpy as np
from threadpoolctl import threadpool_limits

from needrate.models import Model, NeedrateError
from needrate.models.document import Training

from . import paper
from .assembly import assemble
from .evaluation import Outcomes
from .examples import Examples
from .preparation import prepare
from .settings import Settings
from .table import Table

Progress = Callable[[str], None]

_HELD_BACK_PARTS = 5
_FEWEST_TO_HOLD_BACK = 10


def train(table: Table, settings: Settings, progress: Progress = lambda _: None) -> Model:
    prepared = prepare(table, settings, settings.bins)
    examples = prepared.examples
    for note in prepared.notes:
        progress(note)

    def fit(rows: Examples) -> Model:
        # Threads would sum in an order that changes from run to run.
        with threadpool_limits(1):
            return Model(assemble(paper.learn(rows, settings), rows, prepared, settings))

    progress(f"Learning from all {len(examples):,} rows")
    document = fit(examples).document
    if not document.experts:
        raise NeedrateError(
            f"{table.source}: no expert is left after mining and pruning; lower --min-support or"
            " --min-coverage, or train on more rows"
        )
    quality = None
    if len(np.unique(examples.customers)) >= _FEWEST_TO_HOLD_BACK:
        rest, held_back = examples.splits(_HELD_BACK_PARTS)[0]
        progress(f"Learning again without {len(held_back):,} rows, to measure on those")
        quality = Outcomes.of(fit(rest), held_back.levels, held_back.ratings).quality()
    training = Training(
        rows=len(examples),
        settings=settings.model_dump(mode="json", exclude_none=True),
        notes=prepared.notes,
        held_back=quality,
    )
    return Model(document.model_copy(update={"training": training}))
