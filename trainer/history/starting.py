"""Where products' factors start. From a poor start, weak tastes shrink to nothing."""

import numpy as np
from scipy import sparse
from sklearn.utils.extmath import randomized_svd

from needrate.common.arrays import Floats

from .choices import standardised
from .factorisation import FACTORS

_SMOOTHING = 5
_DIRECTIONS = 5


def first_factors(
    rated: sparse.csr_array,
    residuals: sparse.csr_array,
    descriptions: sparse.csr_array,
    choices: Floats,
) -> tuple[Floats, int]:
    """Of the directions in which customers disagree most: among the products' attributes, among
    the products themselves, and in what they choose. And how many are of the first kind.
    """
    by_customer, by_product = rated.sum(axis=1)[:, None], rated.sum(axis=0)[None]
    residuals = residuals - rated * (residuals.sum(axis=0)[None] / (by_product + _SMOOTHING))
    residuals = residuals - rated * (residuals.sum(axis=1)[:, None] / by_customer)
    residuals = sparse.csr_array(residuals * by_customer**-0.5)
    described = descriptions @ _directions(residuals @ descriptions)
    scales = (by_product + _SMOOTHING) ** -0.5
    listed = _directions(sparse.csr_array(residuals * scales)) * scales.T
    factors = np.hstack([described, listed, choices])[:, :FACTORS]
    return standardised(factors, by_product.T), described.shape[1]


def _directions(matrix: sparse.csr_array) -> Floats:
    if (count := min(_DIRECTIONS, min(matrix.shape) - 1)) < 1:
        return np.zeros((matrix.shape[1], 0))
    directions: Floats = randomized_svd(matrix, count, random_state=0)[2].T
    return directions
