import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skpatchcode import OMPEncoder, PatchChopper
from tests.common import DTYPES, assert_same, patch_problem, photographs

pytestmark = pytest.mark.usefixtures("torch")

I3 = np.eye(3)
RULES = ["correlation", "residual"]


def encode(atoms, rows, device="cuda", **params):
    codes = OMPEncoder(atoms, device=device, **params).fit_transform(rows)
    assert codes.has_canonical_format
    return codes.toarray()


def residuals(codes, atoms, rows):
    return np.linalg.norm(codes @ atoms - rows.astype(float), axis=1)


def assert_agrees_with_cpu(atoms, rows, **params):
    ours, expected = (encode(atoms, rows, on, **params) for on in ("cuda", "cpu"))
    assert ours.dtype == rows.dtype
    assert expected.any()
    gaps = residuals(ours, atoms, rows) - residuals(expected, atoms, rows)
    single = rows.dtype == np.float32
    same = np.abs(gaps) <= (1e-4 if single else 1e-10) * np.linalg.norm(rows, axis=1)
    same &= np.count_nonzero(ours, axis=1) == np.count_nonzero(expected, axis=1)
    assert same.mean() >= (0.99 if single else 1)  # Rounding decides near ties.


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize(
    ("n_features", "n_atoms", "count", "dtype"),
    [
        (1, 1, 1, "f4"),
        (7, 3, 5, "f8"),
        (27, 130, 9, "f4"),
        (64, 256, 8, "f4"),
        (75, 1100, 4, "f8"),
        (130, 600, 33, "f4"),
        (20, 4200, 7, "f4"),
    ],
)
def test_any_size(rule, n_features, n_atoms, count, dtype, many):
    rng = np.random.default_rng(0)
    atoms = rng.normal(size=(n_atoms, n_features)) * rng.uniform(0.1, 9, (n_atoms, 1))
    rows = rng.normal(size=(many * (1 + 20 // count), n_features)).astype(dtype)
    assert_agrees_with_cpu(atoms, rows, n_nonzero_coefs=count, selection=rule)


@pytest.mark.parametrize(("rule", "dtype"), list(zip(RULES, DTYPES, strict=True)))
@pytest.mark.parametrize(
    "limits",
    [
        {},
        {"max_residual": 0.15},
        {"max_relative_residual": 0.6},
        {"compression_ratio": 0.05},
        {"n_nonzero_coefs": 4, "max_residual": 0.05, "max_relative_residual": 0.5},
    ],
)
def test_stopping_rules_on_patches(rule, dtype, limits, many):
    rows, atoms = patch_problem(5 * many)
    rows = np.vstack([rows, np.zeros(64)]).astype(dtype)
    assert_agrees_with_cpu(atoms, rows, selection=rule, **limits)


@pytest.mark.parametrize(
    "limits",
    [
        *({"max_residual": norm} for norm in (0, 1, 2.5, 100)),
        {"n_nonzero_coefs": 5},
        {"n_nonzero_coefs": 1, "max_relative_residual": 1e-9},
        {"compression_ratio": 0.1},
    ],
)
def test_limits_at_their_edges(limits):
    ours, expected = (encode(I3, [[3, 2, 1]], on, **limits) for on in ("cuda", "cpu"))
    assert_array_equal(ours, expected)


@pytest.mark.parametrize("scale", [1e-30, 1e-4, 1e29])
def test_cut_offs_are_relative(scale):
    rows = np.array([[0, 0, 0], [2, 0, 0], [3, 2, 1]], np.float32) * np.float32(scale)
    codes = OMPEncoder(I3, n_nonzero_coefs=2, device="cuda").fit_transform(rows)
    assert_array_equal(codes.toarray(), rows * [1, 1, 0])
    assert codes.nnz == 3


@pytest.mark.parametrize(("rule", "expected"), list(zip(RULES, [0.8, 0], strict=True)))
def test_the_two_selection_rules(rule, expected):
    atoms = np.array([[1, 0, 0], [0.96, 0.28, 0], [0, 0.6, 0.8]])
    rows = np.array([[3.0, -1, 0]])
    codes = encode(atoms, rows, n_nonzero_coefs=2, selection=rule)
    assert_allclose(residuals(codes, atoms, rows), expected, atol=1e-12)


@pytest.mark.parametrize("rule", RULES)
def test_small_relative_limit_is_met_in_float32(rule, many):
    rng = np.random.default_rng(0)
    atoms = rng.normal(size=(40, 12))
    rows = (rng.normal(size=(2 * many, 12)) + 300 * atoms[0]).astype(np.float32)
    codes = encode(atoms, rows, max_relative_residual=1e-4, selection=rule)
    shares = residuals(codes, atoms, rows) / np.linalg.norm(rows, axis=1)
    assert shares.max() <= 1.01e-4
    assert_agrees_with_cpu(atoms, rows, max_relative_residual=1e-4, selection=rule)


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("noise", [0, 1e-5, 1e-2])
def test_duplicate_and_dependent_atoms_are_harmless(rule, noise, many):
    rng = np.random.default_rng(0)
    atoms = rng.normal(size=(20, 4)) @ rng.normal(size=(4, 10))
    atoms = np.vstack([atoms, atoms, np.zeros((3, 10))])
    atoms[:40] += noise * rng.normal(size=(40, 10))
    rows = rng.normal(size=(2 * many, 10)).astype(np.float32)
    codes = encode(atoms, rows, n_nonzero_coefs=10, selection=rule)
    few = encode(atoms, rows, "cpu", n_nonzero_coefs=3, selection=rule)
    assert (residuals(codes, atoms, rows) <= 1.001 * residuals(few, atoms, rows)).all()
    assert not codes[:, 40:].any()
    if noise == 0:
        assert (np.count_nonzero(codes, axis=1) == 4).all()


@pytest.mark.parametrize("rule", RULES)
def test_budget_per_image(rule, many, monkeypatch):
    # The CPU codes an image's first sample, so the image must be larger than that.
    monkeypatch.setattr("skpatchcode._solvers.budget._MAX_GROUP", 5)
    side = 24 if many == 1 else None
    images = [image[:side, :side] / 255 for image in photographs()[:2]]
    patches = PatchChopper().transform([*images, np.ones((8, 8))])
    encoder = OMPEncoder(patch_problem()[1], compression_ratio=0.04, selection=rule)
    expected = encoder.fit_transform(patches)
    codes = encoder.set_params(device="cuda").transform(patches)
    assert codes[0].data.nnz == int(0.04 * images[0].size)
    assert_array_equal(codes.data.indices, expected.data.indices)
    assert_same(codes, expected, 1e-9)


@pytest.mark.parametrize("rule", RULES)
def test_uncentred_float32_patches_go_on_to_float64(rule, many):
    rows, atoms = (255 * a + 1000 for a in patch_problem(4 * many))
    assert_agrees_with_cpu(atoms, rows.astype("f4"), n_nonzero_coefs=5, selection=rule)
