"""From a residual to points: its peaks, or the paper's regions.

Both rules take NaN as a missing pixel, ignore what is within ``rounding`` of zero, and
return the points (strongest first), their scores and the mask of kept pixels.
"""

import math
from typing import TypeAlias

import numpy as np
from scipy import ndimage

from .._kernels.gaussian import smooth
from .._kernels.jit import kernel

Selection: TypeAlias = tuple[np.ndarray, np.ndarray, np.ndarray]

# Above this σ, truncating the Gaussian kernel would add more curvature than it has.
_MAX_ONE_PASS_SIGMA = 10


def select_peaks(
    residual: np.ndarray, fraction: float, rounding: float, sigma: float
) -> Selection:
    """Take the places where the smoothed residual is both high and sharply curved."""
    missing = np.isnan(residual)
    if missing.any():
        # Averaging the known pixels alone leaves no false step at the edge of a gap.
        strength = _blur(np.where(missing, 0, residual), sigma)
        strength /= np.maximum(_blur(1.0 - missing, sigma), 1e-12)
    else:
        strength = _blur(residual, sigma)
    to_peakedness(strength, float(sigma), rounding)
    strength[missing] = 0
    mask = _strongest(strength, fraction, missing, rounding)
    peaks = np.flatnonzero(local_maxima(strength, mask))
    return _ranked(peaks, strength.flat[peaks], mask)


def select_regions(residual: np.ndarray, fraction: float, rounding: float) -> Selection:
    """Threshold, fill the holes, and shrink each region to its innermost pixel."""
    missing = np.isnan(residual)
    strength = np.where(missing, 0, np.abs(residual))
    mask = _strongest(strength, fraction, missing, rounding)
    filled = ndimage.binary_fill_holes(mask)
    labels, n_regions = ndimage.label(filled, np.ones((3, 3)))
    depth = ndimage.distance_transform_edt(np.pad(filled, 1))[1:-1, 1:-1]

    pixels = np.flatnonzero(filled & ~missing)
    region, heights = labels.flat[pixels] - 1, strength.flat[pixels]
    order = np.lexsort((-heights, -depth.flat[pixels], region))
    starts = np.searchsorted(region[order], np.arange(n_regions))
    scores = np.maximum.reduceat(heights[order], starts)
    return _ranked(pixels[order[starts]], scores, mask)


def _blur(image: np.ndarray, sigma: float) -> np.ndarray:
    """Apply a Gaussian filter. A wide one takes two passes, to hide its truncation."""
    if sigma <= _MAX_ONE_PASS_SIGMA:
        return smooth(image, sigma)
    return smooth(smooth(image, sigma / 2**0.5), sigma / 2**0.5)


def _strongest(
    strength: np.ndarray, fraction: float, missing: np.ndarray, rounding: float
) -> np.ndarray:
    """Mark an exact share of the known pixels. Ties go in row-major order."""
    count = max(1, round(fraction * (missing.size - np.count_nonzero(missing))))
    mask = strength > rounding
    candidates = strength[mask]
    if len(candidates) > count:
        candidates.partition(-count)
        threshold = candidates[-count]
        mask = strength > threshold
        ties = np.flatnonzero(strength == threshold)
        mask.flat[ties[: count - np.count_nonzero(mask)]] = True
    return mask


def _ranked(pixels: np.ndarray, scores: np.ndarray, mask: np.ndarray) -> Selection:
    order = np.lexsort((pixels, -scores))
    points = np.column_stack(np.unravel_index(pixels[order], mask.shape))
    return points, scores[order], mask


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
