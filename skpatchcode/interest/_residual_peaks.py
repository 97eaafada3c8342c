"""Measure how peaked a smoothed residual is, and find the maxima of that measure."""

import math

import numpy as np

from .._kernels.jit import kernel


@kernel
def to_peakedness(surface: np.ndarray, sigma: float, rounding: float) -> None:
    """Overwrite peaks and pits with the geometric mean of height and curvature.

    The curvature is σ² times the root of the Hessian's determinant. Saddles, straight
    ridges and the border become 0.
    """
    row = surface[0].copy()
    for i in range(1, len(surface) - 1):
        above, row, below = row, surface[i].copy(), surface[i + 1]
        inner = surface[i, 1:]
        for j in range(len(row) - 2):
            height = row[j + 1]
            dxx = row[j] + row[j + 2] - 2 * height
            dyy = above[j + 1] + below[j + 1] - 2 * height
            dxy = (above[j] - above[j + 2] - below[j] + below[j + 2]) / 4
            determinant = dxx * dyy - dxy * dxy
            curved = sigma**2 * determinant > rounding * abs(dxx + dyy)
            value = math.sqrt(abs(height) * sigma**2 * math.sqrt(abs(determinant)))
            inner[j] = value if curved & (height * dxx < 0) else 0.0
    surface[0] = surface[-1] = surface[:, 0] = surface[:, -1] = 0.0


@kernel
def local_maxima(values: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Mark the inner pixels of the mask that exceed their eight neighbours.

    Of two equal neighbours, the first in row-major order is marked.
    """
    result = np.zeros(mask.shape, np.bool_)
    for i in range(1, len(values) - 1):
        above, row, below = values[i - 1], values[i], values[i + 1]
        allowed, inner = mask[i, 1:], result[i, 1:]
        for j in range(len(row) - 2):
            earlier = max(above[j], above[j + 1], above[j + 2], row[j])
            later = max(row[j + 2], below[j], below[j + 1], below[j + 2])
            inner[j] = allowed[j] & (row[j + 1] > earlier) & (row[j + 1] >= later)
    return result
