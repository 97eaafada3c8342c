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
#: The scene and the standardised template as lines, their number of channels, and the
#: number of the template's values that are known.
Problem = tuple[np.ndarray, np.ndarray, int, int]


def correlate(
    scene: np.ndarray,
    template: np.ndarray,
    cells: np.ndarray,
    known: np.ndarray,
    *,
    climb: bool = False,
) -> None:
    """Score these flat indices of ``known``, and optionally climb from each."""
    template = template - np.nanmin(template)  # So that an offset costs no precision.
    template -= (known_values := template[~np.isnan(template)]).mean()
    template /= known_values.std()
    lines = (image.reshape(len(image), -1) for image in (scene, template))
    problem = *lines, scene.shape[2], len(known_values)
    for block in split(len(cells), template.size * (100 if climb else 4)):
        _search(problem, cells[block], int(climb), known)


def climb_from(
    scene: np.ndarray, template: np.ndarray, starts: np.ndarray, n_climbs: int
) -> np.ndarray:
    """Score some corners, climb from the best of them, and return the map."""
    known = np.full(np.subtract(scene.shape[:2], template.shape[:2]) + 1, -np.inf)
    cells = np.sort(np.ravel_multi_index(tuple(starts.T), known.shape, mode="clip"))
    cells = cells[np.diff(cells, prepend=-1) > 0]  # np.unique is ten times slower.
    correlate(scene, template, cells, known)
    promising = np.argsort(-known.flat[cells], kind="stable")[:n_climbs]
    correlate(scene, template, cells[promising], known, climb=True)
    return known


@kernel
def _search(
    problem: Problem,
    cells: np.ndarray,
    reach: int,
    known: np.ndarray,
) -> None:
    """Step from each cell to the best one within reach, until none is better."""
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
                        known[i, j] = _score(problem, i, j)
                    if known[i, j] > known[best]:
                        best = i, j


@inline
def _score(problem: Problem, top: int, left: int) -> float:
    """Look for NaN only where there is some, since that takes half as long again."""
    is_whole = problem[3] == problem[1].size
    score = _pearson(problem, top, left, False) if is_whole else np.nan
    return _pearson(problem, top, left, True) if math.isnan(score) else score


@inline
def _pearson(problem: Problem, top: int, left: int, skips_nan: bool) -> float:
    """Correlate the template with one window, where both are known."""
    scene, template, n_channels, n_known = problem
    left *= n_channels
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
            y = template[i, j]
            if skips_nan:
                is_known = not math.isnan(x + y)
                x, y = x if is_known else 0.0, y - y0 if is_known else 0.0
                count += 1.0 if is_known else 0.0
                sum_y += y
                sum_yy += y * y
            sum_x += x
            sum_xx += x * x
            sum_xy += x * y
    if not skips_nan:
        count = sum_yy = n_known
    spread = (sum_xx - sum_x * sum_x / count) * (sum_yy - sum_y * sum_y / count)
    if count < MIN_OVERLAP * n_known or spread <= 0:
        return 0.0
    return (sum_xy - sum_x * sum_y / count) / math.sqrt(spread)
