"""History beside its peers: python -m benchmarks.personal DATA_FOLDER MOVIELENS_FOLDER"""

import sys
import time
import warnings
from collections.abc import Callable
from functools import partial
from importlib.metadata import distribution
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import click
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.model_selection import KFold
from sklearn.preprocessing import normalize

from needrate.common.arrays import Floats, Integers
from needrate.trainer.evaluation.by_group import auc
from needrate.trainer.evaluation.outcomes import Outcomes, log_loss
from needrate.trainer.training import train

from . import histories
from .histories import Split

Predict = Callable[[], Floats]
"""Gives each tested row's probabilities, or else its expected rating."""


def _scale(split: Split) -> Floats:
    return np.unique(split.train["rating"]).astype(float)


def fit_needrate(split: Split) -> Predict:
    model = train(split.tables(split.train), split.settings, measure=False)
    earlier = split.tables(split.history).ratings
    return lambda: Outcomes.on(model, split.tables(split.test), earlier).probabilities


def _attributes(split: Split, ratings: pd.DataFrame) -> pd.DataFrame:
    """Numbers as they are, a column a tag, and categories of up to 50 values."""
    joined = ratings.merge(split.products, "left").merge(split.customers, "left")
    columns = []
    for name, cells in joined.drop(columns=["customer", "product", "rating"]).items():
        numbers = pd.to_numeric(cells, errors="coerce")
        if name in split.options.get("tags", ()):
            columns.append(cells.str.get_dummies("|"))
        elif numbers.notna().mean() > 0.99 and name != "zip":
            columns.append(numbers)
        elif cells.nunique() <= 50:
            columns.append(cells.astype("category"))
    return pd.concat(columns, axis=1).set_axis(
        range(sum(c.shape[1] if c.ndim > 1 else 1 for c in columns)), axis=1
    )


def _who_rated_what(ratings: pd.DataFrame, count: int) -> list[tuple[Integers, sparse.csr_matrix]]:
    """Each row's customer with what they rated in the first `count` rows, and the converse."""
    customers, products = (pd.factorize(ratings[column])[0] for column in ("customer", "product"))
    rated = sparse.csr_matrix(
        (np.ones(count), (customers[:count], products[:count])),
        shape=(customers.max() + 1, products.max() + 1),
    )
    return [(customers, normalize(rated)), (products, normalize(rated.T))]


def fit_myfm(split: Split, *, who_rated_what: bool) -> Predict:
    """Ordered probit, rank 10, 200 sweeps, on ids and attributes, and perhaps who rated what."""
    # It asks pkg_resources, which setuptools no longer has, for its own version.
    stand_in = SimpleNamespace(DistributionNotFound=LookupError, get_distribution=distribution)
    sys.modules.setdefault("pkg_resources", stand_in)  # type: ignore[arg-type]
    import myfm

    both, count = pd.concat([split.train, split.test]), len(split.train)
    columns = [both["customer"], both["product"], *(c for _, c in _attributes(split, both).items())]
    blocks = []
    for at, cells in enumerate(columns):
        is_number = at > 1 and cells.dtype != "category"
        if is_number and cells.nunique() <= 2:
            blocks.append(sparse.csr_matrix(cells.fillna(0).to_numpy(float)[:, None]))
        else:
            codes, _ = pd.factorize(
                pd.qcut(cells, 10, duplicates="drop") if is_number else cells, use_na_sentinel=False
            )
            blocks.append(sparse.csr_matrix((np.ones(len(codes)), (np.arange(len(codes)), codes))))
    blocks.sort(key=lambda block: block.shape[1] == 1)
    shapes = [block.shape[1] for block in blocks if block.shape[1] > 1]
    shapes += filter(None, [len(blocks) - len(shapes)])
    features = sparse.hstack(blocks, format="csr")
    sides = _who_rated_what(both, count) if who_rated_what else []
    shapes += [rated.shape[1] for _, rated in sides]
    trained = [myfm.RelationBlock(ids[:count], rated) for ids, rated in sides]
    tested = [myfm.RelationBlock(ids[count:], rated) for ids, rated in sides]
    levels = np.searchsorted(_scale(split), split.train["rating"])
    learner = myfm.MyFMOrderedProbit(rank=10, random_seed=0)
    learner.fit(features[:count], levels, X_rel=trained, n_iter=200, group_shapes=shapes)
    return lambda: learner.predict_proba(features[count:], X_rel=tested)


def fit_svd(split: Split) -> Predict:
    import surprise

    reader = surprise.Reader(rating_scale=tuple(_scale(split)[[0, -1]]))
    data = surprise.Dataset.load_from_df(split.train[["customer", "product", "rating"]], reader)
    learner = surprise.SVD(random_state=0).fit(data.build_full_trainset())
    pairs = zip(split.test["customer"], split.test["product"], strict=True)
    return lambda: np.array([learner.predict(*pair).est for pair in pairs])


def _biases(known: pd.DataFrame, rows: pd.DataFrame) -> Floats:
    """The smoothed mean of each row's product and of its customer, beyond everyone's."""
    rest, found = known["rating"] - known["rating"].mean(), []
    for column in ("product", "customer"):
        groups = rest.groupby(known[column].to_numpy())
        biases = groups.sum() / (groups.size() + 10)
        rest = rest - known[column].map(biases).to_numpy()
        found.append(rows[column].map(biases).fillna(0))
    return np.array(found).T


def fit_lightgbm(split: Split) -> Predict:
    """On attributes, and on biases that are worked out without the row itself."""
    from .tuned_lightgbm import tuned_lightgbm

    known, count = split.train, len(split.train)
    biases = np.vstack([np.empty((count, 2)), _biases(known, split.test)])
    for rest, part in KFold(5, shuffle=True, random_state=0).split(known):
        biases[part] = _biases(known.iloc[rest], known.iloc[part])
    features = _attributes(split, pd.concat([known, split.test]))
    features[["product", "customer"]] = biases
    features.columns = features.columns.astype(str)
    levels = np.searchsorted(_scale(split), known["rating"])
    learner = tuned_lightgbm(features[:count], levels).fit(features[:count], levels)
    return lambda: learner.predict_proba(features[count:])


def fit_mean(split: Split) -> Predict:
    return lambda: split.train["rating"].mean() + _biases(split.train, split.test)[:, 0]


LEARNERS = {
    "needrate": fit_needrate,
    "myFM": partial(fit_myfm, who_rated_what=True),
    "myFM-plain": partial(fit_myfm, who_rated_what=False),
    "SVD": fit_svd,
    "LightGBM": fit_lightgbm,
    "mean": fit_mean,
}


def measure(split: Split, learner: str) -> dict[str, Any]:
    began = time.process_time()
    predict = LEARNERS[learner](split)
    seconds, predicted, scale = time.process_time() - began, predict(), _scale(split)
    given, middle = split.test["rating"].to_numpy(), scale[[0, -1]].mean()
    expected, scores, loss = predicted, predicted, None
    if predicted.ndim > 1:
        expected, scores = predicted @ scale, predicted @ (scale > middle)
        loss = log_loss(predicted, np.searchsorted(scale, given))
    return {
        "RMSE": np.sqrt(((expected - given) ** 2).mean()),
        "log-loss": loss,
        "AUC": auc(pd.factorize(split.test["customer"])[0], scores, given > middle),
        "CPU seconds": seconds,
    }


def splits(data: Path, movielens: Path) -> dict[str, Callable[[], Split]]:
    films = histories.movielens(movielens)
    return {
        "returning": lambda: films,
        "new-customers": lambda: films.with_new("customer"),
        "ten-ratings": lambda: films.with_new("customer", histories.GIVEN),
        "new-products": lambda: films.with_new("product"),
        "restaurants": lambda: histories.restaurants(data / "restaurant.csv"),
        "half-stars": lambda: histories.synthetic(40_000, 800, 1000, step=0.5),
        "context": lambda: histories.synthetic(20_000, 300, 800, context=True),
        "sparse": lambda: histories.synthetic(20_000, 30_000, 3000),
    }


FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)


@click.command(help=__doc__)
@click.argument("data", type=FOLDER)
@click.argument("movielens", type=FOLDER)
@click.option("--learner", "learners", multiple=True, type=click.Choice(list(LEARNERS)))
@click.option("--split", "names", multiple=True, help="Only this one.")
def main(data: Path, movielens: Path, learners: tuple[str, ...], names: tuple[str, ...]) -> None:
    warnings.simplefilter("ignore")
    makers = splits(data, movielens)
    for name in names or makers:
        split = makers[name]()
        # The peers can't use a new customer's ratings without training again.
        able = ["needrate"] if name == "ten-ratings" else LEARNERS
        if tried := [learner for learner in learners or LEARNERS if learner in able]:
            figures = pd.DataFrame({learner: measure(split, learner) for learner in tried})
            click.echo(f"\n{name}\n{figures.T.astype(float).round(4)}")


if __name__ == "__main__":
    main()
