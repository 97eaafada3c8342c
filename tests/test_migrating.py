"""The scikit-learn rows of docs/migrating.md. examples/benchmarks has SPAMS's."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.decomposition import SparseCoder
from sklearn.feature_extraction.image import extract_patches_2d
from sklearn.linear_model import orthogonal_mp
from sklearn.preprocessing import normalize

from skpatchcode import CGSparseCoder, OMPEncoder, PatchChopper, SoftThresholdEncoder

rng = np.random.default_rng(0)
D, X = normalize(rng.normal(size=(40, 20))), rng.normal(size=(10, 20))


def theirs(algorithm, **options):
    return SparseCoder(D, transform_algorithm=algorithm, **options)


ROWS = [
    (SparseCoder(D), OMPEncoder(D)),
    (theirs("omp", transform_n_nonzero_coefs=5), OMPEncoder(D, n_nonzero_coefs=5)),
    (theirs("lasso_lars", transform_alpha=0.3), CGSparseCoder(D, l1_penalty=0.6)),
    (
        theirs("lasso_cd", transform_alpha=0.3, transform_max_iter=9000),
        CGSparseCoder(D, l1_penalty=0.6, max_iter=9000),
    ),
    (
        theirs("threshold", transform_alpha=0.3, split_sign=True),
        SoftThresholdEncoder(D, alpha=0.3, split_sign=True),
    ),
    (
        theirs("threshold", transform_alpha=0.3, positive_code=True, n_jobs=1),
        SoftThresholdEncoder(D, alpha=0.3, n_jobs=1),
    ),
]


@pytest.mark.parametrize(("old", "new"), ROWS)
def test_sparse_coder(old, new):
    expected = old.transform(X)
    assert expected.any()
    assert_allclose(new.fit_transform(X).toarray(), expected, atol=1e-4)


def test_a_residual_limit():
    codes = OMPEncoder(D, max_residual=2**0.5).fit_transform(X)
    assert_allclose(codes.toarray(), orthogonal_mp(D.T, X.T, tol=2).T, atol=1e-10)


def test_patches():
    patches = PatchChopper((3, 4), stride=1, remove_mean=False).transform([X])
    assert_array_equal(patches.data, extract_patches_2d(X, (3, 4)).reshape(-1, 12))
