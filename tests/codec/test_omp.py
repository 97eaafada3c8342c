import heapq
from dataclasses import replace

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from skimage import data
from sklearn.linear_model import orthogonal_mp

from skpatchcode import OMPEncoder, PatchChopper
from skpatchcode._solvers.atoms import Atoms
from skpatchcode._solvers.cpu import gram_schmidt
from tests.common import DTYPES, assert_same, patch_problem, photographs

I3 = np.eye(3)
RULES = ["correlation", "residual"]


def encode(atoms, rows, **params):
    return OMPEncoder(atoms, **params).fit_transform(rows).toarray()


def residuals(codes, atoms, rows):
    return np.linalg.norm(codes @ atoms - rows.astype(float), axis=1)


def reference_path(atoms, row, count, rule):
    """Return the squared residual before and after each greedy step."""

    def residual(chosen):
        return row - np.linalg.lstsq(atoms[chosen].T, row)[0] @ atoms[chosen]

    chosen, path = [], [row @ row]
    for _ in range(count):
        if rule == "correlation":
            chosen.append(np.abs(atoms @ residual(chosen)).argmax())
        else:
            norms = [np.linalg.norm(residual([*chosen, k])) for k in range(len(atoms))]
            chosen.append(np.argmin(norms))
        path.append(np.sum(residual(chosen) ** 2))
    return np.array(path)


@pytest.mark.parametrize("count", [1, 8, 40])
def test_residual_matches_scikit_learn(count):
    rows, atoms = patch_problem()
    # scikit-learn gives up at an atom that is exactly orthogonal to the whole row.
    rows = np.random.default_rng(0).normal(rows * 255, 0.1)
    expected = orthogonal_mp(atoms.T, rows.T, n_nonzero_coefs=count).T
    codes = encode(atoms, rows, n_nonzero_coefs=count)
    assert (np.count_nonzero(codes, axis=1) == count).all()
    assert_allclose(
        residuals(codes, atoms, rows), residuals(expected, atoms, rows), rtol=1e-8
    )


def test_residual_limit_matches_scikit_learn():
    rows, atoms = patch_problem()
    rows = rows[np.linalg.norm(rows, axis=1) > 0.1]
    expected = orthogonal_mp(atoms.T, rows.T, tol=0.1**2).T
    assert_allclose(encode(atoms, rows, max_residual=0.1), expected, atol=1e-8)


def test_residual_rule_matches_exhaustive_search():
    rows, atoms = patch_problem(10, 70)
    codes = encode(atoms, rows, n_nonzero_coefs=5, selection="residual")
    expected = [reference_path(atoms, row, 5, "residual")[-1] for row in rows]
    assert_allclose(residuals(codes, atoms, rows) ** 2, expected, rtol=1e-9)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("n_atoms", [16, 64, 70])
def test_the_first_of_equal_atoms_is_chosen_at_every_step(n_atoms, rule, dtype):
    rng = np.random.default_rng(0)
    rows, atoms = (rng.normal(size=(n, 32)).astype(dtype) for n in (40, n_atoms))
    options = {"n_nonzero_coefs": 14, "selection": rule}
    codes = encode(np.tile(atoms, (3, 1)), rows, **options)
    assert_allclose(codes[:, :n_atoms], encode(atoms, rows, **options), rtol=1e-5)
    assert not codes[:, n_atoms:].any()


@pytest.mark.parametrize("j", [6, 7])
def test_a_pass_never_names_the_padding_after_the_atoms(j):
    atoms = Atoms(np.ones((33, 8)), np.float32)
    bases = gram_schmidt.empty_bases(1, 8, atoms.panels, atoms.dtype)
    for array in bases[:-1]:
        array[:] = 0
    bases.table[0, 0, gram_schmidt.CORRELATION, :33] = -1  # None is positive.
    basis = gram_schmidt.basis_of(bases, 0)
    next_atom = numba.njit(gram_schmidt.next_atom)
    assert next_atom(basis, j, atoms.gram[0], False, 0.0, True) == 0


@pytest.mark.parametrize(
    ("params", "expected"),
    [
        ({"n_nonzero_coefs": 5}, [3, 2, 1]),
        ({"max_residual": 2.5}, [3, 0, 0]),
        ({"max_residual": 100}, [0, 0, 0]),
        ({"max_residual": 1}, [3, 2, 0]),
        ({"max_residual": 0}, [3, 2, 1]),
        ({"n_nonzero_coefs": 1, "max_relative_residual": 1e-9}, [3, 0, 0]),
        ({"max_relative_residual": 0.3}, [3, 2, 0]),
        ({"compression_ratio": 0.7}, [3, 2, 0]),
        ({"compression_ratio": 0.1}, [0, 0, 0]),
        ({}, [3, 0, 0]),
    ],
)
def test_limits(params, expected):
    assert_array_equal(encode(I3, [[3, 2, 1]], **params), [expected])


def test_atoms_need_not_have_unit_norm():
    atoms = np.array([[10.0, 0], [0, 1], [0, 0]])
    assert_allclose(encode(atoms, [[1, 2]], n_nonzero_coefs=1) @ atoms, [[0, 2]])
    assert_allclose(encode(atoms, [[1, 2]], n_nonzero_coefs=3), [[0.1, 2, 0]])


def test_cut_offs_are_relative():
    rows = np.array([[0, 0, 0], [2, 0, 0], [3e-4, 2e-4, 1e-4]], np.float32)
    codes = OMPEncoder(I3, n_nonzero_coefs=2).fit_transform(rows)
    assert_array_equal(codes.toarray(), rows * [1, 1, 0])
    assert codes.nnz == 3


def test_the_two_selection_rules():
    atoms = np.array([[1, 0, 0], [0.96, 0.28, 0], [0, 0.6, 0.8]])
    rows = np.array([[3.0, -1, 0]])
    for rule, expected in zip(RULES, [0.8, 0], strict=True):
        codes = encode(atoms, rows, n_nonzero_coefs=2, selection=rule)
        assert_allclose(residuals(codes, atoms, rows), expected, atol=1e-12)


@pytest.mark.parametrize("rule", RULES)
def test_small_relative_limit_is_met_in_float32(rule):
    rows, atoms = patch_problem()
    rows = rows.astype(np.float32) + 20 * atoms[:1].astype(np.float32)
    codes = encode(atoms, rows, max_relative_residual=1e-4, selection=rule)
    shares = residuals(codes, atoms, rows) / np.linalg.norm(rows, axis=1)
    assert shares.max() <= 1.01e-4
    assert np.median(shares) > 0.8e-4


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("noise", [0, 1e-7, 1e-5, 1e-3, 1e-2])
def test_dependent_atoms_are_harmless(dtype, rule, noise):
    rng = np.random.default_rng(0)
    atoms = rng.normal(size=(60, 6)) @ rng.normal(size=(6, 20))
    atoms = np.vstack([atoms, atoms, np.zeros((3, 20))])
    atoms[:120] += noise * rng.normal(size=(120, 20))
    rows = rng.normal(size=(200, 20)).astype(dtype)
    few, many = (
        encode(atoms, rows, n_nonzero_coefs=k, selection=rule) for k in (3, 20)
    )
    assert (residuals(many, atoms, rows) <= 1.001 * residuals(few, atoms, rows)).all()
    assert not many[:, 120:].any()


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("ratio", [0.002, 0.03, 0.12])
def test_budget_is_spent_as_one_atom_at_a_time_would(rule, ratio, monkeypatch):
    atoms = patch_problem(n_atoms=24)[1]
    patches = PatchChopper().transform([image / 1.0 for image in photographs()[:2]])
    encoder = OMPEncoder(
        atoms, compression_ratio=ratio, n_nonzero_coefs=10, selection=rule
    )
    codes = encoder.fit_transform(patches)
    monkeypatch.setattr("skpatchcode._solvers.budget._MAX_GROUP", 5)
    assert_same(encoder.transform(patches), codes)  # By samples, as for a large image.
    for i in range(len(patches)):
        rows, own = patches[i].data, codes[i].data
        gains = [-np.diff(reference_path(atoms, row, 10, rule)) for row in rows]
        heap = sorted((-path[0], p, 0) for p, path in enumerate(gains))
        counts = np.zeros(len(rows), int)
        for _ in range(int(ratio * patches.image_sizes[i])):
            _, p, step = heapq.heappop(heap)
            counts[p] += 1
            if step < 9:
                heapq.heappush(heap, (-gains[p][step + 1], p, step + 1))
        assert_array_equal(np.diff(own.indptr), counts)
        left = [
            row @ row - g[:n].sum()
            for row, g, n in zip(rows, gains, counts, strict=True)
        ]
        assert_allclose(residuals(own, atoms, rows) ** 2, left, rtol=1e-8)


@pytest.mark.parametrize("ratio", [0.05, 0.2])
def test_budget_gives_an_image_the_same_bits_among_others(ratio):
    """Uncentred float32 patches send some groups to float64, which rounds otherwise."""
    photograph, chopper = np.float32(data.camera()), PatchChopper(remove_mean=False)
    atoms = chopper.transform([data.coins()]).data[::20]
    sides = [40, 64, 100, 56, 300, 170, 48]
    images = [photograph[30 * i :, 90:][:n, :n] for i, n in enumerate(sides)]
    patches = chopper.transform(images)
    encoder = OMPEncoder(atoms, compression_ratio=ratio, selection="residual")
    codes = encoder.fit_transform(patches)
    for i in range(len(images)):
        alone = encoder.transform(patches[i])
        assert_array_equal(codes[i].data.toarray(), alone.data.toarray())


def test_budget_is_exact_on_large_repetitive_and_flat_images():
    atoms = patch_problem()[1]
    tiled = np.tile(photographs()[0][:8, :8], (20, 20))
    lone = np.pad(photographs()[0][:8, :8], 80)
    patches = PatchChopper().transform(
        [data.camera(), tiled, np.ones((9, 9), "u1"), lone]
    )
    encoder = OMPEncoder(atoms, compression_ratio=0.05).fit(patches)
    codes = encoder.transform(patches)
    assert [codes[i].data.nnz for i in range(3)] == [13107, 1280, 0]
    assert 55 < codes[3].data.nnz <= 64
    assert_same(encoder.transform(patches[1]), codes[1])


@pytest.mark.parametrize("seed", range(12))
def test_budget_goes_to_the_largest_values_and_ties_to_the_first(seed):
    rng = np.random.default_rng(seed)
    sizes = 2 * rng.integers(1, [4, 12, 60], size=(2, 3)).T
    images = [rng.geometric(rng.uniform(0.05, 0.95), size) - 1.0 for size in sizes]
    patches = PatchChopper(2, remove_mean=False).transform(images)
    ratio = rng.uniform(0.01, 1) ** 2
    codes = OMPEncoder(np.eye(4), compression_ratio=ratio).fit_transform(patches)
    for i, image in enumerate(images):
        expected = patches[i].data.flatten()
        expected[np.argsort(-expected, kind="stable")[int(ratio * image.size) :]] = 0
        assert_array_equal(codes[i].data.toarray().ravel(), expected)


def test_budget_respects_the_other_limits():
    patches = PatchChopper().transform(photographs())
    plain = OMPEncoder(patch_problem()[1], max_relative_residual=0.6).fit(patches)
    expected = plain.transform(patches)
    assert_same(plain.set_params(compression_ratio=1).transform(patches), expected)


def test_budget_names_the_image_with_nan():
    patches = PatchChopper().transform(photographs())
    encoder = OMPEncoder(compression_ratio=0.05).fit(patches)
    rows = patches.data.copy()
    rows[patches.indptr[3]] = np.nan
    with pytest.raises(ValueError, match=r"NaN.*image 3"):
        encoder.transform(replace(patches, data=rows))


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("offset", [100, 1000, 30_000])
def test_float32_does_as_well_as_float64_on_uncentred_patches(rule, offset):
    rows, atoms = (255 * a + offset for a in patch_problem())
    rows = rows.astype(np.float32)
    single, double = (
        residuals(encode(atoms, x, n_nonzero_coefs=12, selection=rule), atoms, rows)
        for x in (rows, rows.astype(float))
    )
    assert np.linalg.norm(single) == pytest.approx(np.linalg.norm(double), rel=0.01)
    codes = encode(atoms, rows, max_residual=20, selection=rule)
    assert residuals(codes, atoms, rows).max() < 20.1
