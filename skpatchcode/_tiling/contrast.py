"""Where patches go off the grid: on the peaks of contrast, or on given points."""

import math

import numpy as np

from .._core.levels import value_range
from .._kernels.gaussian import smooth
from .._kernels.jit import read_only
from .._kernels.stencil import laplacian
from .grid import Size, tiles
from .peaks import pick_peaks

# The filters run on squares of this side, which stay in cache.
_TILE = 512


def centred_corners(points: np.ndarray, shape: Size, size: Size) -> np.ndarray:
    """Centre patches on points, pushed inside the image and with none repeated."""
    room = np.subtract(shape[:2], size)
    corners = np.clip(points - np.array(size) // 2, 0, room).astype(np.int32)
    _, first = np.unique(np.ravel_multi_index(corners.T, room + 1), return_index=True)
    return corners[np.sort(first)]


def contrast_map(image: np.ndarray, sigmas: tuple[float, ...]) -> np.ndarray:
    """Sum the magnitudes of scale-normalised Laplacians of Gaussian, over channels too.

    Contrast that rounding could explain is zero. An outlier is as high as the highest
    peak, and adds nothing to the pixels around it.
    """
    contrast, outliers = np.zeros(image.shape[:2], image.dtype), []
    for plane in np.moveaxis(np.atleast_3d(image), 2, 0):
        low, high = value_range([plane])
        # Rounding in the pixels themselves, and then in the filters.
        level = max(-low, high) * len(sigmas) + (high - low) * np.dot(sigmas, sigmas)
        level *= 4 * np.finfo(image.dtype).eps
        places = np.flatnonzero((plane < low) | (plane > high))
        if len(places):
            outliers.append(places)
            plane = plane.copy()
            plane.flat[places] = _median_around(plane, places).clip(low, high)
        margin = int(4 * max(sigmas) + 0.5) + 1  # The filters' reach.
        for tile in tiles(plane.shape, (max(_TILE, 16 * margin),) * 2, margin):
            centred = plane[tile.area] - low
            total = np.zeros_like(centred)
            for sigma in sigmas:
                response = laplacian(smooth(centred, sigma)[None])[0]
                np.abs(response, out=response)
                total += np.multiply(response, sigma**2, out=response)
            total *= total > level
            contrast[tile.own] += total[tile.inner]
    if outliers:
        contrast.flat[np.concatenate(outliers)] = contrast.max() or 1
    return contrast


def _median_around(plane: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Return the median of the 3×3 pixels around each of these flat places."""
    centres = np.array(np.unravel_index(places, plane.shape))
    around = centres[..., None] + np.indices((3, 3)).reshape(2, 1, 9) - 1
    return np.median(plane.flat[np.ravel_multi_index(around, plane.shape, "clip")], 1)


def contrast_peaks(
    image: np.ndarray, sigmas: tuple[float, ...], decay: float, threshold: float
) -> np.ndarray:
    """Return the (row, column) of each greedily chosen peak, highest first."""
    contrast = contrast_map(image, sigmas)
    contrast /= contrast.max() or 1
    radius = min(math.ceil(4 * decay), max(contrast.shape))
    bell = np.exp(-0.5 * (np.arange(-radius, radius + 1) / decay) ** 2)
    damping = read_only(1 - np.outer(bell, bell), np.float32)
    floor = max(float(threshold), float(np.finfo(np.float32).eps))
    peaks = pick_peaks(contrast.astype(np.float32, copy=False), damping, floor)
    return np.column_stack(np.divmod(peaks, contrast.shape[1]))
