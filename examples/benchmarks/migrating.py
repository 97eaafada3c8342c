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
    "lasso(lambda2, pos)": (
        spams.lasso(X.T, D.T, lambda1=0.3, lambda2=0.2, pos=True),
        CGSparseCoder(D, l1_penalty=0.6, l2_penalty=0.2, positive=True),
    ),
}
for name, (theirs, ours) in rows.items():
    assert_allclose(ours.fit_transform(X).toarray(), theirs.T.toarray(), atol=1e-4)
    print(name, "agrees")

known = rng.permuted(np.tile(np.arange(20) < 15, (100, 1)), axis=1)
gappy, zeroed = np.where(known, X, np.nan), np.where(known, X, 0)
theirs = spams.lassoMask(zeroed.T, D.T, known.T, lambda1=0.3).T.toarray()
ours = CGSparseCoder(D, l1_penalty=0.6 * 15 / 20, missing="ignore")
assert_allclose(ours.fit_transform(gappy).toarray(), theirs, atol=1e-4)
print("lassoMask agrees")

theirs = spams.ompMask(zeroed.T, D.T, known.T, L=5).T
ours = OMPEncoder(D, n_nonzero_coefs=5, selection="residual", missing="ignore")
errors = [np.nansum((S @ D - gappy) ** 2) for S in (ours.fit_transform(gappy), theirs)]
assert errors[0] < 1.01 * errors[1]
print("ompMask chooses other atoms: error {:.0f} here, {:.0f} there".format(*errors))

A = np.asfortranarray(X)
patches = PatchChopper((4, 3), stride=1, remove_mean=False).transform([A.T])
assert_allclose(patches.data, spams.im2col_sliding(A, 3, 4).T)
print("im2col_sliding agrees")
