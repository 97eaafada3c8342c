"""Greedy peak picking with damping (Marcos, section 4.2.1)."""

import heapq

import numpy as np

from .._kernels.jit import inline, kernel

_TILE = 8


@kernel
def pick_peaks(scores: np.ndarray, damping: np.ndarray, floor: float) -> np.ndarray:
    """Return the flat indices of the peaks above ``floor``, highest first.

    After each pick, ``scores`` is multiplied in place by ``damping`` centred there.
    Scores only fall, so a heap of each tile's last known peak never underrates one.
    """
    height, width = scores.shape
    heap = [
        _tile_peak(scores, top, left)
        for top in range(0, height, _TILE)
        for left in range(0, width, _TILE)
    ]
    heapq.heapify(heap)
    peaks, count = np.empty(scores.size, np.int64), 0
    while -heap[0][0] > floor:
        negated, index = heap[0]
        y, x = divmod(index, width)
        if scores[y, x] == -negated:
            peaks[count] = index
            count += 1
            _damp(scores, damping, y, x)
        heapq.heapreplace(heap, _tile_peak(scores, y - y % _TILE, x - x % _TILE))
    return peaks[:count]


@inline
def _tile_peak(scores: np.ndarray, top: int, left: int) -> tuple[float, int]:
    height, width = scores.shape
    best, index = scores[top, left], top * width + left
    for y in range(top, min(top + _TILE, height)):
        for x in range(left, min(left + _TILE, width)):
            if scores[y, x] > best:
                best, index = scores[y, x], y * width + x
    return -best, index


@inline
def _damp(scores: np.ndarray, damping: np.ndarray, y: int, x: int) -> None:
    radius = len(damping) // 2
    left = max(x - radius, 0)
    for row in range(max(y - radius, 0), min(y + radius + 1, len(scores))):
        line = scores[row, left : x + radius + 1]
        factors = damping[row - y + radius, left - x + radius :]
        for column in range(len(line)):
            line[column] *= factors[column]
