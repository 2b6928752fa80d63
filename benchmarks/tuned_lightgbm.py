"""LightGBM, with its leaves and rounds chosen by cross-validation within the training rows."""

import lightgbm
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.model_selection import KFold

LEAVES = 4, 16, 64
MOST_ROUNDS = 1000
FOLDS = 3


def tuned_lightgbm(features: pd.DataFrame, ratings: ArrayLike) -> lightgbm.LGBMClassifier:
    """Not yet fitted. The choice is by log-loss."""
    labels, levels = np.unique(ratings, return_inverse=True)
    multiclass = {"objective": "multiclass", "num_class": len(labels)}
    objective = multiclass if len(labels) > 2 else {"objective": "binary"}
    trials = []
    for leaves in LEAVES:
        # The curves end at the best round.
        losses, _ = lightgbm.cv(
            objective | {"num_leaves": leaves, "verbose": -1, "num_threads": 1},
            lightgbm.Dataset(features, levels),
            MOST_ROUNDS,
            folds=KFold(FOLDS, shuffle=True, random_state=0).split(features),
            callbacks=[lightgbm.early_stopping(20, verbose=False, min_delta=1e-4)],
        ).values()
        trials.append((losses[-1], leaves, len(losses)))
    _, leaves, rounds = min(trials)
    return lightgbm.LGBMClassifier(num_leaves=leaves, n_estimators=rounds, verbose=-1, n_jobs=1)
