"""The scikit-learn rows of docs/migrating.md.

``python examples/benchmarks/encoders.py migrating`` checks those of SPAMS.
"""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.decomposition import (
    MiniBatchDictionaryLearning,
    SparseCoder,
    sparse_encode,
)
from sklearn.feature_extraction.image import extract_patches_2d
from sklearn.linear_model import orthogonal_mp
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, normalize

from skpatchcode import (
    CGSparseCoder,
    L1Dictionary,
    OMPEncoder,
    PatchChopper,
    SoftThresholdEncoder,
)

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
    (theirs("lasso_lars"), CGSparseCoder(D, l1_penalty=2)),
    (
        theirs("lasso_cd", transform_alpha=0.3, positive_code=True),
        CGSparseCoder(D, l1_penalty=0.6, positive=True),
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


def test_split_sign_after_any_encoder():
    split = FunctionTransformer(lambda S: sparse.hstack([S.maximum(0), -S.minimum(0)]))
    codes = make_pipeline(OMPEncoder(D), split).fit_transform(X)
    assert_allclose(codes.toarray(), theirs("omp", split_sign=True).transform(X))


def test_lars_is_the_lasso_at_some_penalty():
    code = theirs("lars", transform_n_nonzero_coefs=3).transform(X[:1])
    penalty = 2 * np.abs((X[:1] - code @ D) @ D.T).max()
    ours = CGSparseCoder(D, l1_penalty=penalty).fit_transform(X[:1])
    assert_allclose(ours.toarray(), code, atol=1e-4)
    assert CGSparseCoder(D, target_ratio=3 / 20).fit_transform(X).nnz == 3 * len(X)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("signs", [{}, {"positive_code": True, "positive_dict": True}])
def test_dictionary_learning(signs):
    rows, shared = (
        np.abs(np.random.default_rng(0).normal(size=(300, 8))) ** 2,
        {"random_state": 0, **signs},
    )
    old = MiniBatchDictionaryLearning(10, alpha=0.3, fit_algorithm="cd", **shared)
    costs = []
    for learner in (old, L1Dictionary(10, l1_penalty=0.6, **shared)):
        atoms = learner.fit(rows).components_
        codes = sparse_encode(
            rows, atoms, algorithm="lasso_cd", alpha=0.3, positive=bool(signs)
        )
        costs.append(((codes @ atoms - rows) ** 2).sum() / 2 + 0.3 * abs(codes).sum())
    assert costs[1] < 1.01 * costs[0]


def test_a_residual_limit():
    codes = OMPEncoder(D, max_residual=2**0.5).fit_transform(X)
    assert_allclose(codes.toarray(), orthogonal_mp(D.T, X.T, tol=2).T, atol=1e-10)


def test_patches():
    patches = PatchChopper((3, 4), stride=1, remove_mean=False).transform([X])
    assert_array_equal(patches.data, extract_patches_2d(X, (3, 4)).reshape(-1, 12))
