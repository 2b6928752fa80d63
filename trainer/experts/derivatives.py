"""The log-likelihood's scores, gradient and Hessian: the sums over all rows, compiled.

Adding a number to every rating's score changes nothing. So the last rating's stays at 0, and
terms and residuals leave it out.
"""

from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np

from needrate.common.arrays import Floats, Integers, Octets, Singles, SingleTable
from needrate.common.kernels import kernel, reduction

from .memberships import SURE, Chances

_TILE = 512
"""So many rows are worked on at once, in the fastest cache."""
_SKETCH_TILES = 8


class Directions(NamedTuple):
    """Ways in which scores can change. Each is a sum of parts, and these arrays are by part.

    A part adds its term to the rows that have both of two features, which may be the same.
    """

    owners: Integers
    firsts: Integers
    seconds: Integers
    terms: SingleTable

    @classmethod
    def of(cls, owners: Integers, firsts: Integers, seconds: Integers, terms: Floats) -> Self:
        """`terms` has the shape (parts, ratings)."""
        relative = (terms[:, :-1] - terms[:, -1:]) / SURE
        return cls(owners, firsts, seconds, np.ascontiguousarray(relative, np.float32))

    @property
    def size(self) -> int:
        return int(self.owners[-1]) + 1


def scores_of(features: Chances, directions: Directions, weights: Floats) -> SingleTable:
    """Shape (ratings, rows). Each direction must be one feature's own."""
    scores = np.zeros((directions.terms.shape[1] + 1, features.shape[1]), np.float32)
    _add_scores(features, directions.terms * weights[:, None].astype(np.float32), scores)
    return scores


def gradient_of(features: Chances, directions: Directions, residuals: SingleTable) -> Floats:
    gradient = np.zeros(directions.size)
    _add_slopes(features, directions, residuals, gradient)
    return gradient


def hessian_of(features: Chances, directions: Directions, probabilities: SingleTable) -> Floats:
    """Negated. It is exact for few rows, and for many, good to about 2% in any direction.

    A row's own Hessian, diag(p) - ppᵀ, is a sum of squares: one for each rating against all later
    ones. Their roots are added up, with random signs, in a few thousand columns, and only those
    are squared. That is a CountSketch (Clarkson and Woodruff, 2013).
    """
    ratings, rows = probabilities.shape
    later = probabilities[1:].copy()
    for rating in reversed(range(ratings - 2)):
        later[rating] += later[rating + 1]
    own = probabilities[:-1]
    roots = np.sqrt(own * later / (own + later)) * _signs(ratings - 1, rows)
    tiles = min(-(-rows // _TILE) * (ratings - 1), _SKETCH_TILES)
    sketch = np.zeros((directions.size, max(tiles, 1) * min(rows, _TILE)), np.float32)
    _add_roots(features, directions, probabilities, roots, roots / later, sketch)
    return np.asarray(sketch @ sketch.T, np.float64)


@lru_cache(8)
def _signs(*shape: int) -> SingleTable:
    return np.random.default_rng(0).choice(np.array([-1, 1], np.float32), shape)


@kernel
def _add_scores(features: Chances, terms: SingleTable, scores: SingleTable) -> None:
    for start in range(0, features.shape[1], 4 * _TILE):
        for feature in range(len(terms)):
            chances = features[feature][start : start + 4 * _TILE]
            for rating in range(terms.shape[1]):
                sums, term = scores[rating][start:], terms[feature, rating]
                for row in range(len(chances)):
                    sums[row] += term * np.float32(chances[row])


@kernel
def _add_slopes(
    features: Chances, directions: Directions, residuals: SingleTable, gradient: Floats
) -> None:
    owners, firsts, seconds, terms = directions
    for start in range(0, features.shape[1], 4 * _TILE):
        for part in range(len(terms)):
            first = features[firsts[part]][start : start + 4 * _TILE]
            second = features[seconds[part]][start:]
            for rating in range(terms.shape[1]):
                total = _sum_over_both(first, second, residuals[rating][start:])
                gradient[owners[part]] += terms[part, rating] * total


@reduction
def _sum_over_both(first: Octets, second: Octets, values: Singles) -> np.float32:
    total = np.float32(0)
    for row in range(len(first)):
        total += np.float32(min(first[row], second[row])) * values[row]
    return total


@kernel
def _add_roots(
    features: Chances,
    directions: Directions,
    probabilities: SingleTable,
    roots: SingleTable,
    roots_of_later: SingleTable,
    sketch: SingleTable,
) -> None:
    owners, firsts, seconds, terms = directions
    width = min(features.shape[1], _TILE)
    both, later = np.empty(width, np.float32), np.empty(width, np.float32)
    for start in range(0, features.shape[1], width):
        for part in range(len(terms)):
            first = features[firsts[part]][start : start + width]
            second = features[seconds[part]][start:]
            for row in range(len(first)):
                both[row], later[row] = min(first[row], second[row]), 0
            for rating in range(len(roots) - 1, -1, -1):
                place = (start * len(roots) + rating * width) % sketch.shape[1]
                sums, term = sketch[owners[part]][place:], terms[part, rating]
                own, against = roots[rating][start:], roots_of_later[rating][start:]
                shares = probabilities[rating][start:]
                for row in range(len(first)):
                    sums[row] += both[row] * (own[row] * term - against[row] * later[row])
                for row in range(len(first) if rating else 0):
                    later[row] += shares[row] * term
