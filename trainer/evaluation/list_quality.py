"""How well a model's top tens hold what customers chose next, beside the simplest lists."""

from collections.abc import Sequence

import numpy as np

from needrate.common.arrays import Flags, Floats, Integers
from needrate.common.kinds import PURCHASE
from needrate.models import Model
from needrate.models.choices.choices import LEAST_REPEAT_RATE
from needrate.models.document import BESTSELLERS, MODEL, ListQuality
from needrate.recommend.actions import Actions
from needrate.trainer.choices.questions import Questions

TOP = 10
OWN = "their own most bought"

_GAINS = 1 / np.log2(np.arange(TOP) + 2)
_AT_ONCE = 50


def ndcg(lists: Sequence[Integers], wanted: Sequence[Integers]) -> Floats:
    """Of each list.

    >>> ndcg([np.array([4, 7]), np.array([7, 4])], [np.array([4])] * 2).round(3).tolist()
    [1.0, 0.631]
    """
    pairs = zip(lists, wanted, strict=True)
    return np.array([_GAINS[: len(a)] @ np.isin(a, b) / _GAINS[: len(b)].sum() for a, b in pairs])


def list_quality(
    model: Model, questions: Questions, levels: Integers, among: Flags | None = None
) -> ListQuality | None:
    """`levels` is by profile. Only the products `among` are listed or wanted."""
    is_open = np.ones(len(model.catalogue), bool) if among is None else among
    questions = questions.take(np.flatnonzero([is_open[each].any() for each in questions.wanted]))
    if not len(questions):
        return None
    lists: list[Integers] = []
    for first in range(0, len(questions), _AT_ONCE):
        some = questions.take(np.arange(first, min(first + _AT_ONCE, len(questions))))
        profiles = levels[some.profiles].astype(np.intp)
        lists += model.recommender.rank(profiles, some.pasts, TOP, among, some.times)
    wanted = [products[is_open[products]] for products in questions.wanted]
    ours = ndcg(lists, wanted)
    baselines = _baselines(model, questions.pasts, is_open)
    theirs = {name: ndcg(each, wanted) for name, each in baselines.items()}
    glad, regretted = (
        sum(np.isin(listed, products).sum() for listed, products in zip(lists, later, strict=True))
        for later in (wanted, questions.regretted)
    )
    return ListQuality(
        lists=len(lists),
        ndcg={name: round(gains.mean(), 4) for name, gains in ({MODEL: ours} | theirs).items()},
        errors={name: _error(ours - gains, questions.draws) for name, gains in theirs.items()},
        regret=round(regretted / (glad + regretted), 4) if regretted else None,
    )


def _baselines(model: Model, pasts: Actions, is_open: Flags) -> dict[str, list[Integers]]:
    """Like the model's lists, they hold what a customer has only if that is bought again."""
    assert model.document.choices
    sales, nothing = model.document.choices.sales, np.zeros(len(is_open))
    counts = sales.get("long trend", sales.get("buyers", sales.get("customers", nothing)))
    best = np.argsort(-counts, kind="stable")
    best, is_repeated = best[is_open[best]], sales.get("repeat rate", nothing) >= LEAST_REPEAT_RATE
    lists: dict[str, list[Integers]] = {BESTSELLERS: [], OWN: []}
    for rows in np.split(np.arange(len(pasts.products)), pasts.counts.cumsum()[:-1]):
        is_had = pasts.kinds[rows] >= PURCHASE
        had = pasts.products[rows[is_had]]
        top = best[: TOP + len(rows)]
        lists[BESTSELLERS].append(top := top[~np.isin(top, had[~is_repeated[had]])][:TOP])
        latest_first = (had if "buyers" in sales else pasts.products[rows])[::-1]
        own, places, times = np.unique(latest_first, return_index=True, return_counts=True)
        own = own[np.lexsort((places, -times))]
        own = own[is_repeated[own] & is_open[own]]
        lists[OWN].append(np.append(own, top[~np.isin(top, own)])[:TOP])
    return lists if is_repeated.any() else {BESTSELLERS: lists[BESTSELLERS]}


def _error(leads: Floats, customers: Floats) -> float:
    """Of their mean. One customer's questions are not independent."""
    sums = np.bincount(np.unique(customers, return_inverse=True)[1], leads - leads.mean())
    return round(float(np.linalg.norm(sums)) / len(leads), 4)
