"""What it says of customers and products that one chose the other, whatever the rating."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse
from sklearn.utils.extmath import randomized_svd

from needrate.common.arrays import Floats
from needrate.models.history.tastes import HINT_SMOOTHING

_MOST_DIRECTIONS = 32


@dataclass(frozen=True)
class Choices:
    """The leading singular vectors of who rated what. Each has a row an id."""

    directions: Floats
    """By product. A customer's features are the smoothed mean of these over their history."""
    of_customers: Floats
    of_products: Floats

    @classmethod
    def of(cls, rated: sparse.csr_array) -> Self:
        """`rated` counts ratings, with shape (customers, products)."""
        by_customer, by_product = rated.sum(axis=1)[:, None], rated.sum(axis=0)[:, None]
        normalised = rated * by_customer**-0.5 * by_product.T**-0.5
        count = min(_MOST_DIRECTIONS + 1, *rated.shape)
        _, _, vectors = randomized_svd(sparse.csr_array(normalised), count, random_state=0)
        # The first only repeats the counts.
        directions = standardised(vectors[1:].T / np.sqrt(by_product), by_product)
        of_customers = rated @ directions / (by_customer + HINT_SMOOTHING)
        of_products = standardised(
            rated.T @ of_customers / (by_product + HINT_SMOOTHING), by_product
        )
        return cls(directions, of_customers, of_products)


def standardised(features: Floats, counts: Floats) -> Floats:
    """To a mean of 0 and a variance of 1 over the ratings."""
    shares = counts / counts.sum()
    centred = features - (shares * features).sum(axis=0)
    scaled: Floats = centred / np.sqrt((shares * centred**2).sum(axis=0) + 1e-12)
    return scaled
