"""Run the SPAMS rows of docs/migrating.md, and fail where the answers differ.

Usage: python examples/benchmarks/migrating.py
"""

import numpy as np
import spams
from numpy.testing import assert_allclose
from sklearn.preprocessing import normalize

from skpatchcode import CGSparseCoder, OMPEncoder, PatchChopper

rng = np.random.default_rng(0)
D, X = normalize(rng.normal(size=(40, 20))), rng.normal(size=(100, 20))

rows = {
    "omp(L)": (
        spams.omp(X.T, D.T, L=5),
        OMPEncoder(D, n_nonzero_coefs=5, selection="residual"),
    ),
    "omp(eps)": (
        spams.omp(X.T, D.T, L=20, eps=2.0),
        OMPEncoder(D, max_residual=2**0.5, selection="residual"),
    ),
    "lasso(lambda1)": (
        spams.lasso(X.T, D.T, lambda1=0.3, numThreads=1),
        CGSparseCoder(D, l1_penalty=0.6, n_jobs=1),
    ),
}
for name, (theirs, ours) in rows.items():
    assert_allclose(ours.fit_transform(X).toarray(), theirs.T.toarray(), atol=1e-4)
    print(name, "agrees")

A = np.asfortranarray(X)
patches = PatchChopper((4, 3), stride=1, remove_mean=False).transform([A.T])
assert_allclose(patches.data, spams.im2col_sliding(A, 3, 4).T)
print("im2col_sliding agrees")
