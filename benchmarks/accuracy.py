"""Five-fold accuracy and log-loss on the suite: python -m benchmarks.accuracy DATA_FOLDER."""

import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import product
from multiprocessing import get_context
from pathlib import Path

import click
import numpy as np
import pandas as pd
from sklearn.model_selection import KFold

from needrate.common.arrays import Flags, Floats, Integers
from needrate.common.lookup import UNKNOWN
from needrate.trainer.dataset.sources import Tables
from needrate.trainer.evaluation.cases import Cases
from needrate.trainer.evaluation.outcomes import accuracy, log_loss
from needrate.trainer.settings import Settings
from needrate.trainer.training import train

from . import suite

FOLDS = 5
HIDDEN_SHARE = 0.3


@dataclass(frozen=True)
class Fit:
    labels: list[str]
    predict: Callable[[Integers, Flags], Floats]
    """Probabilities for some rows, given which of their cells are hidden."""
    experts: float = np.nan
    conditions: float = np.nan


def fit_needrate(method: str, data: suite.DataSet, rows: Integers) -> Fit:
    chosen = np.isin(np.arange(len(data.table)), rows).tolist()
    model = train(
        data.table.where(chosen), Settings.checked(**data.roles, method=method), measure=False
    )
    experts = model.document.experts
    cases = Cases.of(model, Tables(data.table))
    positions = [data.inputs.index(one.column) for one in model.document.attributes]

    def predict(tested: Integers, hidden: Flags) -> Floats:
        shown = cases.where(tested)
        shown.levels[hidden[:, positions]] = UNKNOWN
        if product := model.catalogue.column:
            shown.products[hidden[:, data.inputs.index(product)]] = UNKNOWN
        return shown.probabilities(model)

    longest = max((len(expert.when) for expert in experts), default=0)
    return Fit(list(model.document.ratings.labels), predict, len(experts), longest)


def fit_peer(peer: str, data: suite.DataSet, rows: Integers) -> Fit:
    frame, ratings = data.frame(), np.array(data.table.columns[data.rating])
    if peer == "lightgbm":
        from .tuned_lightgbm import tuned_lightgbm

        learner = tuned_lightgbm(frame.iloc[rows], ratings[rows])
    elif peer == "ebm":
        from interpret.glassbox import ExplainableBoostingClassifier

        learner = ExplainableBoostingClassifier(outer_bags=2, n_jobs=1)
    else:
        from sklearn.dummy import DummyClassifier

        learner = DummyClassifier()
    learner.fit(frame.iloc[rows], ratings[rows])
    return Fit(
        list(learner.classes_),
        lambda tested, hidden: learner.predict_proba(frame.iloc[tested].mask(hidden)),
    )


LEARNERS = {
    **{method: partial(fit_needrate, method) for method in ("fitted", "paper")},
    **{peer: partial(fit_peer, peer) for peer in ("lightgbm", "ebm", "base-rates")},
}


def measure(folder: Path, job: tuple[str, str, int]) -> dict[str, object]:
    name, learner, fold = job
    warnings.simplefilter("ignore")
    data = suite.load(folder, name)
    splits = KFold(FOLDS, shuffle=True, random_state=0).split(np.arange(len(data.table)))
    rows, tested = list(splits)[fold]
    fit = LEARNERS[learner](data, rows)
    # A rating that training never saw gets an extra column, of probability 0.
    given = np.array(data.table.columns[data.rating])[tested]
    ratings = np.array([[*fit.labels, label].index(label) for label in given])
    hidden = np.random.default_rng(fold).random((len(tested), len(data.inputs))) < HIDDEN_SHARE
    full, partly = (
        np.pad(fit.predict(tested, cells), ((0, 0), (0, 1))) for cells in (hidden & False, hidden)
    )
    return {
        "data": name,
        "learner": learner,
        "accuracy": accuracy(full, ratings),
        "log-loss": log_loss(full, ratings),
        f"log-loss with {HIDDEN_SHARE:.0%} of cells hidden": log_loss(partly, ratings),
        "experts": fit.experts,
        "conditions": fit.conditions,
    }


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--learner", "learners", multiple=True, type=click.Choice(list(LEARNERS)))
@click.option("--data", "names", multiple=True, help="Only this table.")
@click.option("--processes", type=click.IntRange(min=1), help="[default: one a core]")
def main(
    folder: Path, learners: tuple[str, ...], names: tuple[str, ...], processes: int | None
) -> None:
    jobs = product(names or suite.names(folder), learners or LEARNERS, range(FOLDS))
    with ProcessPoolExecutor(processes, mp_context=get_context("spawn")) as pool:
        results = pd.DataFrame(pool.map(partial(measure, folder), jobs))
    # Peers have no experts.
    for figure in results.drop(columns="conditions").dropna(axis=1, how="all").columns[2:]:
        table = results.pivot_table(figure, "data", "learner", sort=False)
        table.loc["mean"] = table.mean()
        click.echo(f"\n{figure}\n{table.round(0 if figure == 'experts' else 4)}")
    if sizes := results.dropna().groupby("learner"):
        click.echo(f"\n{sizes.agg({'experts': ['median', 'max'], 'conditions': 'max'})}")


if __name__ == "__main__":
    main()
