"""Where patches go off the grid: on the peaks of contrast, or on given points."""

import math

import numpy as np

from .._kernels.gaussian import smooth
from .._kernels.jit import read_only
from .._kernels.stencil import laplacian
from .grid import Size
from .peaks import pick_peaks


def centred_corners(points: np.ndarray, shape: Size, size: Size) -> np.ndarray:
    """Centre patches on points, pushed inside the image and with none repeated."""
    room = np.subtract(shape[:2], size)
    corners = np.clip(points - np.array(size) // 2, 0, room).astype(np.int32)
    _, first = np.unique(np.ravel_multi_index(corners.T, room + 1), return_index=True)
    return corners[np.sort(first)]


def contrast_map(image: np.ndarray, sigmas: tuple[float, ...]) -> np.ndarray:
    """Sum the magnitudes of scale-normalised Laplacians of Gaussian, over channels too.

    Contrast that rounding could explain is zero.
    """
    planes = image.reshape(*image.shape[:2], -1).transpose(2, 0, 1)
    contrast = np.zeros(image.shape[:2], image.dtype)
    for plane in planes:
        low, high = plane.min(), plane.max()
        # Rounding in the pixels themselves, and then in the filters.
        level = 4 * max(-low, high) * len(sigmas) + 4 * (high - low) * np.dot(
            sigmas, sigmas
        )
        centred, total = plane - low, np.zeros_like(contrast)
        for sigma in sigmas:
            response = laplacian(smooth(centred, sigma)[None])[0]
            total += np.abs(response, out=response) * sigma**2
        np.add(
            contrast,
            total,
            out=contrast,
            where=total > level * np.finfo(image.dtype).eps,
        )
    return contrast


def contrast_peaks(
    image: np.ndarray, sigmas: tuple[float, ...], decay: float, threshold: float
) -> np.ndarray:
    """Return the (row, column) of each greedily chosen peak, highest first."""
    contrast = contrast_map(image, sigmas)
    highest = contrast.max()
    if highest == 0:
        return np.empty((0, 2), np.int64)
    radius = min(math.ceil(4 * decay), max(contrast.shape))
    bell = np.exp(-0.5 * (np.arange(-radius, radius + 1) / decay) ** 2)
    damping = read_only(1 - np.outer(bell, bell), np.float32)
    scores = (contrast / highest).astype(np.float32, copy=False)
    floor = max(float(threshold), float(np.finfo(np.float32).eps))
    return np.column_stack(
        np.divmod(pick_peaks(scores, damping, floor), scores.shape[1])
    )
