"""From a residual to points: its peaks, or the paper's regions.

Both rules take NaN as a missing pixel, ignore what is within ``rounding`` of zero, and
return the points (strongest first), their scores and the mask of kept pixels.
"""

from typing import TypeAlias

import numpy as np
from scipy import ndimage

from .._kernels.gaussian import smooth
from ._residual_peaks import local_maxima, to_peakedness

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
