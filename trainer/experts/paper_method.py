"""The `paper` method of Jiang, Shang and Liu (2010): mine, group, prune twice, weigh."""

from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from needrate.trainer.dataset.examples import Examples
from needrate.trainer.settings import Settings

from .learned import Learned, LearnedExpert
from .mining import mine
from .pruning import with_coverage, without_inferior
from .weights import weigh


def learn(examples: Examples, settings: Settings) -> Learned:
    with threadpool_limits(1):  # Training's own limit came before scikit-learn was loaded.
        experts = _of_each_product(examples, settings)
    if settings.max_experts:
        heaviest = sorted(experts, key=lambda expert: (-expert.weight, -expert.rows))
        kept = set(heaviest[: settings.max_experts])
        experts = [expert for expert in experts if expert in kept]
    return Learned(experts)


def _of_each_product(examples: Examples, settings: Settings) -> list[LearnedExpert]:
    """The paper has a classifier for each product. Here each expert names its product instead."""
    column = examples.product
    of_product = {column, *examples.fixed}
    attributes = [at for at in range(len(examples.attributes)) if at not in of_product]
    if column is None:
        return _classifier(examples, attributes, settings)
    experts = []
    for product in range(len(examples.attributes[column].shares)):
        rated = examples.take(np.flatnonzero(examples.levels[:, column] == product))
        clause = (column, frozenset([product]))
        experts += [
            replace(expert, precondition=tuple(sorted((clause, *expert.precondition))))
            for expert in _classifier(rated, attributes, settings)
        ]
    return experts


def _classifier(
    examples: Examples, attributes: list[int], settings: Settings
) -> list[LearnedExpert]:
    if len(examples) < max(settings.min_coverage, 1):
        return []
    experts = mine(examples, attributes, settings)
    experts = without_inferior(experts, settings.tolerance)
    experts = with_coverage(experts, examples, settings.min_coverage)
    return weigh(experts, examples, attributes)
