"""For each customer, a shortlist that holds their best products."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from needrate.common.arrays import Flags, Floats, Integers
from needrate.models.decisions import in_steps
from needrate.models.necessity import Matrix

# An estimate can be a little off, so this many times `top`, and this many more, are scored in full.
_SPARE_FACTOR, _SPARE = 3, 20
_BLOCK = 64

MOST_DRAWN = 200


@dataclass(frozen=True)
class Ranking:
    """What one customer asks of the catalogue."""

    customer: int
    top: int
    excluded: Integers
    allowed: Flags | None = None

    def open_among(self, size: int) -> Flags:
        """By product of the catalogue, whether the customer may have it."""
        is_open = np.ones(size, bool) if self.allowed is None else self.allowed.copy()
        is_open[self.excluded] = False
        return is_open


def spare(top: int) -> int:
    return _SPARE_FACTOR * top + _SPARE


def highest(scores: Matrix, ranking: Ranking, count: int) -> Integers:
    """The positions of the highest scores among the products that it may have, in no order."""
    if ranking.allowed is not None:
        scores = np.where(ranking.allowed, scores, -np.inf)
    scores[ranking.excluded] = -np.inf
    floor = -np.inf
    if len(scores) > 2 * count * _BLOCK:
        # Each block's best is a product, so that many score at least this. It saves most sorting.
        bests = scores[: len(scores) // _BLOCK * _BLOCK].reshape(_BLOCK, -1).max(axis=0)
        floor = np.partition(bests, -count)[-count]
    kept = np.flatnonzero(scores > floor if floor == -np.inf else scores >= floor)
    return kept if len(kept) <= count else kept[np.argpartition(scores[kept], -count)[-count:]]


def highest_by_name(
    products: Integers, satisfaction: Floats, ids: Sequence[str], count: int
) -> Integers:
    """The best `count` of more products. As in a prediction event, equals go by name."""
    steps = in_steps(satisfaction)
    least = np.partition(steps, -count)[-count]
    better, tied = products[steps > least], products[steps == least].tolist()
    return np.append(better, sorted(tied, key=ids.__getitem__)[: count - len(better)])


def drawn(ranking: Ranking, size: int, shortlist: Integers, seed: int) -> tuple[Integers, float]:
    """Some of the other products that it may have, at random, and what share of them those are."""
    others = ranking.open_among(size)
    others[shortlist] = False
    if len(positions := np.flatnonzero(others)) <= MOST_DRAWN:
        return positions, 1
    return np.random.default_rng(seed).choice(positions, MOST_DRAWN, False), MOST_DRAWN / len(
        positions
    )


def exact_scores(satisfaction: Floats, name_ranks: Integers) -> Floats:
    """No two are equal: as in a prediction event, equal probabilities go by name."""
    return in_steps(satisfaction) - name_ranks / len(name_ranks)
