"""Find each reference patch's nearest patches within a search window.

The image is flat, and framed with infinity as wide as the window reaches. So patches
that leave it are infinitely far, and one kernel serves any number of axes.
"""

import numpy as np

from .._kernels.jit import inline, kernel
from .._kernels.lanes import bits, fill, load_short, lowest_bit, store, total, where

#: Runs of candidates that are compared at once, which hides the latency of their sums.
RUNS = 4


@kernel
def find_nearest(
    image: np.ndarray,
    steps: np.ndarray,
    shifts: np.ndarray,
    bias: np.ndarray,
    corners: np.ndarray,
    members: np.ndarray,
) -> None:
    """Fill each row of ``members`` with the corners of the patches nearest to one.

    A patch is ``image[corner + steps]``. Its candidates lie in runs that begin at
    ``corner + shifts``, and ``bias`` is added to their squared distances.
    """
    distances = np.empty_like(bias)
    for i in range(len(corners)):
        for first in range(0, len(shifts), RUNS):
            _compare(image, steps, corners[i], shifts, first, bias, distances)
        low, high = _bracket(distances, members.shape[1])
        found = _collect(distances, np.float32(0), low, shifts, members[i], 0)
        _collect(distances, low, high, shifts, members[i], found)
        for k in range(members.shape[1]):
            members[i, k] += corners[i]


@inline
def _compare(
    image: np.ndarray,
    steps: np.ndarray,
    corner: int,
    shifts: np.ndarray,
    first: int,
    bias: np.ndarray,
    distances: np.ndarray,
) -> None:
    s0, s1 = load_short(bias, (first, 0)), load_short(bias, (first + 1, 0))
    s2, s3 = load_short(bias, (first + 2, 0)), load_short(bias, (first + 3, 0))
    c0, c1 = image[corner + shifts[first] :], image[corner + shifts[first + 1] :]
    c2, c3 = image[corner + shifts[first + 2] :], image[corner + shifts[first + 3] :]
    reference = image[corner:]
    for f in range(len(steps)):
        step = steps[f]
        value = reference[step]
        d0, d1 = load_short(c0, step) - value, load_short(c1, step) - value
        d2, d3 = load_short(c2, step) - value, load_short(c3, step) - value
        s0, s1, s2, s3 = s0 + d0 * d0, s1 + d1 * d1, s2 + d2 * d2, s3 + d3 * d3
    store(distances, (first, 0), s0)
    store(distances, (first + 1, 0), s1)
    store(distances, (first + 2, 0), s2)
    store(distances, (first + 3, 0), s3)


@inline
def _bracket(distances: np.ndarray, count: int) -> tuple[np.float32, np.float32]:
    """Return limits with at most and at least ``count`` distances below them."""
    low, high = np.float32(1e-6), np.float32(1e30)
    for _ in range(32):  # That takes the limits to float32's precision.
        middle = np.sqrt(low) * np.sqrt(high)
        below = zeros = fill(load_short(distances, (0, 0)), 0)
        for run in range(len(distances)):
            below += where(load_short(distances, (run, 0)) < middle, 1, zeros)
        if total(below) == count:
            return middle, middle
        low, high = (middle, high) if total(below) < count else (low, middle)
    return low, high


@inline
def _collect(
    distances: np.ndarray,
    low: np.float32,
    high: np.float32,
    shifts: np.ndarray,
    chosen: np.ndarray,
    found: int,
) -> int:
    """Append the shifts with distances in [low, high) while there is room."""
    for run in range(len(distances)):
        values = load_short(distances, (run, 0))
        lanes = bits(values < high) & ~bits(values < low)
        while lanes and found < len(chosen):
            chosen[found] = shifts[run] + lowest_bit(lanes)
            lanes, found = lanes & (lanes - 1), found + 1
    return found
