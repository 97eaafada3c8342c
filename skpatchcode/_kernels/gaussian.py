"""The Gaussian filter."""

from functools import lru_cache

import numpy as np

from .jit import inline, kernel, read_only


@inline
def _reflect(index: int, length: int) -> int:
    index %= 2 * length
    return min(index, 2 * length - 1 - index)


def smooth(image: np.ndarray, sigma: float) -> np.ndarray:
    """Return SciPy's Gaussian filter of a 2-D float image, in less time."""
    result = np.empty(image.shape, image.dtype)  # Only NumPy asks for huge pages.
    _filter(read_only(image), _taps(sigma, image.dtype), result)
    return result


@lru_cache
def _taps(sigma: float, dtype: np.dtype) -> np.ndarray:
    radius = int(4 * sigma + 0.5)  # SciPy's default, `truncate=4`.
    taps = np.exp(-((np.arange(-radius, radius + 1) / sigma) ** 2) / 2)
    return (taps / taps.sum()).astype(dtype)


@kernel
def _filter(image: np.ndarray, taps: np.ndarray, result: np.ndarray) -> None:
    """Filter both axes with an odd number of taps, reflecting at the borders."""
    height, width = image.shape
    radius = len(taps) // 2
    line = np.empty(width + 2 * radius, image.dtype)
    middle = line[radius : radius + width]
    for i in range(height):
        middle[:] = 0.0
        for k, tap in enumerate(taps):
            _add_scaled(middle, tap, image[_reflect(i + k - radius, height)])
        for k in range(radius):
            line[k] = middle[_reflect(k - radius, width)]
            line[radius + width + k] = middle[_reflect(width + k, width)]
        result[i] = 0.0
        for k, tap in enumerate(taps):
            _add_scaled(result[i], tap, line[k:])


@inline
def _add_scaled(target: np.ndarray, factor: float, source: np.ndarray) -> None:
    for j in range(len(target)):
        target[j] += factor * source[j]
