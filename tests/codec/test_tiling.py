from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

from skpatchcode._tiling import mapping, windows
from skpatchcode._tiling.grid import grid_corners, grid_parts, tiles
from skpatchcode._tiling.sampling import sample_patches


@pytest.fixture(params=range(12))
def problem(request):
    """Return an image of 1 to 3 axes, a patch size, a stride and the patches' areas."""
    rng, n_axes = np.random.default_rng(request.param), request.param % 3 + 1
    size = tuple(rng.integers(1, 6, n_axes).tolist())
    stride = tuple(rng.integers(1, np.add(size, 1)).tolist())
    shape = size + rng.integers(0, 12, n_axes)
    image = rng.random((*shape, *[2] * (request.param % 2)))
    spans = (
        [slice(at, at + side) for at in [*range(0, length - side, step), length - side]]
        for length, side, step in zip(shape, size, stride, strict=True)
    )
    return image, size, stride, list(product(*spans))


def test_cutting_equals_slicing(problem):
    image, size, stride, areas = problem
    expected = [own[area].ravel() for own in (image, -image) for area in areas]
    stack, random = np.stack([image, -image]), np.random.RandomState(0)
    assert_array_equal(windows.cut_grid(stack, size, stride), expected)
    for images in (stack, list(stack)):
        sample, _ = sample_patches(images, size, stride, 10**6, random)
        assert_array_equal(sample, expected)


def test_map_patches_equals_a_loop(problem, monkeypatch):
    monkeypatch.setattr(mapping, "_PART_VALUES", 200)
    image, size, stride, areas = problem
    sums, counts = image / 2, np.full(image.shape, 0.5)
    for area in areas:
        mean = image[area].mean(axis=tuple(range(len(size))))
        sums[area] += (image[area] - mean) ** 2 + mean
        counts[area] += 1
    result = mapping.map_patches(
        np.square, image, size, stride, remove_mean=True, prior=0.5, n_jobs=2
    )
    assert_allclose(result, sums / counts)
    counted = windows.count(image.shape, grid_corners(image.shape, size, stride), size)
    assert_array_equal(counted, counts.reshape(*counted.shape, -1)[..., 0] - 0.5)


def test_parts_are_bounded_and_hold_each_patch_once(problem):
    image, size, stride, areas = problem
    corners = []
    for part in grid_parts(image.shape, size, stride, 5):
        own = grid_corners(image[part.pixels].shape, size, stride)
        assert len(own) == np.prod([s.stop - s.start for s in part.patches]) <= 5
        corners += (own + np.array([span.start for span in part.pixels])).tolist()
    assert sorted(corners) == [[span.start for span in area] for area in areas]


def test_tiles_hold_each_pixel_once_with_its_margin(problem):
    image, size, _, _ = problem
    seen = np.zeros(image.shape[: len(size)])
    for tile in tiles(image.shape, size, 3):
        assert_array_equal(image[tile.area][tile.inner], image[tile.own])
        grown = np.zeros(seen.shape, bool)
        grown[tile.own] = True
        grown = ndimage.maximum_filter(grown, 7, mode="constant")
        assert grown[tile.area].sum() == grown.sum() == grown[tile.area].size
        seen[tile.own] += 1
    assert (seen == 1).all()
