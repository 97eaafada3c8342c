"""Float64 rows coded from a float32 table must get what a float64 table gives."""

from unittest.mock import patch

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from skimage import data
from sklearn.linear_model import orthogonal_mp

from skpatchcode import OMPEncoder, PatchChopper
from skpatchcode._solvers.atoms import Atoms
from skpatchcode._solvers.cpu import gram_schmidt, omp, screening
from tests.common import patch_problem

RULES = ["correlation", "residual"]


def assert_unchanged(monkeypatch, atoms, X, **params):
    def encode(screens):
        monkeypatch.setattr(screening, "is_faster", lambda *_: screens)
        codes = OMPEncoder(atoms, **params).fit_transform(X)
        return codes if isinstance(X, np.ndarray) else codes.data

    screened, plain = encode(True), encode(False)
    assert plain.nnz
    assert_array_equal(screened.indptr, plain.indptr)
    assert_array_equal(screened.indices, plain.indices)
    assert_allclose(screened.data, plain.data, rtol=1e-7)


def near_tie(atoms, row, step, rule, gap):
    """Move a row until its two best atoms at a step differ by a relative ``gap``.

    Return it, and the atoms that plain NumPy has chosen once that step is done.
    """
    for is_moved in (False, True):
        chosen, left = [], atoms.copy()  # The atoms, less their part in the span.
        for _ in range(step + 1):
            norms = np.linalg.norm(left, axis=1, keepdims=True)
            probes = left / np.maximum(norms, 1e-6) if rule == "residual" else left
            scores = probes @ row
            best, second = np.argsort(-np.abs(scores))[:2]
            chosen.append(best)
            direction = left[best] / norms[best]
            left = left - np.outer(left @ direction, direction)
        if not is_moved:
            signs = np.sign(scores[[best, second]])
            normal = signs[0] * probes[best] - (1 + gap) * signs[1] * probes[second]
            row = row - normal * (normal @ row) / (normal @ normal)
    return row, sorted(chosen)


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize(("step", "offset"), [(0, 0), (3, 0), (1, 3), (3, 3), (1, 10)])
def test_the_error_bound_decides_near_ties_as_float64_does(
    monkeypatch, rule, step, offset
):
    rng = np.random.default_rng(0)
    atoms = rng.normal(offset, size=(150, 64))
    atoms /= np.linalg.norm(atoms, axis=1, keepdims=True)
    ties = [near_tie(atoms, x, step, rule, 1e-10) for x in rng.normal(size=(200, 64))]
    rows, expected = map(np.array, zip(*ties, strict=True))
    encoder = OMPEncoder(atoms, n_nonzero_coefs=step + 1, selection=rule).fit(rows)
    monkeypatch.setattr(screening, "is_faster", lambda *_: True)

    def count_wrong():
        with patch.object(omp, "_attempt", wraps=omp._attempt) as attempt:
            chosen = encoder.transform(rows).indices.reshape(expected.shape)
        # Rows that started again with a float64 table would prove nothing.
        assert [call.args[2].dtype for call in attempt.mock_calls] == [np.float32]
        return (chosen != expected).any(axis=1).sum()

    assert count_wrong() == 0
    monkeypatch.setattr(gram_schmidt, "rounding_error", lambda *_: 0.0)
    assert count_wrong() >= 10


def test_wide_dictionaries_are_screened_and_match_scikit_learn():
    rows, atoms = patch_problem(200, 600)
    rows = np.random.default_rng(0).normal(rows * 255, 0.1)
    encoder = OMPEncoder(atoms, n_nonzero_coefs=12).fit(rows)
    assert encoder.get_coder().tables.dtype == np.float32
    expected = orthogonal_mp(atoms.T, rows.T, n_nonzero_coefs=12).T
    assert_allclose(encoder.transform(rows).toarray(), expected, atol=1e-10)


def test_long_rows_and_long_codes_among_near_copies_are_not_screened():
    noise = np.random.default_rng(0).normal(size=(2400, 1025))
    assert screening.is_faster(Atoms(noise[:, 1:], float), 16, True)
    assert not screening.is_faster(Atoms(noise, float), 16, True)
    near_copies = Atoms(noise[:, :64] + 7, float)
    assert screening.is_faster(near_copies, 16, False)
    assert screening.is_faster(near_copies, 4, True)
    assert not screening.is_faster(near_copies, 16, True)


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
