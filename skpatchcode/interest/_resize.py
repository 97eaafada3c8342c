"""Resizing as a sparse matrix on each side of the image.

Pillow takes several times as long and has no float64; scikit-image is slower still.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np
from scipy import sparse


def shrink(image: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    """Average with a triangular filter two output pixels wide, to avoid aliasing."""
    rows = _weights(image.shape[0], shape[0], _triangle)
    columns = _weights(image.shape[1], shape[1], _triangle)
    return (columns @ (rows @ image).T).T


def enlarge(image: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    """Interpolate with cubics, which leave no kinks to be mistaken for detail."""
    rows = _weights(image.shape[0], shape[0], _cubic)
    columns = _weights(image.shape[1], shape[1], _cubic)
    return rows @ (columns @ image.T).T


def _triangle(distance: np.ndarray) -> np.ndarray:
    return np.maximum(1 - distance, 0)


def _cubic(distance: np.ndarray) -> np.ndarray:
    """Return the Catmull–Rom kernel."""
    near = (1.5 * distance - 2.5) * distance**2 + 1
    far = -0.5 * (distance - 1) * np.maximum(2 - distance, 0) ** 2
    return np.where(distance < 1, near, far)


@lru_cache(maxsize=32)
def _weights(
    n_in: int, n_out: int, kernel: Callable[[np.ndarray], np.ndarray]
) -> sparse.csr_array:
    """Return the (n_out, n_in) matrix that resamples a line, repeating its ends."""
    scale = max(n_in / n_out, 1)
    centers = (np.arange(n_out)[:, None] + 0.5) * n_in / n_out - 0.5
    radius = int(2 * scale) + 1
    taps = np.floor(centers).astype(int) + np.arange(-radius, radius + 1)
    weights = kernel(np.abs(taps - centers) / scale)
    weights /= weights.sum(axis=1, keepdims=True)
    used = np.nonzero(weights)
    sources = taps[used].clip(0, n_in - 1)
    return sparse.csr_array((weights[used], (used[0], sources)), shape=(n_out, n_in))
