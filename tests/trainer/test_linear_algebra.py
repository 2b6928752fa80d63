import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import Ridge

from needrate.trainer.linear_algebra import leading_directions, ridge


@pytest.mark.parametrize("shape", [(200, 40), (40, 200), (6, 4)])
def test_the_leading_directions_are_those_of_a_full_svd(shape):
    matrix = np.random.default_rng(0).normal(size=shape) * 0.8 ** np.arange(shape[1])
    _, all_sizes, all_vectors = np.linalg.svd(matrix)
    sizes, vectors = leading_directions(sparse.csr_array(matrix), 3)
    assert sizes == pytest.approx(all_sizes[:3])
    assert np.abs(vectors @ all_vectors[:3].T) == pytest.approx(np.eye(3), abs=1e-6)


def test_ridge_agrees_with_scikit_learn():
    random = np.random.default_rng(0)
    features, targets = 1.0 * (random.random((50, 20)) < 0.2), 5 + random.normal(size=(50, 2))
    coefficients, intercepts = ridge(sparse.csr_array(features), targets, penalty=2)
    theirs = Ridge(2).fit(features, targets)
    assert coefficients == pytest.approx(theirs.coef_.T, abs=2e-3)
    assert intercepts == pytest.approx(theirs.intercept_, abs=2e-3)
