"""Float64 rows coded from a float32 table must get what a float64 table gives."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from skimage import data
from sklearn.linear_model import orthogonal_mp

from skpatchcode import OMPEncoder, PatchChopper
from skpatchcode._solvers.atoms import Atoms
from skpatchcode._solvers.cpu import screening
from tests.common import patch_problem

RULES = ["correlation", "residual"]


def assert_unchanged(monkeypatch, atoms, X, **params):
    def encode(screens):
        monkeypatch.setattr(screening, "pays", lambda *_: screens)
        codes = OMPEncoder(atoms, **params).fit_transform(X)
        return codes if isinstance(X, np.ndarray) else codes.data

    screened, plain = encode(True), encode(False)
    assert plain.nnz
    assert_array_equal(screened.indptr, plain.indptr)
    assert_array_equal(screened.indices, plain.indices)
    assert_allclose(screened.data, plain.data, rtol=1e-7)


def test_wide_dictionaries_are_screened_and_match_scikit_learn():
    rows, atoms = patch_problem(200, 600)
    rows = np.random.default_rng(0).normal(rows * 255, 0.1)
    encoder = OMPEncoder(atoms, n_nonzero_coefs=12).fit(rows)
    assert encoder.get_coder().tables.dtype == np.float32
    expected = orthogonal_mp(atoms.T, rows.T, n_nonzero_coefs=12).T
    assert_allclose(encoder.transform(rows).toarray(), expected, atol=1e-10)


def test_long_rows_and_long_codes_among_near_copies_are_not_screened():
    noise = np.random.default_rng(0).normal(size=(2400, 1025))
    assert screening.pays(Atoms(noise[:, 1:], float), 16, True)
    assert not screening.pays(Atoms(noise, float), 16, True)
    near_copies = Atoms(noise[:, :64] + 7, float)
    assert screening.pays(near_copies, 16, False)
    assert screening.pays(near_copies, 4, True)
    assert not screening.pays(near_copies, 16, True)


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("spread", [0, 1e-9, 1e-6])
def test_twins_that_float32_cannot_tell_apart(monkeypatch, rule, spread):
    rng = np.random.default_rng(0)
    atoms, rows = rng.normal(size=(101, 40)), rng.normal(size=(200, 40))
    twins = np.vstack([atoms, rng.normal(atoms, spread)])
    assert_unchanged(monkeypatch, twins, rows, n_nonzero_coefs=6, selection=rule)


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("offset", [0, 3, 300])
@pytest.mark.parametrize("limit", [{"n_nonzero_coefs": 30}, {"max_residual": 2}])
def test_atoms_that_share_an_offset(monkeypatch, rule, offset, limit):
    rng = np.random.default_rng(1)
    atoms, rows = rng.normal(offset, size=(2, 300, 36))
    assert_unchanged(monkeypatch, atoms, rows, selection=rule, **limit)


def test_rows_beyond_the_range_of_float32_and_exact_fits(monkeypatch):
    rng = np.random.default_rng(2)
    atoms = rng.normal(size=(150, 64))
    rows = np.vstack([rng.normal(size=(20, 64)), atoms[:20] + 2 * atoms[20:40]])
    scales = 10.0 ** np.array([-90, -42, -30, -20, 0, 30, 38, 90])
    rows = np.vstack([*np.multiply.outer(scales, rows), np.zeros(64)])
    assert_unchanged(monkeypatch, atoms, rows, n_nonzero_coefs=5)


@pytest.mark.parametrize("side", [32, 256])
def test_budgets(monkeypatch, side):
    image = np.random.default_rng(3).normal(data.camera()[100:, 150:][:side, :side])
    patches = PatchChopper(8).fit_transform([image])
    atoms = np.random.default_rng(4).normal(size=(200, 64))
    assert_unchanged(monkeypatch, atoms, patches, compression_ratio=0.1)
