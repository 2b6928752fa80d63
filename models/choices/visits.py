"""What each customer of a batch asks for, and in which contexts, as kernels take it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from needrate.common.arrays import Floats, FloatTable, Integers, IntegerTable
from needrate.common.kernels import kernel
from needrate.recommend.choosing import Request
from needrate.recommend.query import LIST_KINDS

from .traits import CONTEXTS, length_of

ALWAYS, LENGTH, NO_PAST, EARLIER = range(len(CONTEXTS))
NEVER, REPEATS, AS_USUAL = range(3)
"""Whether a list may hold what the customer has bought."""

_SHARES = {"similar": 0.2, "together": 0.3, "trending": 0.3, "bestsellers": 0.15}
_PERSONAL_SHARES = tuple(_SHARES.get(kind, 1.0) for kind in LIST_KINDS)
_KINDS = {kind: at for at, kind in enumerate(LIST_KINDS)}
CODES_OF_REPEATS = {False: NEVER, True: REPEATS, None: AS_USUAL}


class Visits(NamedTuple):
    """By customer."""

    kinds: Integers
    """Positions in LIST_KINDS."""
    repeats: Integers
    shares: Floats
    """How far their own past and group count."""
    contexts: FloatTable


def asked_by(requests: Sequence[Request]) -> IntegerTable:
    return np.array(
        [(_KINDS[each.kind], CODES_OF_REPEATS[each.repeats], each.is_baseline) for each in requests]
    )


@kernel
def visits_of(
    asked: IntegerTable, starts: Integers, nows: Floats, longest: int, end: float
) -> Visits:
    """The training tables have this `end`, and a past counts as `longest` at most."""
    whole, shares = np.empty((2, len(asked)), np.intp), np.empty(len(asked))
    contexts = np.empty((len(asked), EARLIER + 1))
    for at in range(len(asked)):
        whole[0, at], whole[1, at] = asked[at, 0], asked[at, 1]
        shares[at] = 0.0 if asked[at, 2] else _PERSONAL_SHARES[asked[at, 0]]
        length = length_of(starts[at + 1] - starts[at], longest)
        contexts[at, ALWAYS], contexts[at, LENGTH] = 1, length
        contexts[at, NO_PAST], contexts[at, EARLIER] = length == 0, nows[at] < end
    return Visits(whole[0], whole[1], shares, contexts)
