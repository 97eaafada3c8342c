"""Data and checks that several test modules share."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from dataclasses import fields
from functools import cache, cached_property

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from skimage import data
from sklearn.base import clone

from skpatchcode import PatchChopper, Patches

DTYPES = [np.float32, np.float64]


def photographs(colour=False):
    """Return six uint8 crops of mixed sizes."""
    source = data.astronaut() if colour else data.camera()
    boxes = [(60, 180, 40, 48), (120, 220, 33, 57), (150, 250, 48, 48)]
    boxes += [(300, 260, 51, 35), (100, 150, 44, 61), (380, 220, 37, 40)]
    return [source[y : y + h, x : x + w].copy() for y, x, h, w in boxes]


@cache
def patch_problem(n_rows=300, n_atoms=150):
    """Return mean-free 8×8 patches of one photograph, and unit atoms from another."""
    rng = np.random.default_rng(0)
    rows, atoms = (
        rng.permutation(PatchChopper().transform([image / 255]).data)
        for image in (data.camera(), data.coins())
    )
    atoms = atoms[:n_atoms] / np.linalg.norm(atoms[:n_atoms], axis=1, keepdims=True)
    rows.flags.writeable = atoms.flags.writeable = False
    return rows[:n_rows], atoms


def bells(n_patches, n_cells, sigma=0.6):
    """Return a row of Gaussian weights per cell, cut off at 2.5σ."""
    places = (np.arange(n_patches) + 0.5) * n_cells / n_patches
    distances = np.abs(places - np.arange(n_cells)[:, None] - 0.5) / sigma
    return np.exp(-0.5 * distances**2) * (distances < 2.5 + 1e-9)


def dense(matrix):
    return matrix.toarray() if sparse.issparse(matrix) else np.asarray(matrix)


def arrays_in(value):
    """List the arrays that make up images, Patches or a matrix."""
    if isinstance(value, Patches):
        parts = [getattr(value, field.name) for field in fields(value)]
        return [part for part in parts if hasattr(part, "shape")]
    return list(value) if isinstance(value, list) else [value]


def assert_same(actual, expected, tolerance=0.0):
    for a, b in zip(arrays_in(actual), arrays_in(expected), strict=True):
        if tolerance:
            assert_allclose(dense(a), dense(b), rtol=tolerance, atol=tolerance)
        else:
            assert_array_equal(dense(a), dense(b))


def count(value):
    return value.shape[0] if sparse.issparse(value) else len(value)


def snapshot(value):
    """Copy all that an object holds, private state too, as a dictionary of paths."""
    found, seen = {}, set()

    def visit(path, item, lazy):
        if isinstance(item, np.ndarray) and item.dtype != object:
            found[path] = lazy, (item.shape, item.dtype, item.tobytes())
        elif isinstance(item, list | tuple | dict | np.ndarray):
            for key, part in (
                item.items() if isinstance(item, dict) else enumerate(item)
            ):
                visit((*path, key), part, lazy)
        elif hasattr(item, "__dict__") and not callable(item):
            if id(item) not in seen:
                seen.add(id(item))
                for key, part in vars(item).items():
                    kind = getattr(type(item), key, None)
                    visit((*path, key), part, lazy or isinstance(kind, cached_property))
        else:
            found[path] = lazy, item if callable(item) else pickle.dumps(item)

    visit((), value, False)
    return found


def assert_unchanged(value, before):
    """Require the state of a snapshot. Only cached properties may be new."""
    after = snapshot(value)
    assert [path for path in before if after.get(path) != before[path]] == []
    assert [path for path in after.keys() - before.keys() if not after[path][0]] == []


class ImageStepChecks:
    """What every step on images or Patches must do. Subclass with a ``step`` fixture.

    ``prepare`` turns images into the step's input, and ``tolerance`` is how far an
    image's result may move when the other images in the call change.
    """

    tolerance = 0.0

    def prepare(self, images):
        return images

    def sample(self, dtype=np.float64):
        return self.prepare([image.astype(dtype) for image in photographs()])

    def test_clone_gives_the_same_result(self, step):
        X = self.sample()
        assert_same(clone(step).fit_transform(X), step.fit(X).transform(X))

    def test_pickle_gives_the_same_result(self, step):
        X = self.sample()
        copy = pickle.loads(pickle.dumps(step.fit(X)))
        assert_same(copy.transform(X), step.transform(X))
        state = step.__getstate__()
        assert [key for key in state if key[0] == "_" and "sklearn" not in key] == []

    def test_one_entry_per_image(self, step):
        assert count(step.fit_transform(self.sample())) == count(self.sample())

    @pytest.mark.parametrize(
        ("given", "kept"),
        [("f4", "f4"), ("f8", "f8"), ("u1", "f4"), ("u2", "f4"), ("i8", "f8")],
    )
    def test_dtypes(self, step, given, kept):
        results = arrays_in(step.fit_transform(self.sample(given)))
        assert {a.dtype for a in results if a.dtype.kind == "f"} == {np.dtype(kept)}

    def test_input_may_be_read_only_and_stays_unchanged(self, step):
        X = self.sample()
        expected = clone(step).fit_transform(X)
        assert_same(X, self.sample())
        for array in arrays_in(X):
            (array.data if sparse.issparse(array) else array).flags.writeable = False
        assert_same(step.fit_transform(X), expected)

    def test_transform_and_inverse_change_nothing(self, step):
        X = self.sample()
        before = snapshot(step.fit(X))
        result = step.transform(X)
        if hasattr(step, "inverse_transform"):
            step.inverse_transform(result)
            assert_same(result, step.transform(X))
        assert_unchanged(step, before)

    def test_concurrent_calls(self, step):
        X = self.sample()
        expected = step.fit(X).transform(X)
        with ThreadPoolExecutor(4) as pool:
            for result in pool.map(step.transform, [X] * 4):
                assert_same(result, expected)

    def test_an_image_does_not_depend_on_the_others(self, step):
        X = self.sample()
        whole = step.fit(X).transform(X)
        for part in (slice(0, 1), slice(2, 5)):
            assert_same(step.transform(X[part]), whole[part], self.tolerance)
