"""Normalised correlation at chosen positions, and hill climbing on it.

Scenes and templates are (height, width, channels), and NaN is a pixel to ignore.
Scores go into ``known``, a map of top-left corners that starts as minus infinity.
"""

import math

import numpy as np

from .._core.threads import split
from .._kernels.jit import inline, kernel

#: With less of the template on known pixels, chance scores too well (Padfield, "Masked
#: object registration in the Fourier domain"; the share is scikit-image's).
MIN_OVERLAP = 0.3


def correlate(
    scene: np.ndarray,
    template: np.ndarray,
    cells: np.ndarray,
    known: np.ndarray,
    *,
    climb: bool = False,
) -> None:
    """Score these flat indices of ``known``, and optionally climb from each."""
    lines = (image.reshape(len(image), -1) for image in (scene, template))
    fewest = MIN_OVERLAP * np.count_nonzero(~np.isnan(template))
    problem = *lines, scene.shape[2], fewest
    for block in split(len(cells), template.size * (100 if climb else 4)):
        _search(problem, cells[block], int(climb), known)


def climb_from(
    scene: np.ndarray, template: np.ndarray, starts: np.ndarray, n_climbs: int
) -> np.ndarray:
    """Score some corners, climb from the best of them, and return the map."""
    known = np.full(np.subtract(scene.shape[:2], template.shape[:2]) + 1, -np.inf)
    cells = np.unique(np.ravel_multi_index(tuple(starts.T), known.shape, mode="clip"))
    correlate(scene, template, cells, known)
    promising = np.argsort(-known.flat[cells], kind="stable")[:n_climbs]
    correlate(scene, template, cells[promising], known, climb=True)
    return known


@kernel
def _search(
    problem: tuple[np.ndarray, np.ndarray, int, float],
    cells: np.ndarray,
    reach: int,
    known: np.ndarray,
) -> None:
    """Step from each cell to the best one within reach, until none is better."""
    scene, template, n_channels, fewest = problem
    for cell in cells:
        top, left = -1, -1
        best = divmod(cell, known.shape[1])
        while best != (top, left):
            top, left = best
            for i in range(max(top - reach, 0), min(top + reach + 1, len(known))):
                for j in range(
                    max(left - reach, 0), min(left + reach + 1, len(known.T))
                ):
                    if known[i, j] == -np.inf:
                        known[i, j] = _pearson(
                            scene, template, i, j * n_channels, fewest
                        )
                    if known[i, j] > known[best]:
                        best = i, j


@inline
def _pearson(
    scene: np.ndarray, template: np.ndarray, top: int, left: int, fewest: float
) -> float:
    """Correlate the template with one window, where both are known."""
    count = sum_x = sum_y = sum_xx = sum_yy = sum_xy = 0.0
    # Sums relative to one of their own terms do not cancel, and are 0 where it is flat.
    x0 = y0 = np.nan
    for i in range(len(template)):
        first = 0
        while math.isnan(x0 + y0) and first < template.shape[1]:
            x0, y0 = scene[top + i, left + first], template[i, first]
            first += 1
        for j in range(template.shape[1]):
            x = scene[np.uintp(top + i), np.uintp(left + j)] - x0
            y = template[i, j] - y0
            is_known = not math.isnan(x + y)
            x, y = x if is_known else 0.0, y if is_known else 0.0
            count += 1.0 if is_known else 0.0
            sum_x += x
            sum_y += y
            sum_xx += x * x
            sum_yy += y * y
            sum_xy += x * y
    spread = (sum_xx - sum_x * sum_x / count) * (sum_yy - sum_y * sum_y / count)
    if count >= fewest and spread > 0:
        return (sum_xy - sum_x * sum_y / count) / math.sqrt(spread)
    return 0.0
