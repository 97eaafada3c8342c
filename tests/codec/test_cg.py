from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize_scalar, nnls
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import ElasticNet, LassoLars
from sklearn.preprocessing import normalize

from skpatchcode import CGSparseCoder, DCTDictionary, make_codec
from skpatchcode._solvers.cpu.least_distance import minimise_stably
from skpatchcode.io import load_codes, save_codes
from tests.common import DTYPES, assert_same, patch_problem, photographs


def encode(atoms, rows, **params):
    return CGSparseCoder(atoms, **params).fit_transform(rows).toarray().astype(float)


def cost(codes, atoms, rows, penalty):
    return ((codes @ atoms - rows) ** 2).sum(axis=-1) + penalty * abs(codes).sum(
        axis=-1
    )


def least_cost(atoms, row, penalty):
    """Return a lower bound, from the dual as a least-distance problem."""
    normals = np.vstack([atoms, -atoms])
    system = np.vstack([-normals.T, normals @ row - penalty / 2])
    target = np.eye(len(system))[-1]
    misfit = system @ nnls(system, target, maxiter=10**5)[0] - target
    dual = row - misfit[:-1] / misfit[-1]
    dual *= min(1, penalty / 2 / abs(atoms @ dual).max())
    return dual @ (2 * row - dual)


def test_scale_of_the_penalty():
    assert_array_equal(encode(np.eye(3), [[3, -1, 0.25]], l1_penalty=2), [[2, 0, 0]])


def test_penalty_is_on_unit_atoms():
    assert_allclose(
        encode(np.diag([10, 0.1, 0]), [[3, -2, 1]], l1_penalty=2), [[0.2, -10, 0]]
    )


def test_codes_match_scikit_learn():
    rows, atoms = patch_problem(40)
    rows = rows * 255  # scikit-learn's cut-offs are absolute.
    lars = LassoLars(5 / 2 / 64, fit_intercept=False).fit(atoms.T, rows.T)
    codes = encode(atoms, rows, l1_penalty=5, tol=1e-9)
    assert_allclose(codes, lars.coef_, atol=1e-6)
    assert_array_equal(codes != 0, abs(lars.coef_) > 1e-12)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("penalty", [0.3, 1e-2, 1e-4, 1e-6])
@pytest.mark.parametrize("twins", [None, 0, 1e-7, 1e-4, 1e-2])
def test_reaches_the_true_minimum(dtype, penalty, twins):
    rows, atoms = patch_problem(25, 100)
    rows = (rows / np.linalg.norm(rows, axis=1, keepdims=True)).astype(dtype)
    if twins is not None:
        noise = np.random.default_rng(0).normal(size=atoms.shape) / 8
        atoms = np.vstack(
            [atoms, atoms + twins * (noise - noise.mean(1, keepdims=True))]
        )
        atoms /= np.linalg.norm(atoms, axis=1, keepdims=True)
    codes = encode(atoms, rows, l1_penalty=penalty)
    least = [least_cost(atoms, row.astype(float), penalty) for row in rows]
    assert_allclose(cost(codes, atoms, rows, penalty), least, rtol=1e-4)
    if penalty <= 1e-6:
        assert np.count_nonzero(codes, axis=1).max() >= 63


@pytest.mark.parametrize("variant", ["orthant", "paper"])
@pytest.mark.parametrize("dtype", DTYPES)
def test_without_a_penalty_the_patch_is_rebuilt(variant, dtype):
    rng = np.random.default_rng(0)
    atoms, rows = rng.normal(size=(40, 12)), rng.normal(size=(20, 12)).astype(dtype)
    assert_allclose(
        encode(atoms, rows, l1_penalty=0, variant=variant) @ atoms, rows, atol=1e-4
    )


def fletcher_reeves(atoms, row, penalty, steps):
    code, direction, last = np.zeros(len(atoms)), 0, np.inf
    for _ in range(steps):
        descent = 2 * atoms @ (row - code @ atoms) - penalty * np.sign(code)
        direction, last = (
            descent + descent @ descent / last * direction,
            descent @ descent,
        )
        line = lambda t, s=code, d=direction: cost(s + t * d, atoms, row, penalty)  # noqa: E731
        code = code + minimize_scalar(line, tol=1e-13).x * direction
        code[abs(code) < 1e-9] = 0
    return code


def test_paper_variant_follows_the_printed_steps():
    rows, atoms = patch_problem(10)
    rows = rows / np.linalg.norm(rows, axis=1, keepdims=True)
    with pytest.warns(ConvergenceWarning):
        codes = encode(atoms, rows, l1_penalty=0.05, variant="paper", max_iter=4, tol=0)
    assert_allclose(
        codes, [fletcher_reeves(atoms, row, 0.05, 4) for row in rows], atol=1e-6
    )


@pytest.mark.parametrize("variant", ["orthant", "paper"])
def test_dumping_drops_all_the_small_entries_that_it_may(variant):
    rows, atoms = patch_problem(50)
    full = encode(atoms, rows, l1_penalty=0.005, variant=variant)
    dumped = encode(atoms, rows, l1_penalty=0.005, variant=variant, dumping_factor=0.1)
    for code, kept in zip(full, dumped, strict=True):
        order = np.argsort(abs(code))
        left = code @ code - np.cumsum(code[order] ** 2)
        code[order[left >= 0.9**2 * (code @ code)]] = 0
        assert_array_equal(kept, code)
    assert dumped.any()


def test_stopping_early_warns_once_per_call():
    rows, atoms = patch_problem()
    coder = CGSparseCoder(atoms, l1_penalty=0.01, max_iter=1).fit(rows)
    with pytest.warns(ConvergenceWarning, match="max_iter=1") as caught:
        coder.transform(np.tile(rows, (10, 1)))
    assert len(caught) == 1
    assert coder.n_iter_ == 1


def bumps():
    """Return rows and 128 atoms so alike that their Gram matrix is nearly singular."""
    rng, places = np.random.default_rng(0), np.linspace(0, 1, 32)
    atoms = np.exp(-((places - np.linspace(0, 1, 128)[:, None]) ** 2) / 0.02)
    atoms /= np.linalg.norm(atoms, axis=1, keepdims=True)
    return rng.normal((rng.random((30, 128)) < 0.04) @ atoms, 0.01), atoms


@pytest.mark.parametrize("dtype", DTYPES)
def test_an_ill_conditioned_dictionary_never_does_worse_with_less_penalty(dtype):
    rows, atoms = bumps()
    rows = rows.astype(dtype)
    rival = encode(atoms, rows, l1_penalty=1e-4)
    for penalty in (1e-6, 1e-8, 1e-12, 0):
        codes = encode(atoms, rows, l1_penalty=penalty)
        assert (
            cost(codes, atoms, rows, penalty) <= cost(rival, atoms, rows, penalty)
        ).all()


@pytest.mark.parametrize("penalty", [100, 1, 0.01])
def test_uncentred_16_bit_patches_reach_the_minimum(penalty):
    rows, atoms = (255 * a + 30_000 for a in patch_problem(20))
    atoms /= np.linalg.norm(atoms, axis=1, keepdims=True)
    codes = encode(atoms, rows, l1_penalty=penalty)
    correlations = (rows - codes @ atoms) @ atoms.T / (penalty / 2)
    assert abs(correlations).max() < 1 + 1e-4
    assert_allclose(correlations[codes != 0], np.sign(codes[codes != 0]), atol=1e-4)


def test_the_paper_variant_borrows_its_default_penalty():
    rows, atoms = patch_problem(30)
    orthant, paper = (
        CGSparseCoder(atoms, variant=v).fit(rows) for v in ("orthant", "paper")
    )
    assert paper.l1_penalty_ == orthant.l1_penalty_


def with_gaps(rows, share):
    gaps = np.random.default_rng(0).random(rows.shape) < share
    return np.where(gaps, np.nan, rows).astype(rows.dtype)


def worst_violation(codes, atoms, rows, penalty, l2_penalty, positive):
    """Return how far the gradient is from optimal, as a share of the penalty."""
    slopes = 2 * np.nan_to_num(rows - codes @ atoms) @ atoms.T - 2 * l2_penalty * codes
    excess = (slopes if positive else abs(slopes)) - penalty
    return (
        np.where(codes, abs(slopes - penalty * np.sign(codes)), excess).max() / penalty
    )


options = pytest.mark.parametrize(
    ("positive", "l2_penalty", "share"),
    list(product([False, True], [0, 0.1], [0, 0.5])),
)


@options
@pytest.mark.parametrize("dtype", DTYPES)
def test_options_match_scikit_learn(dtype, positive, l2_penalty, share):
    rows, atoms = patch_problem(8)
    rows = with_gaps(normalize(rows).astype(dtype), share)
    params = {"l2_penalty": l2_penalty, "positive": positive, "missing": "ignore"}
    codes = encode(atoms, rows, l1_penalty=0.1, **params)
    for code, row in zip(codes, rows.astype(float), strict=True):
        known, total = ~np.isnan(row), 0.05 + l2_penalty
        net = ElasticNet(total / known.sum(), l1_ratio=0.05 / total, positive=positive)
        net.set_params(fit_intercept=False, tol=1e-12, max_iter=10**6)
        assert_allclose(code, net.fit(atoms.T[known], row[known]).coef_, atol=1e-4)
        assert code.any()


@options
@pytest.mark.parametrize("penalty", [1e-2, 1e-4, 1e-7])
@pytest.mark.parametrize("problem", [bumps, lambda: patch_problem(20)])
def test_options_meet_the_optimality_conditions(
    problem, penalty, positive, l2_penalty, share
):
    rows, atoms = problem()
    rows = with_gaps(normalize(rows), share)
    params = {"l2_penalty": l2_penalty, "positive": positive}
    codes = encode(atoms, rows, l1_penalty=penalty, missing="ignore", **params)
    assert worst_violation(codes, atoms, rows, penalty, **params) < 1e-4
    assert codes.min() >= 0 or not positive


@options
def test_the_stable_solver_agrees(positive, l2_penalty, share):
    rows, atoms = patch_problem(2)
    rows, params = with_gaps(normalize(rows), share), (l2_penalty, positive)
    codes = np.array([minimise_stably(row, atoms, 0.05, *params, 0) for row in rows])
    assert worst_violation(codes, atoms, rows, 0.1, *params) < 1e-9


@pytest.mark.parametrize("dtype", DTYPES)
def test_without_an_l1_penalty_it_is_nnls_or_ridge(dtype):
    rows, atoms = patch_problem(10)
    rows, atoms = rows[:, :16].astype(dtype), normalize(atoms[:, :16])
    expected = [nnls(atoms[:12].T, row)[0] for row in rows]
    assert_allclose(
        encode(atoms[:12], rows, l1_penalty=0, positive=True), expected, atol=1e-5
    )
    ridge = np.linalg.solve(atoms @ atoms.T + 0.5 * np.eye(150), atoms @ rows.T).T
    assert_allclose(encode(atoms, rows, l1_penalty=0, l2_penalty=0.5), ridge, atol=1e-5)


@pytest.mark.parametrize("scale", [1e-60, 1e-20, 1e30, 1e60])
def test_float64_rows_keep_their_digits_at_any_scale(scale):
    rows, atoms = patch_problem(20)
    codes = encode(atoms, normalize(rows) * scale, l1_penalty=0.1 * scale) / scale
    assert worst_violation(codes, atoms, normalize(rows), 0.1, 0, False) < 1e-9


def test_a_row_with_nothing_known_and_infinity():
    coder = CGSparseCoder(np.eye(2), l1_penalty=2, missing="ignore")
    codes = coder.fit_transform([[np.nan, np.nan], [np.nan, 3]])
    assert_array_equal(codes.toarray(), [[0, 0], [0, 2]])
    with pytest.raises(ValueError, match="infinity"):
        coder.transform([[np.nan, np.inf]])


def test_options_combine_with_a_target_patches_and_files(tmp_path):
    images = [with_gaps(image.astype(float), 0.2) for image in photographs()]
    params = {"positive": True, "l2_penalty": 0.01, "missing": "ignore"}
    codec = make_codec("cg", dictionary=DCTDictionary(), target_ratio=0.1, **params)
    codes = codec.fit_transform(images)
    assert codes.data.min() == 0
    assert codes.data.nnz / codes.image_sizes.sum() == pytest.approx(0.1, rel=0.02)
    save_codes(tmp_path / "a.spc", codes, codec)
    stored, loaded = load_codes(tmp_path / "a.spc")[:2]
    assert_same(loaded.transform(images), codes)
    first, clean = stored[0], photographs()[0]
    filled, means = (
        loaded.inverse_transform(c)[0]
        for c in (first, replace(first, data=0 * first.data))
    )
    assert np.std((filled - clean)[np.isnan(images[0])]) < 0.9 * np.std(means - clean)


@pytest.mark.parametrize(
    "option", [{"positive": True}, {"l2_penalty": 1}, {"missing": "ignore"}]
)
def test_the_paper_variant_refuses_the_options(option):
    with pytest.raises(ValueError, match=f"'paper' does not take {next(iter(option))}"):
        CGSparseCoder(np.eye(3), variant="paper", **option).fit(np.eye(3))
