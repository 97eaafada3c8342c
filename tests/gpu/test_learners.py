"""The estimators that pass ``device`` on to their coding step."""

from unittest.mock import patch

import numpy as np
import pytest
from numpy.testing import assert_allclose

from skpatchcode import KSVDDictionary, SparseDenoiser
from tests.common import patch_problem, photographs


@pytest.fixture
def pursue(torch):
    from skpatchcode._solvers.gpu import omp

    with patch.object(omp, "pursue", wraps=omp.pursue) as spy:
        yield spy


def test_ksvd_learns_the_same_atoms(pursue, many):
    rows = patch_problem(8 * many)[0]
    learner = KSVDDictionary(3, n_nonzero_coefs=1, max_iter=2, random_state=0)
    expected = learner.fit(rows).components_
    atoms = learner.set_params(device="cuda").fit(rows).components_
    assert pursue.called
    assert_allclose(atoms, expected, atol=1e-8)


def test_the_denoiser_gives_the_same_image(pursue, many):
    clean = photographs()[0][:6, :6] if many == 1 else photographs()[0]
    noisy = [clean + np.random.default_rng(0).normal(0, 10, clean.shape)]
    atoms = np.random.default_rng(1).normal(size=(30, 16))
    denoiser = SparseDenoiser(atoms, sigma=8, patch_size=4, stride=2).fit(noisy)
    expected = denoiser.transform(noisy)
    denoised = denoiser.set_params(device="cuda").transform(noisy)
    assert pursue.called
    assert_allclose(denoised, expected, atol=1e-3)
