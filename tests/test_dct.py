import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.utils.estimator_checks import check_estimator

from skpatchcode import DCTDictionary, PatchChopper
from tests.common import photographs


def atoms_for(shape, count):
    rows = np.zeros((1, np.prod(shape)))
    return DCTDictionary(count, patch_shape=shape).fit(rows).components_


def test_the_atoms_of_elad_and_aharon():
    waves = np.cos(np.pi * np.outer(np.arange(16), np.arange(8)) / 16)
    waves[1:] -= waves[1:].mean(axis=1, keepdims=True)
    waves /= np.linalg.norm(waves, axis=1, keepdims=True)
    atoms = DCTDictionary().fit(np.zeros((1, 64))).components_
    assert_allclose(atoms, np.kron(waves, waves), atol=1e-14)


@pytest.mark.parametrize("shape", [(8, 8), (5, 7), (1, 9), (11,), (2, 2), (4, 6, 3)])
@pytest.mark.parametrize("extra", [-1, 0, 1, 2, 7, 100])
def test_any_count_of_unit_atoms_spans_all_it_can(shape, extra):
    length = np.prod(shape)
    atoms = atoms_for(shape, length + extra)
    assert atoms.shape == (length + extra, length)
    assert_allclose(np.linalg.norm(atoms, axis=1), 1)
    assert np.linalg.matrix_rank(atoms, tol=1e-6) == min(atoms.shape)


def test_few_atoms_are_the_smoothest():
    flat, across, down = atoms_for((8, 8), 3).reshape(3, 8, 8)
    assert_allclose(flat, 1 / 8)
    assert_allclose(across, down.T)
    assert (np.diff(across, axis=1) < 0).all()


def test_colour_atoms_are_a_pattern_times_a_colour():
    atoms = atoms_for((4, 6, 3), 150).reshape(150, 24, 3)
    assert (np.linalg.matrix_rank(atoms) == 1).all()
    is_grey = np.ptp(atoms, axis=2).max(axis=1) < 1e-12
    assert is_grey.sum() == 50


@pytest.mark.parametrize("colour", [False, True])
def test_shape_and_dtype_come_from_patches(colour):
    patches = PatchChopper((4, 9)).transform(photographs(colour))
    dictionary = DCTDictionary().fit(patches)
    assert dictionary.patch_shape_ == patches.patch_shape
    expected = atoms_for(patches.patch_shape, 256).astype(np.float32)
    assert_array_equal(dictionary.components_, expected, strict=True)


@pytest.mark.parametrize(
    ("length", "shape"), [(36, (6, 6)), (108, (6, 6, 3)), (10, (10,)), (3, (3,))]
)
def test_shape_of_a_matrix(length, shape):
    assert DCTDictionary().fit(np.zeros((2, length))).patch_shape_ == shape


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_components": 0}, "n_components must be"),
        ({"n_components": 10**9}, "Lower n_components"),
        ({"patch_shape": 8}, "patch_shape must be"),
        ({"patch_shape": (-8, -8)}, "Each side"),
        ({"patch_shape": (4, 4)}, "holds 16 values, but the input has 64"),
    ],
)
def test_bad_parameters(options, message):
    with pytest.raises(ValueError, match=message):
        DCTDictionary(**options).fit(np.zeros((1, 64)))


def test_scikit_learn_checks():
    check_estimator(DCTDictionary(), on_skip=None)
