"""Apply a function to every patch of an image, a bounded part at a time."""

import math
from collections.abc import Callable
from functools import reduce

import numpy as np

from .._core.threads import thread_map
from .grid import Part, Size, coverage, grid_corners, grid_parts, grid_starts
from .windows import add, count, cut

# The patch values in a part. A few parts per thread are in memory at a time.
_PART_VALUES = 2**20


def map_patches(
    function: Callable[[np.ndarray], np.ndarray],
    image: np.ndarray,
    size: Size,
    stride: Size,
    *,
    remove_mean: bool = False,
    prior: float = 0.0,
    where: np.ndarray | None = None,
    n_jobs: int | None = None,
) -> np.ndarray:
    """Average what ``function`` makes of a float image's patches, which must cover it.

    It gets rows that it may overwrite, and returns as many. With ``remove_mean`` they
    are mean-free, and the means are put back. A pixel's own value counts in its average
    like ``prior`` patches. A patch stays as it is unless the mask ``where`` holds its
    corner. The result does not depend on ``n_jobs``.
    """
    n_channels = math.prod(image.shape[len(size) :])
    max_patches = _PART_VALUES // (math.prod(size) * n_channels)
    parts = grid_parts(image.shape, size, stride, max_patches)
    counts = list(map(coverage, map(grid_starts, image.shape, size, stride), size))

    def change_in(part: Part) -> np.ndarray:
        pixels = image[part.pixels].reshape(*image[part.pixels].shape[: len(size)], -1)
        corners = grid_corners(pixels.shape, size, stride)
        if where is not None:
            corners = corners[where[part.pixels][*corners.T]]
        rows, means = cut(pixels, corners, size, remove_mean)
        sums = np.zeros(pixels.shape)
        add(sums, function(rows), corners, size, means)
        sums -= count(pixels.shape, corners, size)[..., None] * pixels.astype(float)
        whole = (axis[span] for axis, span in zip(counts, part.pixels, strict=True))
        sums /= reduce(np.multiply.outer, whole)[..., None] + prior
        return sums.reshape(image[part.pixels].shape)

    result = image.copy()
    changes = thread_map(change_in, parts, n_jobs)
    for part, change in zip(parts, changes, strict=True):
        result[part.pixels] += change
    return result
