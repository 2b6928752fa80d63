"""The products that the same customers like."""

import numpy as np

from .vectors import ProductVectors


def neighbours(products: ProductVectors, position: int, count: int) -> list[tuple[int, float]]:
    """Positions and similarities, the nearest first.

    It is the cosine of their factors, drawn toward 0 as far as those are uncertain.
    """
    factors = products.vectors[:-1, 1:]
    lengths = np.sqrt((factors**2).sum(axis=1) + products.variances[:-1] + 1e-12)
    similarities = factors @ factors[position] / (lengths * lengths[position])
    nearest = np.argsort(-similarities, kind="stable")
    return [(at, float(similarities[at])) for at in nearest[nearest != position][:count].tolist()]
