"""The group kernels, beside the formulas in NumPy."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose
from scipy import fft, ndimage

from skpatchcode._restoration.groups import SEARCH_RADIUS, group_pass, shifted_grid


def reference(noisy, pilot, guide, corners, size, count, variance):
    colours = fft.dct(np.eye(noisy.shape[-1]), axis=0, norm="ortho")
    pixels = np.arange(noisy[..., 0].size).reshape(noisy.shape[:-1])
    patches = sliding_window_view(pixels, size)
    places = np.indices(patches.shape[: len(size)]).reshape(len(size), -1).T
    patches = patches.reshape(len(places), -1)
    Y, X, G = (a.reshape(pixels.size, -1) @ colours.T for a in (noisy, pilot, guide))
    sums, weights = np.zeros((2, *Y.shape))
    ridge, identity = patches.shape[1] * variance, np.eye(count)
    for corner in corners:
        offsets = np.abs(places - corner).max(axis=1)
        near = patches[offsets <= SEARCH_RADIUS[len(size)]]
        distances = np.square(G[near] - G[patches[offsets == 0]]).sum(axis=(1, 2))
        group = near[np.argsort(distances)[:count]]
        for c in range(len(colours)):
            x = X[group, c] - X[group, c].mean(axis=0)
            theta = identity - ridge * np.linalg.inv(x @ x.T + ridge * identity)
            theta += 1 / count
            weight = 1 / np.square(theta).sum(axis=1, keepdims=True)
            np.add.at(sums[:, c], group, weight * (theta @ Y[group, c]))
            np.add.at(weights[:, c], group, weight)
    return (sums / weights @ colours).reshape(noisy.shape)


@pytest.mark.parametrize(
    ("shape", "size", "count"),
    [
        ((40, 45, 1), (8, 8), 64),
        ((21, 50, 3), (3, 7), 37),
        ((1100, 2), (20,), 48),
        ((9, 14, 17, 1), (2, 4, 3), 16),
    ],
)
def test_groups_are_matched_and_filtered_as_defined(shape, size, count):
    images = np.random.default_rng(0).normal(size=(3, *shape))
    images += 20 * ndimage.gaussian_filter(images[0], 1)
    corners = shifted_grid(shape, size, np.array(size), 1)
    actual = group_pass(*images.astype(np.float32), corners, size, count, 0.7, None)
    assert_allclose(actual, reference(*images, corners, size, count, 0.7), atol=0.02)


def test_patches_that_tie_still_make_a_group():
    pilot = np.zeros((30, 30, 1), np.float32)
    noisy = np.random.default_rng(0).normal(size=pilot.shape).astype(np.float32)
    result = group_pass(noisy, pilot, pilot, np.array([[0, 0]]), (8, 8), 64, 1, None)
    assert result[:8, :8].std() < 0.25
    assert_allclose(result[25:], noisy[25:])
