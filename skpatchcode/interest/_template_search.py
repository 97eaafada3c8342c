"""Normalised correlation at chosen positions, and hill climbing on it."""

import math

import numpy as np

from .._kernels.jit import inline, kernel


@inline
def _correlation(
    scene: np.ndarray, template: np.ndarray, support: np.ndarray, top: int, left: int
) -> float:
    """Correlate a zero-mean, unit-norm template with one window, over its support."""
    height, width = template.shape
    # Sums relative to a pixel of the window do not cancel, and are 0 if it is flat.
    origin = scene[top + height // 2, left + width // 2]
    count = total = squares = product = 0.0
    for i in range(height):
        for j in range(width):
            pixel = scene[np.uintp(top + i), np.uintp(left + j)] - origin
            value = pixel * support[i, j]
            count += support[i, j]
            total += value
            squares += value * value
            product += value * template[i, j]
    spread = squares - total * total / count
    return product / math.sqrt(spread) if spread > 0 else 0.0


@kernel
def correlate_at(
    scene: np.ndarray,
    template: np.ndarray,
    support: np.ndarray,
    positions: np.ndarray,
    known: np.ndarray,
) -> None:
    """Write the correlation at each top-left position into the map ``known``."""
    for k in range(len(positions)):
        top, left = positions[k, 0], positions[k, 1]
        if known[top, left] == -np.inf:
            known[top, left] = _correlation(scene, template, support, top, left)


@kernel
def climb_from(
    scene: np.ndarray,
    template: np.ndarray,
    support: np.ndarray,
    positions: np.ndarray,
    known: np.ndarray,
) -> None:
    """Step from each position to its best neighbour until none is better.

    ``known`` holds minus infinity where the correlation has not been computed yet.
    """
    for k in range(len(positions)):
        top, left = -1, -1
        best = positions[k, 0], positions[k, 1]
        while best != (top, left):
            top, left = best
            for i in range(max(top - 1, 0), min(top + 2, known.shape[0])):
                for j in range(max(left - 1, 0), min(left + 2, known.shape[1])):
                    if known[i, j] == -np.inf:
                        known[i, j] = _correlation(scene, template, support, i, j)
                    if known[i, j] > known[best]:
                        best = i, j
