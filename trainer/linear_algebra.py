"""Sparse matrices. scikit-learn has these methods too, but takes a second to import."""

from typing import Any, NamedTuple, Self

import numpy as np
from scipy import linalg
from scipy.sparse.linalg import LinearOperator, lsqr

from needrate.common.arrays import Floats, Integers, Positions, Singles

_SPARE_DIRECTIONS = 10


class SparseRows(NamedTuple):
    """A matrix as kernels take it."""

    starts: Integers
    columns: Positions
    values: Singles

    @classmethod
    def of(cls, matrix: Any) -> Self:
        rows = matrix.tocsr()
        columns = np.ascontiguousarray(rows.indices, np.int32)
        return cls(
            rows.indptr.astype(np.intp), columns, np.ascontiguousarray(rows.data, np.float32)
        )


def leading_directions(matrix: Any, count: int, passes: int = 7) -> tuple[Floats, Floats]:
    """The largest singular values, and their right singular vectors as rows.

    By a randomised power method (Halko, Martinsson and Tropp, 2011).
    """
    size = min(count + _SPARE_DIRECTIONS, *matrix.shape)
    basis = np.random.default_rng(0).normal(size=(matrix.shape[1], size)).astype(matrix.dtype)
    for _ in range(passes):
        basis = _spread_out(matrix.T @ _spread_out(matrix @ basis))
    left = linalg.qr(matrix @ basis, mode="economic", check_finite=False)[0]
    vectors, sizes, _ = linalg.svd(matrix.T @ left, full_matrices=False, check_finite=False)
    return sizes[:count], vectors.T[:count]


def _spread_out(columns: Floats) -> Any:
    """The same space, in columns that rounding will not make alike."""
    return linalg.lu(columns, permute_l=True, check_finite=False)[0]


def ridge(features: Any, targets: Floats, penalty: float) -> tuple[Floats, Floats]:
    """Coefficients of shape (features, outputs), and intercepts, which are not penalised."""
    means, levels = features.mean(axis=0), targets.mean(axis=0)
    centred = LinearOperator(
        features.shape,
        matvec=lambda vector: features @ vector - means @ vector,
        rmatvec=lambda vector: features.T @ vector - means * vector.sum(),
    )
    solved = [lsqr(centred, each, penalty**0.5, 1e-4, 1e-4)[0] for each in (targets - levels).T]
    return np.transpose(solved), levels - np.dot(solved, means)
