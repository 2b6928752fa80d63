"""Which rows `train` holds back to measure a model on."""

import numpy as np

from needrate.common.lookup import UNKNOWN
from needrate.models import Model
from needrate.trainer.dataset.examples import Examples

from .cases import Cases, histories_of
from .outcomes import Outcomes

_PARTS = 5
_SHARE_OF_EACH = 0.07


def split(examples: Examples, for_history: bool, by_product: bool) -> tuple[Examples, Examples]:
    """The rows to learn from, and about a fifth to test on.

    Those are the latest, or else some customers'. For history they are also some products', and
    some ratings of everyone else.
    """
    if by_time := examples.latest(_PARTS):
        return by_time
    if not for_history:
        return next(examples.splits(_PARTS))
    random = np.random.default_rng(0)
    # Copies of a rating go together.
    pairs = examples.customers * (examples.products.max() + 2) + examples.products
    is_held = np.zeros(len(examples), bool)
    for ids in [pairs, examples.customers, *[examples.products] * by_product]:
        distinct, numbers = np.unique(ids, return_inverse=True)
        is_held |= random.permutation(len(distinct))[numbers] < _SHARE_OF_EACH * len(distinct)
    return examples.take(np.flatnonzero(~is_held)), examples.take(np.flatnonzero(is_held))


def outcomes_on(model: Model, rest: Examples, held_back: Examples, has_customers: bool) -> Outcomes:
    customers, slots = np.unique(held_back.customers, return_inverse=True)
    cases = Cases(
        levels=held_back.levels_under(model.document.attributes),
        products=held_back.products,
        are_current=True,
        customers=slots if has_customers else np.full(len(slots), UNKNOWN),
        histories=histories_of(customers, rest.customers, rest.products, rest.ratings),
        slots=slots,
    )
    return Outcomes.of(model, cases, held_back.ratings)
