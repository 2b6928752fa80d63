"""A recommender's usual figures, for returning customers, new customers and new products."""

import numpy as np

from needrate.common.arrays import Flags, Floats, Integers
from needrate.common.lookup import UNKNOWN
from needrate.models.document import MODEL, Figures
from needrate.recommend.retrieval import Ranking, highest

from .cases import Cases
from .list_quality import TOP, ndcg
from .outcomes import Outcomes, log_loss

MEAN, POPULARITY = "product mean", "popularity"

_MOST_RANKED = 1000


def by_group(outcomes: Outcomes, with_lists: bool = True) -> dict[str, dict[str, Figures]]:
    """By group, and then by who predicts. Empty unless rows name customers and products."""
    cases, catalogue = outcomes.cases, outcomes.model.catalogue
    if not catalogue or (cases.customers == UNKNOWN).all():
        return {}
    is_new = np.append(catalogue.popularity, 0) == 0
    of_new, returns = is_new[cases.products], cases.histories.counts[cases.slots] > 0
    groups = {
        "returning customers": (~of_new & returns, None),
        "new customers": (~of_new & ~returns, None),
        "new products": (of_new, is_new[:-1]),
    }
    return {
        name: _figures(outcomes.where(rows), among, with_lists)
        for name, (rows, among) in groups.items()
        if rows.any()
    }


def _figures(outcomes: Outcomes, among: Flags | None, with_lists: bool) -> dict[str, Figures]:
    """Lists are drawn from the products that `among` marks, or from all."""
    cases, scale = outcomes.cases, outcomes.model.document.ratings
    catalogue, objective = outcomes.model.catalogue, outcomes.model.recommender.objective
    satisfying, numbers = scale.satisfying(), scale.numbers()
    is_satisfied = satisfying[outcomes.ratings]
    ranked, relevant = _sample(cases, is_satisfied & with_lists)
    rankings = Ranking.each(ranked.histories.take(ranked.slots), TOP, among)
    candidates = len(catalogue) if among is None else int(among.sum())

    def figures(probabilities: Floats | None, scores: Floats, lists: list[Integers]) -> Figures:
        errors = None
        if probabilities is not None and numbers is not None:
            errors = probabilities @ numbers - numbers[outcomes.ratings]
        found = {
            "rmse": None if errors is None else np.sqrt((errors**2).mean()),
            "log_loss": None
            if probabilities is None
            else log_loss(probabilities, outcomes.ratings),
            "auc": auc(cases.customers, scores, is_satisfied),
            "ndcg": ndcg(lists, relevant).mean() if lists else None,
            "coverage": len(np.unique(np.concatenate(lists))) / candidates if lists else None,
        }
        rounded = {name: round(float(it), 4) for name, it in found.items() if it is not None}
        return Figures(rows=len(is_satisfied), **rounded)

    def baseline(probabilities: Floats | None, scores: Floats) -> Figures:
        # Lists go by four decimals, so the scores' ranks stand for them.
        ranks = np.unique(scores[:-1], return_inverse=True)[1].astype(np.float32)
        lists = [products for products, _ in highest(objective, ranks[None], rankings)]
        return figures(probabilities, scores[cases.products], lists)

    direction = 0 if numbers is None else scale.direction(numbers)
    means = catalogue.base_rates @ (
        satisfying if numbers is None or not direction else direction * numbers
    )
    return {
        MODEL: figures(
            outcomes.probabilities,
            outcomes.probabilities @ satisfying,
            ranked.lists(outcomes.model, TOP, among),
        ),
        MEAN: baseline(catalogue.base_rates[cases.products], means),
        POPULARITY: baseline(None, np.append(catalogue.popularity, 0.0)),
    }


def auc(customers: Integers, scores: Floats, is_satisfied: Flags) -> float | None:
    """How often a customer's satisfied rating outscores another of theirs, on average."""
    named = customers != UNKNOWN
    _, who = np.unique(customers[named], return_inverse=True)
    _, order = np.unique(scores[named].round(9), return_inverse=True)
    counts, satisfied = np.bincount(who), np.bincount(who, is_satisfied[named])
    _, ties, sizes = np.unique(who * len(who) + order, return_inverse=True, return_counts=True)
    ranks = (sizes.cumsum() - (sizes - 1) / 2)[ties] - (np.cumsum(counts) - counts)[who]
    wins, pairs = (
        np.bincount(who, ranks * is_satisfied[named]) - satisfied * (satisfied + 1) / 2,
        satisfied * (counts - satisfied),
    )
    return float((wins[pairs > 0] / pairs[pairs > 0]).mean()) if pairs.any() else None


def _sample(cases: Cases, is_satisfied: Flags) -> tuple[Cases, list[Integers]]:
    """Of some customers: the row with their shortest history, and what satisfied them."""
    hits = np.flatnonzero(is_satisfied & (cases.customers != UNKNOWN) & (cases.products != UNKNOWN))
    hits = hits[np.lexsort((cases.histories.counts[cases.slots[hits]], cases.customers[hits]))]
    starts = np.flatnonzero(np.diff(cases.customers[hits], prepend=UNKNOWN))
    ends = np.append(starts[1:], len(hits))
    sample = np.sort(np.random.default_rng(0).permutation(len(starts))[:_MOST_RANKED])
    relevant = [np.unique(cases.products[hits[starts[at] : ends[at]]]) for at in sample]
    return cases.where(hits[starts[sample]]), relevant
