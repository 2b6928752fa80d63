"""Variational Bayes for residual = reputation + habit + taste + noise.

Each id has a Gaussian over its vector. Each side is updated in turn, given the other. The priors
and the noise are learned along the way, so nothing needs tuning.
"""

from collections.abc import Callable
from typing import Annotated

import numpy as np
from scipy import sparse

from needrate.common.arrays import Floats, Singles, SingleTable
from needrate.common.kernels import kernel
from needrate.common.lanes import LANES, load, spread, store
from needrate.models.factors.vectors import as_features
from needrate.trainer.linear_algebra import SparseRows, leading_directions

from .priors import standardised

FACTORS = 16
SIZE = FACTORS + 1

_ROUNDS = 20
_ROUNDS_BEFORE_PRIORS = 2
_FIRST_NOISE, _FIRST_VARIANCE, _FIRST_SCALE = 0.7, 0.1, 0.3
_IDS_AT_ONCE = 512
_UPPER = np.triu_indices(SIZE)
_MOMENTS = len(_UPPER[0]) + SIZE
_FROM_UPPER = np.zeros((SIZE, SIZE), np.intp)
_FROM_UPPER[_UPPER] = _FROM_UPPER.T[_UPPER] = np.arange(len(_UPPER[0]))
_TIMES = 2.0 - (_UPPER[0] == _UPPER[1])
"""How often each entry of the upper triangle is in the whole matrix."""

Prior = Callable[[Floats, Floats], Floats]
"""From the ids' vectors and their mean variances, to each id's prior mean."""

_SMOOTHING = 5
_FIRST_DIRECTIONS = 5


class Side:
    """The customers, or the products."""

    def __init__(self, rated: sparse.csr_array, residuals: sparse.csr_array, prior: Prior) -> None:
        """Both matrices have a row for each id of this side. One counts, and the other sums."""
        self._rated, self._residuals, self._prior = SparseRows.of(rated), residuals, prior
        self.counts: Floats = rated.sum(axis=1, dtype=np.float64)
        self.means = np.zeros((len(self.counts), SIZE))
        self.variances = np.zeros_like(self.means)
        """The variance of each entry."""
        self.prior_means = np.zeros_like(self.means)
        self.prior_variances = np.full(SIZE, _FIRST_VARIANCE)
        self.moments = np.zeros((len(self.counts), -(-_MOMENTS // LANES) * LANES), np.float32)
        """The upper triangle of E[vvᵀ], and then E[v], in whole lanes."""

    def start_at(self, means: Floats) -> None:
        self.means = means
        seconds = means[:, _UPPER[0]] * means[:, _UPPER[1]]
        self.moments[:, :_MOMENTS] = np.hstack([seconds, means])

    def update(self, other: "Side", noise: float) -> float:
        """Gives the expected sum of squared errors, less the sum of the squared residuals."""
        residual_sums = self._residuals @ as_features(other.means)
        errors = -2 * float((self._residuals @ other.means[:, 0]).sum())
        precisions = np.diag(1 / self.prior_variances).astype(np.float32)[..., None]
        for start in range(0, len(self.counts), _IDS_AT_ONCE):
            ids = slice(start, start + _IDS_AT_ONCE)
            # From here on ids are the last axis, so that each step works on all of them at once.
            sums = np.empty((_MOMENTS, len(self.counts[ids])), np.float32)
            _sum_rows(self._rated, start, other.moments, sums)
            grams, totals = sums[_FROM_UPPER], sums[-SIZE:]
            errors += float(grams[0, 0].sum(dtype=np.float64))
            # The other side's bias is taken off the target, and a 1 takes its place as a feature.
            targets = residual_sums[ids].T - np.vstack([totals[0], grams[0, 1:]])
            totals[0] = self.counts[ids]
            grams[0] = grams[:, 0] = totals
            _invert(covariances := grams / np.float32(noise) + precisions)
            information = targets / noise + (self.prior_means[ids] / self.prior_variances).T
            means = np.einsum("ijn,jn->in", covariances, information.astype(np.float32))
            self.means[ids], self.variances[ids] = means.T, np.einsum("iin->ni", covariances)
            seconds = covariances[_UPPER] + means[_UPPER[0]] * means[_UPPER[1]]
            self.moments[ids, :_MOMENTS] = np.vstack([seconds, means]).T
            errors += float(
                (_TIMES @ (grams[_UPPER] * seconds)).sum() - 2 * np.vdot(targets, means)
            )
        return errors

    def learn_prior(self, with_variances: bool) -> None:
        variances = self.variances.mean(axis=0)
        self.prior_means = self._prior(self.means, variances)
        if with_variances:
            squares = ((self.means - self.prior_means) ** 2).mean(axis=0)
            self.prior_variances = squares + variances + 1e-6


@kernel
def _sum_rows(rated: SparseRows, first: int, table: SingleTable, sums: SingleTable) -> None:
    """`sums` gets the rows of rated × table from the `first` on, as its columns."""
    total, vectors = np.empty(table.shape[1], np.float32), table.shape[1] // LANES
    for at in range(sums.shape[1]):
        for entry in range(len(total)):
            total[entry] = 0
        for cell in range(rated.starts[first + at], rated.starts[first + at + 1]):
            other, times = rated.columns[cell] * vectors, spread(rated.values[cell])
            for vector in range(vectors):
                store(total, vector, load(total, vector) + times * load(table, other + vector))
        for entry in range(len(sums)):
            sums[entry, at] = total[entry]


@kernel
def _invert(matrices: Annotated[Singles, 3]) -> None:
    """Positive definite matrices of shape (size, size, ids), in place, by Gauss-Jordan steps.

    For matrices this small, it is several times as fast as LAPACK is on one after another.
    """
    size, _, ids = matrices.shape
    factors = np.empty(ids, np.float32)
    for step in range(size):
        for at in range(ids):
            factors[at], matrices[step, step, at] = 1 / matrices[step, step, at], 1
        for column in range(size):
            for at in range(ids):
                matrices[step, column, at] *= factors[at]
        for row in range(size):
            if row == step:
                continue
            for at in range(ids):
                factors[at], matrices[row, step, at] = matrices[row, step, at], 0
            for column in range(size):
                changed, pivots = matrices[row, column], matrices[step, column]
                for at in range(ids):
                    changed[at] -= factors[at] * pivots[at]


def factorise(
    customers: Side, products: Side, squares: float, start: Floats, described: int
) -> float:
    """Gives the noise's variance. Residuals have a variance of about 1, and `squares` sums theirs.

    `start` has products' first factors. The first `described` follow from attributes, and so are
    their own prior means.
    """
    means = np.random.default_rng(0).normal(scale=0.05, size=products.means.shape)
    means[:, 1 : 1 + start.shape[1]] += _FIRST_SCALE * start
    products.start_at(means)
    products.prior_means[:, 1 : 1 + described] = means[:, 1 : 1 + described]
    noise, count = _FIRST_NOISE, float(products.counts.sum())
    for number in range(_ROUNDS):
        is_settled = number >= _ROUNDS_BEFORE_PRIORS
        customers.update(products, noise)
        customers.learn_prior(is_settled)
        errors = squares + products.update(customers, noise)
        products.learn_prior(is_settled)
        noise = max(errors / count, 1e-3) if is_settled else noise
    return noise


def first_factors(
    rated: sparse.csr_array,
    residuals: sparse.csr_array,
    descriptions: sparse.csr_array,
    implicit: Floats,
) -> tuple[Floats, int]:
    """Where products' factors start. From a poor start, weak tastes shrink to nothing.

    These are the directions in which customers disagree most: among the products' attributes, among
    the products themselves, and in what they rate at all. Also gives the count of the first kind.
    """
    by_customer, by_product = rated.sum(axis=1)[:, None], rated.sum(axis=0)[None]
    residuals = residuals - rated * (residuals.sum(axis=0)[None] / (by_product + _SMOOTHING))
    residuals = residuals - rated * (residuals.sum(axis=1)[:, None] / by_customer)
    residuals = sparse.csr_array(residuals * by_customer**-0.5)
    described = descriptions @ _directions(residuals @ descriptions)
    scales = (by_product + _SMOOTHING) ** -0.5
    listed = _directions(sparse.csr_array(residuals * scales)) * scales.T
    factors = np.hstack([described, listed, implicit])[:, :FACTORS]
    return standardised(factors, by_product.T), described.shape[1]


def _directions(matrix: sparse.csr_array) -> Floats:
    if (count := min(_FIRST_DIRECTIONS, min(matrix.shape) - 1)) < 1:
        return np.zeros((matrix.shape[1], 0))
    return leading_directions(matrix, count)[1].T
