"""Normalised correlation at chosen positions, and hill climbing on it.

Scenes and templates are (height, width, channels), and NaN is a pixel to ignore.
``scores`` has an entry for each position of the template's top-left corner, which is
minus infinity until that position has been scored.
"""

import math
from typing import NamedTuple

import numpy as np

from .._core.threads import split
from .._kernels.jit import inline, kernel

#: The least share of the template that must lie on known pixels. With less, chance
#: matches score too well (Padfield, "Masked object registration in the Fourier domain";
#: the value is scikit-image's).
MIN_OVERLAP = 0.3


class _ImagePair(NamedTuple):
    """The scene and the standardised template, as (height, width × channels)."""

    scene: np.ndarray
    template: np.ndarray
    n_channels: int
    n_known: int  # The template's values that are not NaN.


def correlate(
    scene: np.ndarray,
    template: np.ndarray,
    positions: np.ndarray,
    scores: np.ndarray,
    *,
    climb: bool = False,
) -> None:
    """Score these flat indices of ``scores``, and optionally climb from each."""
    template = template - np.nanmin(template)  # A large offset would cost precision.
    template -= (known_values := template[~np.isnan(template)]).mean()
    template /= known_values.std()
    pixels, pattern = (image.reshape(len(image), -1) for image in (scene, template))
    pair = _ImagePair(pixels, pattern, scene.shape[2], len(known_values))
    for block in split(len(positions), template.size * (100 if climb else 4)):
        _search(pair, positions[block], int(climb), scores)


def climb_from(
    scene: np.ndarray, template: np.ndarray, starts: np.ndarray, n_climbs: int
) -> np.ndarray:
    """Score some positions, climb from the best of them, and return the scores."""
    scores = np.full(np.subtract(scene.shape[:2], template.shape[:2]) + 1, -np.inf)
    flat = np.sort(np.ravel_multi_index(tuple(starts.T), scores.shape, mode="clip"))
    positions = flat[np.diff(flat, prepend=-1) > 0]  # np.unique is ten times slower.
    correlate(scene, template, positions, scores)
    promising = np.argsort(-scores.flat[positions], kind="stable")[:n_climbs]
    correlate(scene, template, positions[promising], scores, climb=True)
    return scores


@kernel
def _search(
    pair: _ImagePair, positions: np.ndarray, radius: int, scores: np.ndarray
) -> None:
    """Move from each position to the best within a radius, until none is better."""
    height, width = scores.shape
    for position in positions:
        top, left = -1, -1
        best = divmod(position, width)
        while best != (top, left):
            top, left = best
            for i in range(max(top - radius, 0), min(top + radius + 1, height)):
                for j in range(max(left - radius, 0), min(left + radius + 1, width)):
                    if scores[i, j] == -np.inf:
                        scores[i, j] = _score(pair, i, j)
                    if scores[i, j] > scores[best]:
                        best = i, j


@inline
def _score(pair: _ImagePair, top: int, left: int) -> float:
    """Score a window, skipping NaN only if there is any, since that is 50% slower."""
    is_whole = pair.n_known == pair.template.size
    score = _pearson(pair, top, left, False) if is_whole else np.nan
    return _pearson(pair, top, left, True) if math.isnan(score) else score


@inline
def _pearson(pair: _ImagePair, top: int, left: int, skips_nan: bool) -> float:
    """Correlate the template with one window, where both are known."""
    scene, template, n_channels, n_known = pair
    left *= n_channels
    count = sum_x = sum_y = sum_xx = sum_yy = sum_xy = 0.0
    # Subtracting the first pixel avoids cancellation, and gives 0 in a flat window.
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
    scatter = (sum_xx - sum_x * sum_x / count) * (sum_yy - sum_y * sum_y / count)
    if count < MIN_OVERLAP * n_known or scatter <= 0:
        return 0.0
    return (sum_xy - sum_x * sum_y / count) / math.sqrt(scatter)
