"""Non-negative codes and missing values, alone and with everything else."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import nnls
from sklearn.utils import get_tags

from skpatchcode import OMPEncoder, PatchChopper, make_codec
from skpatchcode.io import load_codes, save_codes
from tests.common import DTYPES, assert_same, patch_problem, photographs

RULES = ["correlation", "residual"]
BOTH = {"positive": True, "missing": "ignore"}


def encode(atoms, rows, **params):
    return OMPEncoder(atoms, **params).fit_transform(rows).toarray()


def with_gaps(rows, share):
    return np.where(np.random.default_rng(0).random(rows.shape) < share, np.nan, rows)


def on_known_columns(code, atoms, rows):
    return np.array(
        [code(atoms[:, row == row], row[row == row].astype(float)) for row in rows]
    )


def errors(codes, atoms, rows):
    return np.sqrt(np.nansum((codes @ atoms - rows) ** 2, axis=1))


def assert_same_fits(codes, expected, atoms, rows, tolerance):
    left = errors(expected, atoms, rows)
    assert_allclose(errors(codes, atoms, rows), left, atol=tolerance)
    unique = left > tolerance  # Any atom completes an exact fit.
    assert unique.mean() > 0.8
    assert_array_equal(codes[unique] != 0, expected[unique] != 0)
    assert_allclose(codes[unique], expected[unique], atol=tolerance)


def by_nnls(atoms, row, count, rule, max_residual=0):
    norms = np.linalg.norm(atoms, axis=1)
    unit, code = atoms / norms[:, None], np.zeros(len(atoms))
    while len(support := np.flatnonzero(code)) < count:
        residual = row - code @ unit
        scores = unit @ residual
        if scores.max() < 1e-12 or np.linalg.norm(residual) <= max_residual:
            break
        if rule == "residual":
            spanned = np.sum((unit @ np.linalg.qr(unit[support].T)[0]) ** 2, axis=1)
            scores /= np.sqrt(np.maximum(1 - spanned, 1e-9))
        support = [*support, scores.argmax()]
        code[support] = nnls(unit[support].T, row)[0]
    return code / norms


def spectra(n_rows=40):
    """Return mixtures of smooth bumps: so alike that refits often drop atoms."""
    rng = np.random.default_rng(0)
    centres, widths = rng.uniform([0, 2], [30, 9], (70, 2)).T[..., None]
    atoms = np.exp(-(((np.arange(30) - centres) / widths) ** 2)) + 0.1
    atoms += 0.02 * rng.random(atoms.shape)
    rows = rng.random((n_rows, 70)) ** 20 @ atoms
    return rows + 0.01 * rng.normal(size=rows.shape), atoms


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("share", [0.1, 0.4, 0.8])
@pytest.mark.parametrize(
    "limit", [{"n_nonzero_coefs": 5}, {"max_relative_residual": 0.3}]
)
def test_masked_is_plain_omp_on_the_known_columns(dtype, rule, share, limit):
    rows, atoms = patch_problem(30)
    rng = np.random.default_rng(0)  # Noise breaks the ties of 8-bit values.
    atoms = rng.normal(atoms, 1e-3) * rng.uniform(0.1, 9, (len(atoms), 1))
    rows, params = with_gaps(rows, share).astype(dtype), {"selection": rule, **limit}
    codes = encode(atoms, rows, missing="ignore", **params)
    expected = on_known_columns(lambda D, x: encode(D, [x], **params)[0], atoms, rows)
    assert codes.dtype == dtype
    assert_same_fits(
        codes, expected, atoms, rows, 1e-4 if dtype == np.float32 else 1e-9
    )


@pytest.mark.parametrize("dtype", DTYPES)
def test_rows_with_everything_or_next_to_nothing_known(dtype):
    rows, atoms = patch_problem(4)
    rows, atoms = rows.astype(dtype), np.vstack([atoms, np.eye(64)[-1], np.zeros(64)])
    rows[1], rows[2, 3:] = np.nan, np.nan
    codes = encode(atoms, rows, n_nonzero_coefs=8, missing="ignore")
    assert_array_equal(codes[[0, 3]], encode(atoms, rows[[0, 3]], n_nonzero_coefs=8))
    assert not codes[1].any()
    assert 0 < np.count_nonzero(codes[2]) <= 3
    assert_allclose(codes[2] @ atoms[:, :3], rows[2, :3], atol=1e-6)
    assert not codes[2, -2:].any()


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize(
    ("count", "max_residual"), [(1, 0), (4, 0), (9, 0), (30, 0.08), (30, 0)]
)
@pytest.mark.parametrize("share", [0, 0.2])
def test_positive_is_a_loop_around_nnls(rule, count, max_residual, share):
    rows, atoms = spectra()
    rows = with_gaps(rows, share)
    params = {"n_nonzero_coefs": count, "max_residual": max_residual, "selection": rule}
    params |= BOTH if share else {"positive": True}
    expected = on_known_columns(
        lambda D, x: by_nnls(D, x, count, rule, max_residual), atoms, rows
    )
    assert_same_fits(encode(atoms, rows, **params), expected, atoms, rows, 1e-7)
    if not share:
        single = encode(atoms, rows.astype(np.float32), **params)
        assert (single.dtype, single.min()) == (np.float32, 0)
        gaps = errors(single, atoms, rows) / errors(expected, atoms, rows) - 1
        assert np.mean(abs(gaps) < 1e-3) >= 0.9  # Rounding decides near ties.


@pytest.mark.parametrize("rule", RULES)
def test_positive_reaches_nnls_among_duplicate_and_opposite_atoms(rule):
    rng = np.random.default_rng(0)
    atoms = rng.normal(size=(12, 5)) @ rng.normal(size=(5, 9))
    atoms = np.vstack([atoms[:6], atoms[:6], -atoms[:1], np.zeros(9)])
    rows = np.vstack([rng.normal(size=(50, 9)), np.zeros(9)])
    codes = encode(atoms, rows, positive=True, max_residual=0, selection=rule)
    assert codes.min() == 0
    expected = [nnls(atoms[5:13].T, row)[1] for row in rows]
    assert_allclose(errors(codes, atoms, rows), expected, atol=1e-9)
    assert not encode(np.eye(2), [[-1.0, -2]], positive=True).any()


@pytest.mark.parametrize("options", [{"positive": True}, {"missing": "ignore"}, BOTH])
def test_budget_goes_to_the_steps_that_gain_most(options, monkeypatch):
    atoms = patch_problem()[1]
    patches = PatchChopper().transform([photographs()[0] / 255])
    rows = with_gaps(patches.data, 0.3 * ("missing" in options))
    patches, budget = replace(patches, data=rows), 96
    paths = [np.zeros((len(rows), len(atoms)))]
    paths += [encode(atoms, rows, n_nonzero_coefs=k + 1, **options) for k in range(12)]
    left = [errors(codes, atoms, rows) ** 2 for codes in paths]
    gains = np.minimum.accumulate(-np.diff(left, axis=0)).T
    counts = np.bincount(np.argsort(-gains.ravel(), kind="stable")[:budget] // 12)
    expected = np.array([paths[count][i] for i, count in enumerate(counts)])
    encoder = OMPEncoder(atoms, n_nonzero_coefs=12, compression_ratio=0.05, **options)
    for group in (64, 5):  # All at once, and by samples.
        monkeypatch.setattr("skpatchcode._solvers.budget._MAX_GROUP", group)
        codes = encoder.fit_transform(patches).data
        assert codes.nnz == budget
        assert_allclose(codes.toarray()[: len(expected)], expected, atol=1e-12)


def test_a_codec_fills_gaps_and_its_codes_can_be_saved(tmp_path):
    clean = photographs()[0] / 255
    codec = make_codec(dictionary=patch_problem()[1], n_nonzero_coefs=4, **BOTH)
    codes = codec.fit_transform([with_gaps(clean, 0.3)])
    (filled,) = codec.inverse_transform(codes)
    assert np.linalg.norm(filled - clean) < 0.4 * np.linalg.norm(clean - clean.mean())
    save_codes(tmp_path / "a.spc", codes, codec)
    codes, codec = load_codes(tmp_path / "a.spc")
    assert_array_equal(codec.inverse_transform(codes)[0], filled)
    assert (codec[-1].positive, codec[-1].missing) == (True, "ignore")


def test_dask_arrays_with_gaps():
    da = pytest.importorskip("dask.array")
    rows = with_gaps(spectra()[0], 0.2)
    encoder = OMPEncoder(sparse_output=False, random_state=0, **BOTH)
    codes = encoder.fit_transform(da.from_array(rows, chunks=(7, 30))).compute()
    assert codes.any()
    assert_same(codes, encoder.transform(rows))


def test_only_nan_is_let_through_and_only_when_asked():
    encoder = OMPEncoder(np.eye(2), missing="ignore").fit([[np.nan, 1.0]])
    assert get_tags(encoder).input_tags.allow_nan
    assert not get_tags(OMPEncoder()).input_tags.allow_nan
    for method in (encoder.transform, encoder.fit):
        with pytest.raises(ValueError, match=r"infinity.*row 1"):
            method([[np.nan, 1], [np.inf, np.nan]])
    for bad in ({"missing": "drop"}, {"positive": 1}):
        with pytest.raises(ValueError, match=f"{next(iter(bad))} must be"):
            OMPEncoder(np.eye(2), **bad).fit([[0.0, 1]])
