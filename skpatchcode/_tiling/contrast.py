"""Where patches go off the grid: on the peaks of contrast, or on given points."""

import math
from functools import lru_cache

import numpy as np

from .._core.extremes import replace_extremes, value_range
from .._kernels.gaussian import smooth
from .._kernels.jit import kernel, read_only
from .._kernels.stencil import filter_line
from .grid import Size, tiles
from .peaks import pick_peaks

# The filters run on squares of this side, which stay in cache.
_TILE = 512


def centred_corners(points: np.ndarray, shape: Size, size: Size) -> np.ndarray:
    """Centre patches on points, pushed inside the image and with none repeated."""
    room = np.subtract(shape[:2], size)
    corners = np.maximum(points - np.array(size) // 2, 0)
    corners = np.minimum(corners, room).astype(np.int32)
    _, first = np.unique(np.ravel_multi_index(corners.T, room + 1), return_index=True)
    return corners[np.sort(first)]


def contrast_map(image: np.ndarray, sigmas: tuple[float, ...]) -> np.ndarray:
    """Sum the magnitudes of scale-normalised Laplacians of Gaussian, over channels too.

    Contrast that rounding could explain is zero. An extreme pixel is as high as the
    highest peak, and adds nothing to the pixels around it.
    """
    contrast, extremes = np.zeros(image.shape[:2], image.dtype), []
    margin = int(4 * max(sigmas) + 0.5) + 1  # The filters' reach.
    areas = tiles(contrast.shape, (max(_TILE, 16 * margin),) * 2, margin)
    for plane in np.atleast_3d(image).transpose(2, 0, 1):
        low, high = value_range([plane])
        # Rounding in the pixels themselves, and then in the filters.
        level = max(-low, high) * len(sigmas) + (high - low) * math.hypot(*sigmas) ** 2
        level *= 4 * np.finfo(image.dtype).eps
        places = np.flatnonzero((plane < low) | (plane > high))
        if len(places):
            extremes.append(places)
            plane = replace_extremes(plane, low, high).clip(low, high)
        for tile in areas:
            centred = plane[tile.area] - low
            total = np.zeros(centred.shape, centred.dtype)
            for sigma in sigmas:
                _add_response(smooth(centred, sigma), float(sigma**2), total)
            total[total <= level] = 0
            contrast[tile.own] += total[tile.inner]
    if extremes:
        contrast.flat[np.concatenate(extremes)] = contrast.max() or 1
    return contrast


@kernel
def _add_response(smoothed: np.ndarray, weight: float, total: np.ndarray) -> None:
    """Add a multiple of the magnitude of an image's Laplacian."""
    lines, line = smoothed.reshape(1, 1, *smoothed.shape), np.empty_like(total[0])
    factor = total.dtype.type(weight)
    for y in range(len(total)):
        filter_line(lines, (0, 0, y), 1, np.float32(0), line)
        for x in range(len(line)):
            total[y, x] += factor * abs(line[x])


@lru_cache(maxsize=1)
def _damping(decay: float, radius: int) -> np.ndarray:
    bell = np.exp(-0.5 * (np.arange(-radius, radius + 1) / decay) ** 2)
    return read_only(1 - np.outer(bell, bell), np.float32)


def contrast_peaks(
    image: np.ndarray, sigmas: tuple[float, ...], decay: float, threshold: float
) -> np.ndarray:
    """Return the (row, column) of each greedily chosen peak, highest first."""
    contrast = contrast_map(image, sigmas)
    contrast /= contrast.max() or 1
    damping = _damping(decay, min(math.ceil(4 * decay), max(contrast.shape)))
    floor = max(float(threshold), float(np.finfo(np.float32).eps))
    peaks = pick_peaks(contrast.astype(np.float32, copy=False), damping, floor)
    return np.column_stack(np.divmod(peaks, contrast.shape[1]))
