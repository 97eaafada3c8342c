"""Greedy peak picking with damping (Marcos, section 4.2.1)."""

import numpy as np

from .._kernels.jit import inline, kernel

_TILE = 8


def pick_peaks(scores: np.ndarray, damping: np.ndarray, floor: float) -> np.ndarray:
    """Return the flat indices of the peaks above ``floor``, highest first.

    After each pick, ``scores`` is multiplied in place by ``damping`` centred there.
    """
    heights, peaks = _pick(scores, damping, floor)
    return peaks[np.lexsort((peaks, -heights))]


@kernel
def _pick(scores: np.ndarray, damping: np.ndarray, floor: float) -> tuple:
    """Return the peaks' scores and indices, in the order of a sweep down the image.

    Scores only fall, so a pixel that is the highest within the damping's reach will be
    picked as it is, whatever happens elsewhere. Climbing from tile to tile finds such
    pixels while they are in cache; always taking the image's highest would not.
    """
    height, width = scores.shape
    shape = -(-height // _TILE), -(-width // _TILE)
    reach = -(-(len(damping) // 2) // _TILE)
    # Each tile's peak when it was last searched: never below its present one.
    bests, places = np.empty(shape, scores.dtype), np.empty(shape, np.int64)
    for tile in np.ndindex(shape):
        bests[tile], places[tile] = _tile_peak(scores, tile)
    heights, peaks = [], []
    for start in np.ndindex(shape):
        path = [start]
        while path:
            tile = path[-1]
            _refresh(scores, bests, places, tile)
            if not bests[tile] > floor:
                path.pop()
                continue
            higher = _climb(scores, bests, places, tile, reach)
            if higher != tile:
                path.append(higher)
                continue
            heights.append(bests[tile])
            peaks.append(places[tile])
            _damp(scores, damping, places[tile] // width, places[tile] % width)
            if len(path) > 1:
                path.pop()
    return np.array(heights), np.array(peaks)


@inline
def _climb(
    scores: np.ndarray, bests: np.ndarray, places: np.ndarray, tile: tuple, reach: int
) -> tuple:
    """Return the tile within reach that has the highest peak; the first, in a tie."""
    found, (row, column) = tile, tile
    for i in range(max(row - reach, 0), min(row + reach + 1, len(bests))):
        for j in range(max(column - reach, 0), min(column + reach + 1, bests.shape[1])):
            if bests[i, j] >= bests[found]:
                _refresh(scores, bests, places, (i, j))
                if (bests[i, j], -places[i, j]) > (bests[found], -places[found]):
                    found = i, j
    return found


@inline
def _refresh(
    scores: np.ndarray, bests: np.ndarray, places: np.ndarray, tile: tuple
) -> None:
    if scores.flat[places[tile]] != bests[tile]:
        bests[tile], places[tile] = _tile_peak(scores, tile)


@inline
def _tile_peak(scores: np.ndarray, tile: tuple) -> tuple[float, int]:
    height, width = scores.shape
    top, left = tile[0] * _TILE, tile[1] * _TILE
    best, index = scores[top, left], top * width + left
    for y in range(top, min(top + _TILE, height)):
        for x in range(left, min(left + _TILE, width)):
            score = scores[np.uintp(y), np.uintp(x)]
            if score > best:
                best, index = score, y * width + x
    return best, index


@inline
def _damp(scores: np.ndarray, damping: np.ndarray, y: int, x: int) -> None:
    radius = len(damping) // 2
    left = max(x - radius, 0)
    for row in range(max(y - radius, 0), min(y + radius + 1, len(scores))):
        line = scores[row, left : x + radius + 1]
        factors = damping[row - y + radius, left - x + radius :]
        for column in range(len(line)):
            line[column] *= factors[column]
